"""Answers that were typed into a workbook in the results folder itself."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.records import SAVED_AT
from taiqu.core.settings import ReadingOptions
from taiqu.engine.cache import file_sha256, sweep
from taiqu.engine.ingest.answers import given_answers
from taiqu.engine.ingest.intake import Intake
from taiqu.engine.ingest.sources import Source
from taiqu.engine.records.database import Records
from taiqu.engine.results.folder import Folder
from taiqu.engine.store.fleet import Fleet

SLACK = timedelta(1)  # A workbook may be saved during a run, or on a share with another clock.


def with_report_answers(fleet: Fleet, folder: Folder, records: Records) -> Fleet:
    """The fleet with the answers in the folder's edited workbooks, and a note on each bad row."""
    work = folder.work / "reports"
    intakes = [Intake.of([source], ReadingOptions(), work) for source in _edited(folder, records)]
    sweep(work / "intake", {intake.folder.name for intake in intakes})
    intakes = [intake for intake in intakes if intake.folder.exists() or not intake.read()]
    bad_rows = [
        Message.from_record(record)
        for intake in intakes
        for problems in intake.frames("problems")
        for record in problems["message_record"]
    ]
    answers = pl.concat([fleet.tables["given_answers"], given_answers(intakes)])
    return replace(
        fleet, tables=fleet.tables | {"given_answers": answers}, notes=fleet.notes + bad_rows
    )


def _edited(folder: Folder, records: Records) -> Iterator[Source]:
    """The reports that were changed by hand, and copies saved since cases were last reviewed."""
    owned, reviewed = folder.owned, records.read("case_runs").select(pl.max(SAVED_AT)).item()
    since = (datetime.fromisoformat(reviewed) - SLACK).timestamp() if reviewed else 0
    for path in filter(Path.is_file, sorted(folder.path.glob("report*.xlsx"))):
        if path.name in owned or path.stat().st_mtime > since:
            sha256 = file_sha256(path)
            if sha256 != owned.get(path.name, {}).get("sha256"):
                yield Source(path.name, sha256, path)
