"""A table in parts gives any area's rows from the few files that can hold them."""

from datetime import date

import polars as pl
import pytest

import taiqu
from taiqu.core.calendar import Span
from taiqu.engine.execution import plan, publish
from taiqu.engine.results import parts
from taiqu.engine.slots import slot_of


def test_slots_never_change():
    """By `printf '0 台区1' | sha256sum`: the first four bytes, modulo 16,384."""
    assert slot_of("台区1", 0) == 0xD6DA68D5 % 16_384


@pytest.mark.parametrize("merged", [True, False])
def test_an_area_is_read_from_its_own_parts_alone(export, tmp_path, monkeypatch, merged):
    monkeypatch.setattr(plan, "SMALL_FLEET_AREAS", 0)
    monkeypatch.setattr(publish, "ONE_FILE_ROWS", 1000)
    monkeypatch.setattr(parts, "MERGED_ROWS", 4000)
    monkeypatch.setattr(parts, "SMALL_ROWS", 10**6 * merged)
    results = taiqu.check(export(), out=tmp_path / "out", batch_rows=3000, seed=3, workers=1)
    whole, files = results.read("readings"), sorted(results.folder.glob("readings.parquet/*"))
    assert len(files) == (4 if merged else 30)
    for area in (*whole["area"].unique(), "unknown"):
        assert results.scan("readings", [area]).collect().equals(whole.filter(area=area))
    area, last_days = pl.read_parquet(files[-1])["area"][-1], Span(*[date(2025, 1, 26)] * 2)
    chosen = parts.table_files(results.folder / "readings.parquet", [area], last_days)
    assert chosen == [str(file) for file in files[-1 - merged :]]
    for other in files[: len(files) // 2]:
        other.write_text("damaged")
    assert results.scan("readings", [area]).collect().equals(whole.filter(area=area))


def test_parts_that_do_not_name_their_slots_are_all_read(tmp_path):
    for number, area in enumerate("AB"):
        pl.DataFrame({"area": area, "kw": number}).write_parquet(
            tmp_path / f"part-{number}.parquet"
        )
    assert parts.scan_table(tmp_path, ["B"]).collect().rows() == [("B", 1)]
