"""Archives that show only today, and sheets that date a change."""

import polars as pl
import pytest
from county import County

from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.fleet import ingest
from taiqu.engine.ingest.sources import find_sources
from taiqu.engine.records.database import Records
from taiqu.options import settings_for
from taiqu.simulate import area_id


@pytest.fixture
def county():
    return County(areas=3, days=45)


@pytest.fixture
def night(county, tmp_path):
    """Takes a night's inputs, or these tables, into one results folder."""

    def run(number, *tables):
        settings, records = settings_for("run", {"workers": 1}), Records(tmp_path)
        inputs = (county.registers(number), *tables) if tables else county.inputs(number)
        with Workers(settings) as workers:
            fleet = ingest(find_sources(inputs, tmp_path), settings, tmp_path, workers, records)
        records.append(fleet.records)
        return fleet

    return run


@pytest.fixture
def lines(county):
    """A meter's lines: area number, multiplier, and the numbers of its first and end days."""

    def of(fleet, meter):
        rows = fleet.store.meters.filter(meter=meter).sort("installed")
        days = (pl.col("installed", "removed") - county.first).dt.total_days()
        number = pl.col("area").str.tail(2).cast(int, strict=False) - 1
        return rows.select(number, "multiplier", days).rows()

    return of


def changes(fleet):
    return fleet.tables["archive_changes"]["change", "kind", "basis"].rows()


@pytest.fixture
def head(county):
    """Area 0's head meter, with the multiplier 10."""
    meter = county.head(0)
    county.kwh[meter] *= county.lines[meter]["multiplier"] / 10
    county.lines[meter]["multiplier"] = 10.0
    return meter


@pytest.mark.parametrize("day", [22, 31, 32])  # Long before the export, yesterday, this morning.
def test_the_balance_finds_the_day_of_a_new_multiplier(county, night, lines, head, day):
    county.misread(head, 1 / 2, day)
    county.list_as(head, 31, multiplier=20.0)
    night(30)
    assert lines(night(31), head) == [(0, 10, None, day), (0, 20, day, None)]


def test_the_balance_tells_the_correction_of_an_old_mistake(county, night, lines, head):
    county.misread(head, 1 / 2, 0)
    county.list_as(head, 31, multiplier=20.0)
    night(30)
    fleet = night(31)
    assert lines(fleet, head) == [(0, 20, None, None)]
    assert changes(fleet) == [("multiplier", "correction", "balance")]


def test_a_typing_mistake_that_is_put_back_leaves_no_trace(county, night, lines, head):
    county.list_as(head, 31, multiplier=15.0)
    county.list_as(head, 36, multiplier=10.0)
    night(30)
    assert lines(night(31), head) == [(0, 10, None, 32), (0, 15, 32, None)]
    assert {line[1] for line in lines(night(36), head)} == {10}


def test_a_dated_row_overrules_the_balance_and_is_remembered(county, night, lines, head):
    county.misread(head, 1 / 2, 22)
    county.list_as(head, 31, multiplier=20.0)
    night(30), night(31)
    row = pl.DataFrame({"meter": head, "multiplier": 20.0, "valid_from": county.date(25)})
    for fleet in (night(32, county.archive(32), row), night(33)):
        assert lines(fleet, head) == [(0, 10, None, 25), (0, 20, 25, None)]
        assert changes(fleet) == [("multiplier", "change", "dated_row")]


def test_a_settled_date_outlasts_its_readings(county, night, lines, head):
    county.misread(head, 1 / 2, 22)
    county.list_as(head, 26, multiplier=20.0)
    night(25), night(26), night(40)
    county.misread(head, 2, 22, 30)
    assert lines(night(41), head) == [(0, 10, None, 22), (0, 20, 22, None)]


@pytest.mark.parametrize(
    ("day", "expected"), [(0, [(1, 1, None, None)]), (20, [(0, 1, None, 20), (1, 1, 20, None)])]
)
def test_meters_that_move_together_share_a_date(county, night, lines, day, expected):
    moved = [county.customer(0, rank) for rank in (1, 2, 8)]
    for meter in moved:
        county.feed_from(meter, 1, day)
        county.list_as(meter, 31, area=area_id(1))
    night(30)
    fleet = night(31)
    assert [lines(fleet, meter) for meter in moved] == [expected] * 3


def test_a_change_too_small_to_see_holds_from_the_last_export(county, night, lines):
    meter = county.customer(0, -1)
    county.misread(meter, 0, 0)
    county.list_as(meter, 31, area=area_id(1))
    night(27)
    fleet = night(31)
    assert lines(fleet, meter) == [(0, 1, None, 28), (1, 1, 28, None)]
    assert changes(fleet) == [("moved", "change", "archive_date")]


@pytest.mark.parametrize("numbered", [True, False])
def test_a_replaced_meter_serves_until_its_successor(county, night, lines, numbered):
    old = county.customer(0)
    county.list_as(old, 31, meter=(new := county.replace(old, 28)))
    archives = [county.archive(n).drop([] if numbered else "customer") for n in (27, 31)]
    night(27, archives[0])
    fleet = night(31, archives[1])
    assert lines(fleet, old) + lines(fleet, new) == [(0, 1, None, 28), (0, 1, 28, None)]
    assert len(changes(fleet)) == (1 if numbered else 2)


