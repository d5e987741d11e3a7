"""Ingest does the work that new or changed files need, and stores the same rows in any case."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import START, batch_of, long_table

from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest import catalog, first_pass, intake, regroup
from taiqu.engine.ingest.fleet import ingest
from taiqu.engine.ingest.sources import find_sources
from taiqu.engine.store import packed
from taiqu.options import settings_for

METERS = pl.DataFrame({"meter": ["a1", "a2", "b1"], "area": ["a", "a", "b"], "role": "customer"})


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are read."""
    names, original = [], intake.read_file

    def recorded(path, options, name):
        names.append(name)
        return original(path, options, name)

    monkeypatch.setattr(intake, "read_file", recorded)
    return names


@pytest.fixture
def unbundled(monkeypatch):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0)


def ingested(folder, work="work"):
    (work := folder.parent / work).mkdir(exist_ok=True)
    settings = settings_for("run", {"workers": 1})
    with Workers(settings) as workers:
        return ingest(find_sources([folder], work), settings, work, workers)


def assert_same_store(left, right):
    assert left.context.span == right.context.span
    assert_frame_equal(left.store.areas, right.store.areas)
    assert left.store.index["digest"].sum() == right.store.index["digest"].sum()
    for table in ("readings", "registers"):
        rows = (fleet.store.read(table) for fleet in (left, right))
        assert_frame_equal(*rows, check_row_order=False, check_column_order=False)


def write_days(tmp_path, days, meters=METERS["meter"]):
    (folder := tmp_path / "in").mkdir(exist_ok=True)
    METERS.write_csv(folder / "meters.csv")
    for day in days:
        kw = np.full((len(meters), 24), day + 1.0)
        rows = long_table(list(meters), 60, START + timedelta(day), kw=kw)
        rows.write_csv(folder / f"{day:03}.csv")
    return folder


def test_small_files_share_a_folder_and_keep_their_own_accounts(tmp_path, monkeypatch):
    folder = write_days(tmp_path, range(4))
    with (folder / "001.csv").open("a") as file:
        file.write("a1,soon,1\n")
    long_table(["a1"], 60, volts=np.full(24, 230.0)).write_csv(folder / "volts.csv")
    long_table(["b1"], 60, START + timedelta(20), kw=[1.0]).write_csv(folder / "late.csv")
    (folder / "002.csv").write_bytes(b"\x1f\x8b damaged")
    bundled = ingested(folder)
    assert len(list((tmp_path / "work" / "store").iterdir())) == 1
    assert sorted(bundled.problems.select("file", "code").rows()) == [
        ("001.csv", "unreadable"),
        ("002.csv", "unusable_file"),
        ("late.csv", "stray_time"),
    ]
    rows = bundled.store.read("readings", with_file=True).group_by("file").agg(pl.max("kw"))
    assert dict(rows.rows()) == {"000.csv": 1, "001.csv": 2, "003.csv": 4, "volts.csv": None}

    monkeypatch.setattr(intake, "SMALL_BYTES", 0)
    apart = ingested(folder, "apart")
    assert_same_store(bundled, apart)
    assert bundled.inputs == apart.inputs
    assert bundled.tables["inputs"].equals(apart.tables["inputs"])


def test_a_changed_file_costs_only_its_bundle(tmp_path, monkeypatch, read):
    monkeypatch.setattr(intake, "BUNDLE_SOURCES", 2)
    ingested(folder := write_days(tmp_path, range(5)))
    read.clear()
    ingested(write_days(tmp_path, [5]))
    assert read == ["005.csv"]
    read.clear()
    write_days(tmp_path, [2], ["a1", "new"])
    (folder / "000.csv").unlink()
    nightly = ingested(folder)
    assert read == ["001.csv", "002.csv", "003.csv"]
    assert "new" in nightly.store.meters["meter"]
    assert_same_store(nightly, ingested(folder, "fresh"))
    (folder / "002.csv").unlink()
    assert "new" not in ingested(folder).store.meters["meter"]


def test_a_night_opens_only_the_latest_files_of_a_long_history(tmp_path, monkeypatch, unbundled):
    monkeypatch.setattr(intake, "FEW_INTAKES", 2)
    ingested(folder := write_days(tmp_path, range(28)))
    opened, scan = [], catalog.scan
    monkeypatch.setattr(catalog, "scan", lambda *paths: opened.extend(paths) or scan(*paths))
    nightly = ingested(write_days(tmp_path, [28]))
    names = [path.name for path in opened]
    assert names.count("index.parquet") == 3 + 2  # February's days, and then both months.
    assert names.count("day_sample.parquet") == 16
    assert nightly.context.span.last == date(2025, 2, 3)
    monkeypatch.setattr(intake, "SMALL_BYTES", 10_000)
    assert_same_store(nightly, ingested(folder, "fresh"))


def test_today_is_found_long_before_the_last_rows(tmp_path):
    write_days(tmp_path, range(5))
    folder = write_days(tmp_path, range(5, 30), ["a1"])
    assert ingested(folder).context.span.last == date(2025, 1, 10)


def test_a_move_costs_only_the_files_from_its_day_on(tmp_path, read, unbundled):
    ingested(folder := write_days(tmp_path, range(6)))
    move = {"meter": "a2", "area": "b", "valid_from": date(2025, 1, 10)}
    pl.DataFrame([move]).write_csv(folder / "moves.csv")
    read.clear()
    nightly = ingested(folder)
    assert read == ["moves.csv", "003.csv", "004.csv", "005.csv"]  # A day early, for time zones.
    assert_same_store(nightly, ingested(folder, "fresh"))
    rows = nightly.store.read("readings").join(nightly.store.meters, on="series")
    assert rows.filter(meter="a2", area="b")["time"].min() == datetime(2025, 1, 10)


