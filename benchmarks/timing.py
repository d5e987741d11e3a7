"""Time each verb through the command and the API, beside its peers, on simulated data.

    python benchmarks/timing.py [CASE...] [--sizes small,medium,large] [--peer-python PATH]

A case is a module in `benchmarks/speed`. Each timing is of a fresh process. Peers are compared
with the command, with imports counted on both sides. Where a case defines `OURS`, that stands for
the API and the peers are compared with it, with imports left out on both sides.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO

HERE = Path(__file__).parent
CASES = ("read", "check", "repair", "forecast", "supply", "loss", "network", "outlook", "run")


def measured(command: list[str | Path], stderr: IO[str] | None = None) -> tuple[float, float, str]:
    """Seconds, the peak GB of the process and its children together, and what it printed."""
    import psutil

    peak_bytes, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak_bytes
        while not done.wait(0.2):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))

    started = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, cwd=HERE)
    threading.Thread(target=watch, daemon=True).start()
    printed, _ = process.communicate()
    seconds = time.perf_counter() - started
    done.set()
    if process.returncode:
        raise SystemExit(f"exit {process.returncode}: {command}")
    return seconds, peak_bytes / 1e9, printed


def in_process(python: str, case: str, what: str, folder: Path) -> tuple[float, float]:
    """The seconds that a case's function gives for itself, and those of the process's imports."""
    chosen = f"case.PEERS.get({what!r}) or case.OURS"
    code = f"import pathlib, speed.{case} as case; print(({chosen})(pathlib.Path({str(folder)!r})))"
    with tempfile.TemporaryFile("w+") as log:
        printed = measured([python, "-X", "importtime", "-c", code], log)[2]
        log.seek(0)
        imports_us = re.findall(r"^import time: +(\d+)", log.read(), re.MULTILINE)
    return float(printed.splitlines()[-1]), sum(map(int, imports_us)) / 1e6


def call_for(verb: str, options: dict[str, object], folder: Path, out: Path) -> list[str | Path]:
    call = f"taiqu.{verb}({str(folder)!r}, out={str(out)!r}, **{options!r})"
    return [sys.executable, "-c", f"import taiqu; assert not {call}.failed"]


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


def time_case(name: str, size: str, peer_python: str, api: bool, skipped: list[str]) -> None:
    case = import_module(f"speed.{name}")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "in")).mkdir()
        case.write_inputs(folder, case.SIZES[size])
        command = command_for(case.VERB, case.OPTIONS, folder, Path(scratch))
        command_s, peak_gb, _ = measured(command)
        api_s = None
        if alone := hasattr(case, "OURS"):
            api_s, _ = in_process(sys.executable, name, "api", folder)
        elif api:
            api_s = measured(call_for(case.VERB, case.OPTIONS, folder, Path(scratch, "api")))[0]
        peers = []
        for peer in (peer for peer in case.PEERS if peer not in skipped):
            peer_s, imports_s = in_process(peer_python, name, peer, folder)
            ratio = peer_s / api_s if alone else (peer_s + imports_s) / command_s
            peers.append(f"{peer}: {peer_s:.2f} s + {imports_s:.2f} s of imports ({ratio:.3g}×)")
    cells = (name, f"{case.SIZES[size]:,}", f"{command_s:.3g}", f"{api_s:.3g}" if api_s else "")
    print("|", " | ".join([*cells, f"{peak_gb:.2f}", "; ".join(peers)]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--sizes", default="small,medium,large")
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has the peers")
    parser.add_argument("--skip-api", action="store_true", help="time only the command")
    parser.add_argument("--skip-peer", action="append", default=[], metavar="NAME")
    args = parser.parse_args()
    print("| Case | Size | Command, s | API, s | Peak GB | Peers (their time over ours) |")
    print("|---|---:|---:|---:|---:|---|")
    for name in args.cases:
        for size in args.sizes.split(","):
            time_case(name, size, args.peer_python, not args.skip_api, args.skip_peer)


if __name__ == "__main__":
    main()