def test_an_old_export_beside_the_new_one_is_its_past(county, night, lines, head):
    old = county.customer(0)
    county.list_as(old, 31, meter=(new := county.replace(old, 28)))
    county.misread(head, 1 / 2, 30)
    county.list_as(head, 31, multiplier=20.0)
    night(27)
    for number in (31, 32):
        fleet = night(number, county.archive(27), county.archive(31))
        assert lines(fleet, head) == [(0, 10, None, 30), (0, 20, 30, None)]
        assert lines(fleet, old) + lines(fleet, new) == [(0, 1, None, 29), (0, 1, 29, None)]


def test_customers_come_and_go(county, night, lines):
    left, came, forgotten = (county.customer(area) for area in range(3))
    for meter, days, read in ((left, slice(25, None), (0, 25)), (came, slice(26), (26, 45))):
        own_head = county.lines[meter]["area"] + "0000"
        county.kwh[own_head][0, days] -= (
            county.primary(meter)[0, days] / county.lines[own_head]["multiplier"]
        )
        county.read[meter] = read
    county.list_as(left, 31, meter=None)
    for meter in (came, forgotten):
        county.list_as(meter, 0, meter=None)
        county.list_as(meter, 31, meter=meter)
    night(24)
    fleet = night(31)
    found = [lines(fleet, meter) for meter in (left, came, forgotten)]
    assert found == [[(0, 1, None, 25)], [(1, 1, 26, None)], [(2, 1, None, None)]]


def test_an_office_that_is_left_out_one_night_has_not_changed(county, night):
    night(30)
    night(31, county.archive(31).filter(area=area_id(0)))
    assert not changes(night(32))


def test_areas_that_are_renumbered_keep_their_meters(county, night):
    night(30)
    fleet = night(31, county.archive(31).with_columns(area="X" + pl.col("area")))
    assert not changes(fleet) and fleet.store.meters["area"].str.starts_with("X").all()


def test_a_sheet_of_changes_needs_only_what_changed(county, night, lines, head):
    moved = county.customer(0)
    sheet = pl.DataFrame(
        {
            "meter": [head, head, moved],
            "area": [None, None, area_id(2)],
            "multiplier": [12.0, 14.0, None],
            "valid_from": [county.date(day) for day in (20, 25, 22)],
        }
    )
    fleet = night(30, county.archive(30), sheet)
    assert lines(fleet, head) == [(0, 10, None, 20), (0, 12, 20, 25), (0, 14, 25, None)]
    assert lines(fleet, moved) == [(0, 1, None, 22), (2, 1, 22, None)]
    assert fleet.store.meters.filter(meter=head)["role"].to_list() == ["head"] * 3


@pytest.mark.parametrize(
    ("gain", "expected"),
    [(1, [(0, 10, None, None)]), (2, [(0, None, None, 20), (0, 10, 20, None)])],
)
def test_the_time_before_a_lone_dated_row_is_checked(county, night, lines, head, gain, expected):
    county.misread(head, gain, 0, 20)
    dated = pl.when(meter=head).then(county.date(20)).otherwise(county.date(-400))
    fleet = night(35, county.archive(35).with_columns(valid_from=dated))
    assert lines(fleet, head) == expected
    assert ("unknown_past" in fleet.problems["code"]) == (gain != 1)


def test_a_meter_is_not_in_its_new_area_before_a_lone_dated_row(county, night, lines):
    county.feed_from(meter := county.customer(0), 1, 20)
    county.list_as(meter, 0, area=area_id(1))
    row = pl.DataFrame({"meter": meter, "area": area_id(1), "valid_from": county.date(20)})
    assert lines(night(35, county.archive(35), row), meter) == [(1, 1, 20, None)]


def test_the_customer_number_links_a_meter_that_no_archive_listed(county, lines, tmp_path):
    old, beside = county.customer(0), county.customer(1)
    county.list_as(old, 0, meter=(new := county.replace(old, 20)))
    county.kwh["solar"], county.read["solar"] = county.kwh[beside], (0, 45)
    numbers = {meter: line["customer"] for meter, line in county.lines.items()}
    numbers |= {new: numbers[old], "solar": numbers[beside]}
    registers = county.registers(30).with_columns(customer=pl.col("meter").replace(numbers))
    with Workers(settings := settings_for("run", {"workers": 1})) as workers:
        sources = find_sources([registers, county.archive(30)], tmp_path)
        fleet = ingest(sources, settings, tmp_path, workers)
    assert lines(fleet, old) + lines(fleet, new) == [(0, 1, None, 20), (0, 1, 20, None)]
    assert fleet.problems.filter(code="no_area")["meter"].to_list() == ["solar"]


def test_a_meter_that_is_read_now_and_then_goes_with_its_last_reading(county, night, lines):
    county.read[left := county.customer(0)] = (0, 20)
    county.list_as(left, 31, meter=None)
    county.registers = lambda number, every=county.registers: every(number).filter(
        (pl.col("meter") != left) | ((pl.col("time") - county.date(0)).dt.total_days() % 10 == 0)
    )
    night(19)
    assert lines(night(31), left) == [(0, 1, None, 20)]
