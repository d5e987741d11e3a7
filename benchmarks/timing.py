"""Time each verb through the command and the API, beside its peers, on simulated data.

    python benchmarks/timing.py [CASE...] [--sizes small,medium,large] [--peer-python PATH]

A case is a module in `benchmarks/speed`. Each timing is of a fresh process; the API's and a
peer's leave out the start of Python. Where a case defines `OURS`, that stands for the API,
and the peers are compared with it; otherwise they are compared with the command.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
CASES = ("read", "check", "repair", "forecast", "supply", "loss", "network", "outlook", "run")


def measured(command: list[str | Path]) -> tuple[float, float, str]:
    """Seconds, the peak GB of the process and its children together, and what it printed."""
    import psutil

    peak_bytes, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen(command, stdout=printed, cwd=HERE)
        while True:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
        seconds = time.perf_counter() - started
        if status:
            raise SystemExit(f"exit {status}: {command}")
        printed.seek(0)
        return seconds, peak_bytes / 1e9, printed.read()


def in_process(python: str, case: str, what: str, folder: Path) -> float:
    code = f"import timing; timing.report({case!r}, {what!r}, {str(folder)!r})"
    return float(measured([python, "-c", code])[2].splitlines()[-1])


def report(name: str, what: str, folder: str) -> None:
    """Runs in the fresh process, and prints the seconds last."""
    case = import_module(f"speed.{name}")
    if function := case.PEERS.get(what) or getattr(case, "OURS", None):
        print(function(Path(folder)))
        return
    import taiqu

    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        results = getattr(taiqu, case.VERB)(folder, out=out, **case.OPTIONS)
        print(time.perf_counter() - started)
        assert not results.failed


def command_for(
    verb: str, options: dict[str, object], folder: Path, scratch: Path
) -> list[str | Path]:
    config = scratch / "options.toml"
    config.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in options.items()))
    return [
        sys.executable,
        "-m",
        "taiqu",
        verb,
        folder,
        "--out",
        scratch / "out",
        "--config",
        config,
    ]


def time_case(name: str, size: str, peer_python: str, api: bool) -> None:
    case = import_module(f"speed.{name}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        case.write_inputs(folder, case.SIZES[size])
        command = command_for(case.VERB, case.OPTIONS, folder, Path(scratch))
        command_s, peak_gb, _ = measured(command)
        alone = hasattr(case, "OURS")
        api_s = in_process(sys.executable, name, "api", folder) if api or alone else None
        peers = []
        for peer in case.PEERS:
            peer_s = in_process(peer_python, name, peer, folder)
            peers.append(
                f"{peer}: {peer_s:.2f} s ({peer_s / (api_s if alone else command_s):.3g}×)"
            )
    cells = (name, f"{case.SIZES[size]:,}", f"{command_s:.1f}", f"{api_s:.3g}" if api_s else "")
    print("|", " | ".join([*cells, f"{peak_gb:.2f}", "; ".join(peers)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--sizes", default="small,medium,large")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--skip-api", action="store_true", help="time only the command")
    args = parser.parse_args()
    print("| Case | Size | Command, s | API, s | Peak GB | Peers (their time over ours) |")
    print("|---|---:|---:|---:|---:|---|")
    for name in args.cases:
        for size in args.sizes.split(","):
            time_case(name, size, args.peer_python, api=not args.skip_api)


if __name__ == "__main__":
    main()
