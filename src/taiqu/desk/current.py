"""The report of a results folder as it stands, while runs replace it and cases are answered."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TypeVar

from taiqu.casework import read_cases
from taiqu.core.messages import InputError, Language, Message
from taiqu.core.settings import validated
from taiqu.engine.records.database import RECORDS_FILE
from taiqu.engine.results.folder import is_committing, open_results
from taiqu.engine.results.manifest import MANIFEST
from taiqu.reporting import Report

Value = TypeVar("Value")
COMMIT_PAUSE_S, COMMIT_PAUSES = 0.1, 300


def _file_version(path: Path) -> str:
    with suppress(FileNotFoundError):
        stat = path.stat()
        return f"{stat.st_mtime_ns}-{stat.st_size}"
    return ""


class CurrentReport:
    def __init__(self, out: Path, lang: Language) -> None:
        self.out, self.lang, self.lock = out, lang, Lock()
        self.saves = 0  # Two answers can be saved within one tick of a file's clock.
        self.report: Report | None = None
        self.opened = ("", "")

    def versions(self) -> tuple[str, str]:
        """Of the stored tables, and of the cases. The first is empty before any run."""
        cases = f"{_file_version(self.out / RECORDS_FILE)}-{self.saves}"
        return _file_version(self.out / MANIFEST), cases

    def read(self, take: Callable[[Report], Value]) -> Value:
        """All from one run: a read that a commit overlaps is done again."""
        for _ in range(COMMIT_PAUSES):
            before = self.versions()
            try:
                value = take(self._report(before))
                if self._unchanged(before):
                    return value
            except Exception:
                if self._unchanged(before):
                    raise
            time.sleep(COMMIT_PAUSE_S)
        raise InputError(Message("fleet.busy", folder=self.out))

    def _unchanged(self, before: tuple[str, str]) -> bool:
        return not is_committing(self.out) and self.versions()[0] == before[0]

    def _report(self, versions: tuple[str, str]) -> Report:
        with self.lock:
            if self.report is None or versions[0] != self.opened[0] or is_committing(self.out):
                self.report = self._open()
            elif versions != self.opened:
                self.report = self.report.with_cases(read_cases(self.out))
            self.opened = versions
            return self.report

    def _open(self) -> Report:
        """KeyError before the first run, like any part that the report lacks."""
        if not self.versions()[0] and not is_committing(self.out):
            raise KeyError(MANIFEST)
        results = open_results(self.out)
        if not len(results):  # The demo's exports, and no run on them yet.
            raise KeyError(MANIFEST)
        results = results.as_reported()
        settings = validated(results.manifest["settings"] | {"lang": self.lang}, stored=True)
        return Report(results, settings, read_cases(self.out))
