"""What the portable folder's launchers run: `launch.py desk [OPTION...]` or `launch.py nightly`.

Results are kept outside the program's folder, so that replacing that folder loses nothing.
"""

import sys
from datetime import datetime
from pathlib import Path

from taiqu.cli import main
from taiqu.desk.workspace import Workspace, default_out

PLACE_FILE = Path(__file__).parents[1] / "结果位置.txt"


def results_folder() -> Path:
    named = PLACE_FILE.read_text("utf-8-sig").strip().strip('"') if PLACE_FILE.exists() else ""
    return Path(named) if named else default_out()


if __name__ == "__main__":
    out = results_folder()
    if sys.argv[1] == "nightly":
        inputs = Workspace(out).own_inputs
        sys.stdout = sys.stderr = (out / "nightly.log").open("a", 1, "utf-8")
        print(f"\n{datetime.now():%Y-%m-%d %H:%M}")
        sys.argv[1:2] = ["run", *map(str, inputs)]
    sys.argv += ["--out", str(out)]
    main()
