"""Uses the portable zip under Wine as its guide says: the demo, the desk, and a nightly run.

python .ci/try_zip.py ZIP DRIVE_C       (called by .ci/windows)
"""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener
from zipfile import ZipFile

FOLDER = "台区 线损 (新)"
PATIENCE_S = 900
DRIVE = Path(sys.argv[2])
TOP = DRIVE / FOLDER / "taiqu"


def on_windows(path: Path) -> str:
    return "C:\\" + "\\".join(path.relative_to(DRIVE).parts)


def start(launcher: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Through pipes: Wine cannot hand Python a redirected file."""
    command = ["wine", "cmd", "/c", launcher, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=TOP, **pipes)


def finish(process: subprocess.Popen[bytes]) -> None:
    output, _ = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0, output.decode(errors="replace")


class Desk:
    def __init__(self) -> None:
        self.process, seen = start("启动工作台.bat", "--no-browser"), b""
        while not (link := re.search(rb"(http://127.0.0.1:\d+)/\?key=\S+", seen)):
            line = self.process.stdout.readline()
            assert line, seen.decode(errors="replace")
            seen += line
        self.origin = link[1].decode()
        self.opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
        assert b"hooks.screens" in self.opener.open(link[0].decode()).read()

    def fetch(self, route: str, method: str = "GET", body: bytes | None = None, **query) -> bytes:
        url = f"{self.origin}/{route}?{urlencode(query)}"
        request = Request(url, body, {"Origin": self.origin}, method=method)
        return self.opener.open(request, timeout=PATIENCE_S).read()

    def get(self, route: str, **query):
        return json.loads(self.fetch(route, **query))

    def post(self, route: str, **values) -> None:
        self.fetch(route, "POST", json.dumps(values).encode())

    def wait(self, until=lambda run: run["state"] != "running") -> dict:
        deadline = time.monotonic() + PATIENCE_S
        while not until(run := self.get("state")["run"]):
            assert time.monotonic() < deadline, run
            time.sleep(0.5)
        return run


def main() -> None:
    with ZipFile(sys.argv[1]) as archive:
        archive.extractall(DRIVE / FOLDER)
    demo, exports, results = (DRIVE / FOLDER / name for name in ("演示", "导出 文件", "结果"))
    (TOP / "结果位置.txt").write_text(on_windows(results), "utf-8-sig")

    options = ("--workers", "2", "--format", "csv", "--areas", "6")
    finish(start("taiqu.bat", "demo", "--out", r"..\演示", *options))
    with (demo / "worklist.csv").open(encoding="utf-8-sig") as file:
        findings = list(csv.DictReader(file))
    assert findings
    print(f"The demo ran with two workers, and has {len(findings)} findings.", flush=True)

    shutil.copytree(demo / "exports", exports)
    late = exports / "气象数据.csv"
    weather = late.read_bytes()
    late.unlink()
    desk = Desk()
    assert exports.name in dict(desk.get("folders", path=on_windows(exports.parent))["folders"])
    desk.post("choose", path=on_windows(exports))
    desk.post("run")
    desk.wait(lambda run: run["state"] != "running" or run.get("total"))
    desk.post("cancel")
    assert (run := desk.wait())["state"] == "cancelled", run
    desk.post("run")
    assert (run := desk.wait())["state"] == "done" and not run["failed"], run
    listed = {c["name"]: c["values"] for c in desk.get("part", name="table/worklist")["columns"]}
    area, case = listed["area"][0], listed["case"][0]
    assert desk.get("part", name=f"area/{area}")["blocks"]
    assert desk.fetch("list_xlsx", name="worklist", filters="{}", title="清单").startswith(b"PK")
    print("The desk cancelled a run, finished one, and served its results.", flush=True)

    desk.fetch("upload", "PUT", weather, name=late.name)
    assert desk.get("files")["new"] == [late.name]
    nightly = start("夜间计算.bat")
    answer = {"outcome": "confirmed", "fixed_on": None, "by": "一班", "note": "已换表"}
    desk.post("answer_case", case=case, **answer)
    while nightly.poll() is None:  # On Windows, an open file cannot be replaced.
        assert desk.get("part", name=f"area/{area}")["blocks"]
        time.sleep(1)
    assert nightly.returncode == 0, (results / "nightly.log").read_text("utf-8")
    assert desk.get("files")["new"] == []
    assert desk.get("case", case=case)["case"]["note"] == answer["note"]
    desk.post("quit")
    finish(desk.process)
    print("A nightly run took in a new file while the desk was in use, and kept its answer.")


if __name__ == "__main__":
    main()
