"""The field's answers in tonight's inputs."""

from collections.abc import Sequence

import polars as pl

from taiqu.core.tables import SCHEMAS, TEXT, conform
from taiqu.engine.ingest.intake import Intake

ANSWERS = {**SCHEMAS["answers"], "file": TEXT}


def given_answers(intakes: Sequence[Intake]) -> pl.DataFrame:
    """The rows of every answers table, each with the name of its `file`."""
    tables = [
        conform(rows, ANSWERS).select(*ANSWERS)
        for intake in intakes
        for rows in intake.frames("answers")
    ]
    answers = pl.concat([pl.DataFrame(schema=ANSWERS), *tables]).drop_nulls(["case", "outcome"])
    return answers.sort("file", maintain_order=True)
