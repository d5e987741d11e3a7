"""Each folder of `cases` has input files and a `case.toml`: the options, and then either the plain
tables that the files give or the code of the refusal. Readings with no value are not listed."""

import tomllib
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from taiqu.core.messages import InputError, Message
from taiqu.core.tables import CHANNELS
from taiqu.readers import ids, stamps
from taiqu.readers.files import delimited
from taiqu.readers.piece import REVISION
from taiqu.readers.table import timeline

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/case.toml"))


def expected_table(text, like):
    rows = pl.read_csv(text.encode(), infer_schema=False)
    kinds = {
        pl.Datetime: lambda cells: cells.str.to_datetime(time_unit="us"),
        pl.Date: lambda cells: cells.str.to_date("%F"),
        pl.Boolean: lambda cells: cells == "true",
    }
    return rows.select(
        kinds[type(kind)](pl.col(name)) if type(kind) in kinds else pl.col(name).cast(kind)
        for name, kind in like.select(rows.columns).schema.items()
    )


@pytest.mark.parametrize("in_blocks", [False, True], ids=["short", "as_if_long"])
@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder, in_blocks, read, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(delimited, "_is_whole", lambda *_: False)
        for module in (ids, stamps, timeline):
            monkeypatch.setattr(module, "FEW_ROWS", 0)
    case = tomllib.loads((folder / "case.toml").read_text(encoding="utf-8"))
    files = sorted(path for path in folder.iterdir() if path.name != "case.toml")
    options = case.pop("options", {})
    if "refused" in case:
        with pytest.raises(InputError) as caught:
            read(*files, **options)
        assert caught.value.message.code == f"read.{case['refused']}"
        assert all(words in str(caught.value) for words in case.get("says", []))
        assert files[0].name in caught.value.message.text("zh")
        return
    tables = read(*files, **options)
    assert set(case.pop("notes", [])) <= set(tables.pop("notes"))
    for words in case.pop("says", []):
        assert words in Message.from_record(tables["problems"]["message_record"][0]).text()
    assert set(tables) == set(case)
    for name, found in tables.items():
        if name == "readings":
            values = pl.col(column for column in found.columns if column in CHANNELS)
            found = found.drop(REVISION, strict=False).filter(
                pl.any_horizontal(values.is_not_null())
            )
        found = found.select("code", "count") if name == "problems" else found
        expected = expected_table(case[name], found)
        assert_frame_equal(
            found, expected, check_row_order=False, check_column_order=False, rel_tol=1e-12
        )
