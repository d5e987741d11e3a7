"""A run in a process of its own. Its state is on disk, so it outlives the tab and the server."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import psutil

from taiqu.core.messages import InputError, Language, Message
from taiqu.engine.cache import read_json, remove, retry_while_locked, write_json
from taiqu.engine.results.folder import WORK
from taiqu.engine.results.manifest import MANIFEST

JOB, PROCESS, STATUS, LOG = "job.json", "process.json", "status.json", "log.txt"
KILL_S = 10
_starting = Lock()


@dataclass(frozen=True)
class Runs:
    """The latest run that the desk started in one results folder."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out / WORK / "desk"

    def start(self, verb: str, inputs: list[Path], options: dict[str, Any]) -> None:
        with _starting:
            if self._process():
                raise InputError(Message("desk.already_running"))
            self.folder.mkdir(parents=True, exist_ok=True)
            last = self._read(STATUS)
            job = {"verb": verb, "inputs": inputs, "options": options, "out": self.out}
            job["last_took_s"] = last.get("took_s") or self._read(JOB).get("last_took_s")
            write_json(self.folder / JOB, job)
            remove(self.folder / STATUS)
            # With -P, a stray Python file in the current folder is not imported.
            command = [sys.executable, "-P", "-m", "taiqu.desk.run_process", str(self.folder)]
            with (self.folder / LOG).open("wb") as log:
                child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            identity = {"pid": child.pid, "created": psutil.Process(child.pid).create_time()}
            write_json(self.folder / PROCESS, identity | {"started": time.time()})
            Thread(target=child.wait, daemon=True).start()

    def cancel(self) -> None:
        """A run may be killed at any point: the next one resumes from its finished work."""
        with _starting:
            if not (process := self._process()):
                return
            with suppress(psutil.NoSuchProcess):
                for each in (process, *process.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
                with suppress(psutil.TimeoutExpired):
                    process.wait(KILL_S)
            if "state" not in self._read(STATUS):
                write_json(self.folder / STATUS, {"state": "cancelled"})

    def forget(self) -> None:
        """After other files were chosen, the last run's questions no longer apply."""
        remove(self.folder / PROCESS)

    def status(self, lang: Language) -> dict[str, Any]:
        """Its `state` is idle, running, done, asking, refused, failed or cancelled."""
        with _starting:
            alive = bool(self._process())  # First: a run writes its last status before it ends.
            status, started = self._read(STATUS), self._read(PROCESS).get("started")
        if started is None or (not alive and self._superseded()):
            return {"state": "idle"}
        if alive:
            times = {"elapsed_s": time.time() - started}
            times["last_took_s"] = self._read(JOB).get("last_took_s")
            status = status | times | {"state": "running"}
        elif "state" not in status:
            status = {"state": "failed", "lines": [Message("desk.interrupted").record()]}
        if "ends" in status:
            status["left_s"] = status["ends"] - time.time()
        return _worded(status, lang) | {"id": started, "log": str(self.folder / LOG)}

    def _superseded(self) -> bool:
        """Whether a run from elsewhere has since succeeded, such as the nightly one."""
        ours = [path for name in (PROCESS, STATUS) if (path := self.folder / name).exists()]
        with suppress(FileNotFoundError):
            return all((self.out / MANIFEST).stat().st_mtime > p.stat().st_mtime for p in ours)
        return False

    def _process(self) -> psutil.Process | None:
        """With its time of creation, since the system reuses the numbers of processes."""
        if identity := self._read(PROCESS):
            with suppress(psutil.Error):
                process = psutil.Process(identity["pid"])
                same = abs(process.create_time() - identity["created"]) < 2
                if same and process.status() != psutil.STATUS_ZOMBIE:
                    return process
        return None

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return retry_while_locked(lambda: read_json(self.folder / name))
        except (FileNotFoundError, ValueError):
            return {}


def _worded(status: dict[str, Any], lang: Language) -> dict[str, Any]:
    def text(record: str) -> str:
        return Message.from_record(record).text(lang)

    questions = [
        asked
        | {"message": text(asked["message"]).partition("\n")[0]}  # The rest names options.
        | {"choices": [choice | {"label": text(choice["label"])} for choice in asked["choices"]]}
        for asked in status.get("questions", ())
    ]
    texts = {name: list(map(text, status.get(name, ()))) for name in ("lines", "notices")}
    return status | texts | {"questions": questions}
