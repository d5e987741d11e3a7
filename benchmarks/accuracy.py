"""The accuracy tables, from a folder that holds the `scorecard` package and its `data`.

    python benchmarks/accuracy.py FOLDER [CASE...] [--method NAME]

The data is public but may not be redistributed, so it is not part of this project.
"""

import argparse
import shlex
import sys
from contextlib import redirect_stdout
from importlib import import_module
from itertools import groupby
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=[""], help="prefixes, such as repair:swiss")
    parser.add_argument("--method")
    args = parser.parse_args()
    sys.path.insert(0, str(args.folder))
    scorecard = import_module("scorecard.__main__")
    cases = [c for c in scorecard.CASES if f"{c.job}:{c.name}".startswith(tuple(args.cases))]
    with redirect_stdout(sys.stderr):
        found = scorecard.report(
            cases,
            args.folder / "scorecard" / "peers.json",
            shlex.join([sys.executable, "-m", "taiqu"]),
            f"--method {args.method}" if args.method else "",
        )
    for _, group in groupby(found.items(), lambda item: item[0].partition(":")[0]):
        rows = dict(group)
        names = list(dict.fromkeys(name for figures in rows.values() for name in figures))
        print("\n| Case |", " | ".join(names), "|\n|---|" + "---:|" * len(names))
        for case, figures in rows.items():
            cells = (f"{figures[name]:.3g}" if name in figures else "" for name in names)
            print(f"| {case} |", " | ".join(cells), "|")
    for job, ratio in scorecard.group_ratios(found).items():
        print(f"\n{job}: {ratio:.3f} of the best peer's error")
    if len(found) < len(cases):
        raise SystemExit(f"{len(cases) - len(found)} cases failed")


if __name__ == "__main__":
    main()
