"""Which area each meter's rows end up in."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from support import batch_of, long_table

from taiqu.core.messages import InputError, Message
from taiqu.engine.ingest.archive.sheets import area_facts


def hourly(meters, days=2):
    kw = np.arange(1, len(meters) + 1)[:, None] ** 2 + np.arange(24 * days) / 100
    return long_table(meters, 60, kw=kw)


def layout(batch):
    return {a.id: dict(zip(a.meters.ids, a.meters.role, strict=True)) for a in batch.areas}


def test_with_no_area_anywhere_all_meters_form_one():
    assert layout(batch_of(hourly(["1", "2"]))[0]) == {"all": {"1": "customer", "2": "customer"}}


def test_rows_with_only_an_area_are_its_head_meter():
    meters = pl.DataFrame({"meter": ["h", "1"], "area": "a", "role": ["head", "customer"]})
    batch, _ = batch_of(hourly(["a", "b"]).rename({"meter": "area"}), meters)
    assert layout(batch) == {"a": {"1": "customer", "h": "head"}, "b": {"b": "head"}}
    first = next(area for area in batch.areas if area.id == "a")
    assert first.meters.ids[first.curves[0].rows].tolist() == ["h"]


def test_a_meter_of_no_known_area_is_kept_apart():
    batch, _ = batch_of(hourly(["1", "2"]), pl.DataFrame({"meter": ["1"], "area": "a"}))
    assert layout(batch) == {"a": {"1": "customer"}}
    assert [stray.curves[0].values[0, 0] for stray in batch.strays] == [4]


def test_areas_may_reuse_each_others_meter_numbers():
    readings = pl.concat(
        hourly(["1"]).with_columns(pl.col("kw") * scale, area=pl.lit(area))
        for area, scale in (("a", 1), ("b", 5))
    )
    assert {a.id: a.curves[0].values[0, 0] for a in batch_of(readings)[0].areas} == {"a": 1, "b": 5}


def test_a_moved_meter_takes_its_readings_and_its_ratio_along():
    meters = pl.DataFrame(
        {
            "meter": "1",
            "area": ["a", "b", "b"],
            "multiplier": [1, 1, 40],
            "installed": [None, date(2025, 1, 7), date(2025, 1, 8)],
        }
    )
    a, b = sorted(batch_of(hourly(["1"], days=3), meters)[0].areas, key=lambda area: area.id)
    assert a.meters.listed.tolist() == [[True, False, False]]
    assert b.meters.listed.tolist() == [[False, True, True]]
    assert b.meters.multiplier[0, 1:].tolist() == [1, 40]
    read = [x.curves[0].grid.daily_sum(~np.isnan(x.curves[0].values)).tolist() for x in (a, b)]
    assert read == [[[24, 0, 0]], [[0, 24, 24]]]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({}, [1, 1]),
        ({"ct": [40.0, 1.0], "pt": [100.0, 1.0]}, [4000, 1]),
        ({"ct": [40.0, 1.0]}, [40, 1]),
        ({"multiplier": [None, 20.0]}, [np.nan, 20]),
    ],
)
def test_multipliers(columns, expected):
    meters = pl.DataFrame({"meter": ["1", "2"], "area": "a", **columns})
    [area] = batch_of(hourly(["1", "2"]), meters)[0].areas
    np.testing.assert_array_equal(area.meters.multiplier[:, 0], expected)


def test_two_sheets_add_up_and_a_conflict_leaves_no_multiplier():
    roles = pl.DataFrame({"meter": ["1", "2"], "area": "a", "role": ["head", "customer"]})
    ratios = pl.DataFrame({"meter": ["1", "2", "2"], "multiplier": [80.0, 1.0, 10.0]})
    [area] = batch_of(hourly(["1", "2"]), roles, ratios)[0].areas
    assert area.meters.role.tolist() == ["head", "customer"]
    np.testing.assert_array_equal(area.meters.multiplier[:, 0], [80, np.nan])


def test_steps_mix_within_an_area():
    fine = long_table(["1"], 5, kw=np.arange(288.0))
    [area] = batch_of(hourly(["2"], days=1), fine)[0].areas
    assert [(c.grid.step_minutes, c.values.shape) for c in area.curves] == [
        (5, (1, 288)),
        (60, (1, 24)),
    ]


def test_a_mistyped_year_does_not_stretch_the_grid():
    typo = pl.DataFrame({"meter": "1", "time": [datetime(2204, 1, 6)], "kw": 1.0})
    _, context = batch_of(pl.concat([hourly(["1"]), typo]))
    assert context.span.last == context.as_of == date(2025, 1, 7)


def test_as_of_cuts_every_table_but_weather():
    weather = long_table(["x"], 60, temp_c=np.ones(96)).drop("meter")
    batch, context = batch_of(hourly(["1"], days=4), weather, as_of="2025-01-07")
    assert batch.areas[0].curves[0].values.shape == (1, 48)
    assert (len(batch.tables["weather"]), context.last_month) == (96, date(2024, 12, 1))
    with pytest.raises(InputError, match="later --as-of"):
        batch_of(hourly(["1"]), as_of="2024-01-01")


@pytest.mark.parametrize(("same_sheet", "expected"), [(True, [40, 60]), (False, [np.nan, np.nan])])
def test_an_undated_ratio_opens_the_history_or_contradicts_another_sheet(same_sheet, expected):
    undated = pl.DataFrame({"meter": "1", "area": "a", "multiplier": 40.0})
    dated = undated.with_columns(multiplier=60.0, installed=date(2025, 1, 7))
    sheets = [pl.concat([undated, dated], how="diagonal")] if same_sheet else [undated, dated]
    [area] = batch_of(hourly(["1"]), *sheets)[0].areas
    np.testing.assert_array_equal(area.meters.multiplier[0], expected)


def test_readings_may_name_a_meter_by_its_customer():
    meters = pl.DataFrame({"meter": ["1", "2", "3"], "area": "a", "customer": ["c", "d", "d"]})
    batch, _ = batch_of(hourly(["c", "d"]), meters)
    [area] = batch.areas
    assert area.meters.ids[area.curves[0].rows].tolist() == ["1"]
    assert [stray.meters.ids[0] for stray in batch.strays] == ["d"]  # It has two meters.


def test_of_two_capacities_the_later_files_is_used_and_reported():
    april, may = (pl.DataFrame({"area": "a", "capacity_kva": kva}) for kva in (63.0, 50.0))
    facts, problems = area_facts(
        [may.with_columns(file=pl.lit("05.csv")), april.with_columns(file=pl.lit("04.csv"))]
    )
    assert facts["capacity_kva"].item() == 50
    assert "50, 63. 50 is used" in Message.from_record(problems["message_record"].item()).text()


def test_an_areas_sheet_may_give_the_multiplier_of_an_unnamed_head():
    registers = long_table(["a"], 1440, import_kwh=np.arange(5.0)).rename({"meter": "area"})
    [area] = batch_of(registers, pl.DataFrame({"area": "a", "multiplier": 60.0}))[0].areas
    assert area.imported.daily_kwh.tolist() == [[60] * 4]