def test_a_corrected_archive_moves_the_stored_rows(export, read, unbundled):
    right = pl.read_parquet((folder := export()) / "meters.parquet")
    moved = pl.when(pl.col("meter") == "area0-1").then(pl.lit("area5")).otherwise("area")
    (meters := right.with_columns(area=moved)).write_parquet(folder / "meters.parquet")
    ingested(folder)
    new = pl.DataFrame({"meter": "new", "area": "area1", "role": "customer"})
    pl.concat([meters, new]).write_parquet(folder / "meters.parquet")
    read.clear()
    ingested(folder)
    assert read == ["meters.parquet"]
    right.write_parquet(folder / "meters.parquet")
    assert_same_store(ingested(folder), ingested(folder, "fresh"))


@pytest.mark.parametrize("order", ["time", "kw"])
def test_a_large_file_in_any_order_is_merged_by_slot(export, monkeypatch, order):
    expected = ingested(folder := export(), "whole")
    path, original = folder / "readings-0.parquet", intake.read_file
    pl.read_parquet(path).sort(order).write_parquet(path)

    def in_small_pieces(*source):
        for part in original(*source):
            small = (replace(p, frame=f) for p in part.pieces for f in p.frame.iter_slices(3000))
            yield replace(part, pieces=small)

    monkeypatch.setattr(intake, "read_file", in_small_pieces)
    monkeypatch.setattr(first_pass, "LEAST_ROWS", 100)
    monkeypatch.setattr(packed, "SHORT_RUN_ROWS", 100)
    monkeypatch.setattr(regroup, "SORTED_CELLS", 8000)
    monkeypatch.setattr(regroup, "PART_CELLS", 3000)
    merged = ingested(folder)
    assert_same_store(merged, expected)
    lines = merged.store.index.filter(table="readings")
    assert lines["part"].n_unique() > 1
    assert lines["slot"].is_unique().all()
    if order == "time":
        assert lines["runs"].sum() == 30  # One for each meter.


def test_stray_dates_add_no_days_and_no_rows_to_read(tmp_path):
    clean = ingested(folder := write_days(tmp_path, range(5)), "clean")
    with (folder / "004.csv").open("a") as file:
        file.writelines(f"a1,2000-01-0{day} 00:00,1\n" for day in (1, 2, 3))
    stray = ingested(folder)
    assert_same_store(stray, clean)
    assert stray.context.load_span == clean.context.load_span
    assert stray.problems.select("code", "count").rows() == [("stray_time", 3)]


def test_the_archive_that_daily_exports_repeat_is_read_once(tmp_path, monkeypatch, unbundled):
    monkeypatch.setattr(intake, "FEW_INTAKES", 2)
    (folder := tmp_path / "in").mkdir()

    def write(day):
        capacity = 400 if day == 1 else 630
        rows = [f"t,{capacity},m{n},c{n},{START + timedelta(day)},{100 + day},1" for n in (1, 2)]
        header = "area,capacity_kva,meter,customer,time,import_kwh,multiplier"
        header = header.replace("capacity_kva", "台区容量")
        (folder / f"{day:02}.csv").write_text("\n".join([header, *rows]), "utf-8")

    for day in range(23, 27):  # The last is in February.
        write(day)
    write(1)
    ingested(folder)
    write(27)
    read, frames = [], intake.Intake.frames

    def recorded(self, table):
        read.extend(source.name for source in self.sources if table == "meters")
        return frames(self, table)

    monkeypatch.setattr(intake.Intake, "frames", recorded)
    fleet = ingested(folder)
    assert read == ["26.csv", "27.csv"]
    assert fleet.store.meters.select("meter", "customer").rows() == [("m1", "c1"), ("m2", "c2")]
    assert fleet.store.areas["capacity_kva"].item() == 630
    assert fleet.problems.filter(code="conflicting_area")["file"].item() == "27.csv"


def test_exports_are_netted_whichever_meters_have_them():
    out = [[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, np.nan, 0], [np.nan] * 4]
    rows = long_table(["a", "b", "c", "d"], 60, kw=np.full((4, 4), 3.0), kw_out=out)
    [area] = batch_of(rows.rename({"kw_out": "反向有功功率(kW)"}), side="primary")[0].areas
    expected = [[3, 3, 3, 3], [3, 2, 3, 3], [3, 3, np.nan, 3], [3, 3, 3, 3]]
    np.testing.assert_array_equal(area.curves[0].values[:, :4], expected)


def test_any_change_of_a_row_changes_the_digest(tmp_path):
    lines = ["a1,00:00,1,2", "a1,00:00,2,1", "a1,00:00,1,", "a1,00:00,1,0", "a1,00:15,1,2"]
    (folder := tmp_path / "in").mkdir()
    for number, line in enumerate([*lines, "a2,00:00,1,2"]):
        text = "meter,time,kw,kvar\n" + line.replace(",", ",2025-01-06 ", 1)
        (folder / f"{number}.csv").write_text(text)
    assert ingested(folder).store.index["digest"].n_unique() == 6


@pytest.mark.parametrize(
    ("megabytes", "rounds"), [([1, 900, 1], [[0, 2], [1]]), ([1, 900, 800], [[0, 1, 2]])]
)
def test_a_file_that_outweighs_the_others_is_not_left_to_one_worker(megabytes, rounds):
    intakes = [
        intake.Intake({"key": SimpleNamespace(size_bytes=size * 10**6)}, None, None)
        for size in megabytes
    ]
    workers = SimpleNamespace(count=2, require=lambda calls, _: [calls])
    assert intake.for_each({each: n for n, each in enumerate(intakes)}, workers, None) == rounds
