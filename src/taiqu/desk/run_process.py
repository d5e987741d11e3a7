"""The process that carries out a run, and writes down how it stands."""

import sys
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from taiqu import pipeline
from taiqu.core.messages import InputError, Message
from taiqu.core.pace import notifier
from taiqu.core.progress import tracker
from taiqu.core.questions import Question, QuestionError
from taiqu.desk.runs import JOB, STATUS
from taiqu.engine.cache import read_json, write_json
from taiqu.options import settings_for
from taiqu.pipeline.demo import run_demo

UPDATE_S = 0.3


class ProgressFile:
    """Follows the outermost loop. Its time left is the rest of it at the pace so far."""

    def __init__(self, path: Path) -> None:
        self.path, self.following = path, False
        self.status: dict[str, Any] = {}
        self.notices: list[str] = []

    def notify(self, notice: Message) -> None:
        """It stays on show for the rest of the run."""
        self.notices.append(notice.record())
        self._write(self.status)

    def __call__(self, items: Iterable[Any], what: Message, total: int) -> Iterator[Any]:
        if self.following:
            yield from items
            return
        self.following, stage = True, {"lines": [what.record()], "total": total}
        started = written = time.time()
        self._write(stage | {"done": 0})
        try:
            for done, item in enumerate(items, 1):
                yield item
                if (now := time.time()) - written > UPDATE_S:
                    ends = started + (now - started) * total / done
                    self._write(stage | {"done": done, "ends": ends})
                    written = now
        finally:
            self.following = False
            self._write({})

    def _write(self, status: dict[str, Any]) -> None:
        self.status = status
        with suppress(OSError):  # Not worth stopping a run for.
            write_json(self.path, status | {"notices": self.notices})


def carry_out(job: dict[str, Any]) -> dict[str, Any]:
    started = time.monotonic()
    try:
        out, settings = Path(job["out"]), settings_for("run", job["options"])
        if job["verb"] == "demo":
            results = run_demo(out, settings, None)
        else:
            results = pipeline.execute("run", job["inputs"], out, settings)
    except QuestionError as error:
        return {"state": "asking", "questions": [_plain(asked) for asked in error.questions]}
    except InputError as error:
        return {"state": "refused", "lines": [cause.record() for cause in error.args]}
    except Exception as error:
        traceback.print_exc()
        return {"state": "failed", "lines": [Message("desk.fault", error=repr(error)).record()]}
    return {"state": "done", "took_s": time.monotonic() - started, "failed": len(results.failed)}


def _plain(asked: Question) -> dict[str, Any]:
    choices = [{"label": each.label.record(), "settings": each.settings} for each in asked.choices]
    return vars(asked) | {"message": asked.message.record(), "choices": choices}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    tracker.set(progress := ProgressFile(folder / STATUS))
    notifier.set(progress.notify)
    write_json(folder / STATUS, carry_out(read_json(folder / JOB)))
