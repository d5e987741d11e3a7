"""Cases from made-up findings, night by night. Each area is supplied 1,000 kWh a day."""

from datetime import date, timedelta
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taiqu.core.calendar import Span
from taiqu.core.records import CASE_RECORDS
from taiqu.core.settings import Settings
from taiqu.core.tables import TEXT, conform
from taiqu.engine.ingest.answers import ANSWERS
from taiqu.engine.records.database import Records
from taiqu.engine.results.outward import worded
from taiqu.jobs.loss.cases import CASES
from taiqu.jobs.loss.cases.ids import as_issued, new_ids
from taiqu.jobs.loss.cases.review import FINDING

FINDINGS = {name: CASE_RECORDS["cases"][name] for name in FINDING}
CUSTOMERS = dict.fromkeys(("meter", "customer", "customer_name", "address"), TEXT)


def day(number):
    return None if number is None else date(2026, 1, 1) + timedelta(number)


def finding(cause="meter_under", meter="m", since=10, until=None, kwh=60.0, area="a", **more):
    days = {"since": day(since), "until": day(until)}
    return {"area": area, "cause": cause, "meter": meter, "kwh_per_day": kwh} | days | more


class Office:
    """Runs the step on tables of its own. The loss is 30 kWh a day, and 60 more on `faulty` days.

    Meter m shows 40 kWh a day.
    """

    def __init__(self, folder):
        self.records, self.faulty = Records(folder), range(10, 1000)

    def night(self, last, *findings, answers=(), areas=("a", "b"), failed=(), read_until=None):
        days = pl.DataFrame({"n": range((read_until or last) + 1)}).with_columns(
            date=day(0) + pl.duration(days="n"), bad=pl.col("n").is_in(list(self.faulty))
        )
        places = pl.DataFrame({"area": areas, "office": "o", "manager": "p"})
        found = conform(pl.DataFrame(findings, infer_schema_length=None), FINDINGS)
        during = pl.col("date").is_between("since", pl.col("until").fill_null(day(last)))
        tables = {f"recorded_{name}": self.records.read(name) for name in CASE_RECORDS} | {
            "areas": places,
            "customers": pl.DataFrame([("m", "c", "name", "road")], CUSTOMERS, orient="row"),
            "given_answers": conform(pl.DataFrame(answers, infer_schema_length=None), ANSWERS),
            "failed_areas": pl.DataFrame({"area": failed}, {"area": TEXT}),
            "findings": found,
            "worklist": found.filter(pl.col("until").is_null())
            .with_row_index("rank")
            .drop("until"),
            "finding_days": found.join(days, how="cross")
            .filter(during)
            .with_columns(kwh=pl.col("kwh_per_day") * pl.col("bad")),
            "loss": places.join(days, how="cross").with_columns(
                supply_kwh=1000.0,
                loss_kwh=30.0 + 60 * pl.col("bad"),
                loss_class=pl.when("bad").then(pl.lit("high")).otherwise(pl.lit("normal")),
            ),
            "meter_days": days.with_columns(
                area=pl.lit("a"),
                meter=pl.lit("m"),
                multiplier=2.0,
                import_kwh=40.0,
                import_start=100.0 + 20 * pl.col("n"),
                import_end=120.0 + 20 * pl.col("n"),
                export_kwh=6.0,
                export_start=3.0 * pl.col("n"),
                export_end=3.0 + 3 * pl.col("n"),
            ),
        }
        context = SimpleNamespace(span=Span(day(0), day(last)), settings=Settings())
        notes, records = [], {}
        for call in (CASES.prepare, CASES.finish):
            outcome = call({name: rows.lazy() for name, rows in tables.items()}, context)
            tables, records = tables | outcome.tables, records | outcome.records
            notes += [note.code for note in outcome.notes]
        self.records.append(records)
        shown = {name: worded(tables[name], "en") for name in (*CASES.publishes, "worklist")}
        return SimpleNamespace(**(tables | shown), notes=notes)

    def case(self, *args, **options):
        """The only case, after one more night."""
        (row,) = self.night(*args, **options).cases.to_dicts()
        return SimpleNamespace(**row)


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


@pytest.fixture
def answer(office):
    """Opens a case on night 20, and gives a function that makes an answer to it."""
    case = office.case(20, finding(confidence=0.97)).case

    def row(outcome, fixed_on=None, file="east.xlsx", **more):
        return {"case": case, "outcome": outcome, "fixed_on": day(fixed_on), "file": file} | more

    return row


def test_a_case_keeps_its_id_while_its_cause_is_refined(office):
    steps = [
        finding("unexplained", None),
        finding(meter=None),
        finding(since=9),
        finding(meter=None),
    ]
    rows = [office.case(20 + n, step) for n, step in enumerate(steps)]
    assert len({row.case for row in rows}) == 1
    assert [row.meter for row in rows] == [None, None, "m", "m"]
    assert (rows[-1].cause, rows[-1].opened, rows[-1].state) == ("meter_under", day(20), "open")


def test_another_meter_is_another_case(office):
    office.night(20, finding())
    cases = office.night(21, finding(meter="n")).cases
    assert cases["meter", "state"].rows() == [("n", "open"), ("m", "dismissed")]


def test_a_withdrawn_finding_resumes_its_case_but_a_later_one_does_not(office):
    first = office.case(20, finding())
    assert office.case(21).state == "dismissed"
    again = office.case(22, finding())
    assert (again.case, again.state, again.reopened, again.closed) == (first.case, "open", 0, None)
    office.night(23)
    assert len(office.night(40, finding(since=35)).cases) == 2


@pytest.mark.parametrize("tonight", [[finding(until=24)], [finding()], []])
def test_a_repair_recovers_the_case_whatever_the_diagnosis_says_yet(office, answer, tonight):
    office.faulty = range(10, 25)
    night = office.night(34, *tonight, answers=[answer("confirmed", 25)])
    (row,) = night.cases.to_dicts()
    assert (row["state"], row["until"], row["days_after"]) == ("recovered", day(24), 10)
    figures = [row[name] for name in ("loss_rate_before", "loss_rate_after", "recovered_kwh")]
    assert figures == pytest.approx([0.09, 0.03, 600]) and night.worklist.is_empty()


def test_a_recovered_case_keeps_its_figures_after_its_days_have_gone(office):
    office.faulty = range(10, 25)
    office.night(20, finding())
    office.night(30, finding(until=24))
    office.night(60)
    office.faulty = range(0)  # As if the archive had been corrected since.
    row = office.case(200)
    assert (row.loss_rate_before, row.days_after, row.recovered_kwh) == (0.09, 30, 1800)


def test_a_repair_that_does_not_move_the_loss_is_said_to_have_failed(office, answer):
    assert office.case(28, finding(), answers=[answer("confirmed", 25)]).remark is None
    night = office.night(29, finding())
    assert night.worklist["state"].item() == "answered" and "cases.repairs_failed" in night.notes
    assert "did not work" in night.worklist["remark"].item()


@pytest.mark.parametrize("since", [40, 10])  # From its return, or as one fault on scattered days.
def test_a_fault_that_returns_reopens_its_case_unanswered(office, answer, since):
    office.faulty, old_file = [*range(10, 25), *range(40, 99)], [answer("confirmed", 25)]
    office.night(32, finding(until=24), answers=old_file)
    for last in (44, 45):
        row = office.case(last, finding(since=since), answers=old_file)
        assert (row.state, row.outcome, row.reopened, row.since) == ("open", None, 1, day(40))


@pytest.mark.parametrize("trouble", [{"failed": ["a"]}, {"read_until": 20}])
def test_no_case_closes_for_want_of_data(office, answer, trouble):
    assert office.case(30, **trouble).state == "open"


def test_a_meter_found_sound_stays_off_the_list_until_there_is_new_evidence(office, answer):
    night = office.night(21, finding(), answers=[answer("not_found")])
    assert night.worklist.is_empty() and night.cases["state"].item() == "dismissed"
    assert night.visits.rows() == [("a", "m", "meter_under", "not_found", None, day(21))]
    assert office.case(22, finding(kwh=100.0)).state == "dismissed"
    assert office.case(23, finding(kwh=125.0)).state == "open"


def test_copies_that_agree_are_one_answer(office, answer):
    copies = [answer("confirmed", by="p"), answer("confirmed", 25, "west.xlsx", by="q")]
    row = office.case(21, finding(), answers=copies)
    assert (row.state, row.fixed_on, set(row.by.split("; "))) == ("answered", day(25), {"p", "q"})
    assert len(office.night(22, finding(), answers=copies).answers) == 2
    assert office.case(23, finding(), answers=[answer("confirmed", note="x")]).fixed_on == day(25)


def test_answers_that_conflict_are_kept_and_neither_is_used(office, answer):
    both = [answer("confirmed"), answer("not_found", file="west.xlsx")]
    night = office.night(21, finding(), answers=both)
    assert night.cases["state"].item() == "open" and night.hit_rate.is_empty()
    assert night.answers["status"].to_list() == ["conflicting"] * 2
    assert night.case_problems["file"].to_list() == ["east.xlsx", "west.xlsx"]
    night = office.night(22, finding(), answers=both[:1])
    assert night.cases["outcome"].item() == "confirmed"
    assert night.answers["status"].to_list() == ["superseded", "superseded", "used"]


def test_a_file_may_be_edited_back(office, answer):
    for last, outcome in enumerate(["confirmed", "other_cause", "confirmed"], 21):
        assert office.case(last, finding(), answers=[answer(outcome)]).outcome == outcome


def test_an_answer_for_an_unknown_case_is_reported_and_kept(office, answer):
    stray = [answer("confirmed") | {"case": "TQ-0000-0000"}]
    for last in (21, 22):
        night = office.night(last, finding(), answers=stray)
        assert night.answers["status"].to_list() == ["unknown_case"]
        assert night.case_problems["code"].to_list() == ["unknown_case"]
    assert night.cases["state"].item() == "open"


def test_an_earlier_day_shows_the_cases_as_they_stood_and_records_nothing(office, answer):
    office.night(30, finding(), answers=[answer("confirmed")])
    before = office.records.path.read_bytes()
    night = office.night(25, finding(), finding(area="b"), answers=[answer("not_found")])
    assert night.cases["state"].to_list() == ["open"] and "cases.looking_back" in night.notes
    assert night.worklist["case"].is_null().to_list() == [False, True]
    assert office.records.path.read_bytes() == before


def test_other_areas_in_the_same_folder_have_cases_of_their_own(office, answer):
    assert office.case(15, finding(area="z"), areas=["z"]).area == "z"
    assert office.case(21, finding()).state == "open"


def test_a_quiet_night_adds_no_row_to_a_case(office, answer):
    office.night(21, finding(kwh=63.0, confidence=0.98))
    assert len(office.records.read("cases")) == 1


def test_the_hit_rate_goes_by_what_the_crew_was_told(office):
    named = [finding(meter=meter, confidence=0.96) for meter in "mno"]
    named.append(finding("unmetered_load", None, area="b", confidence=0.7))
    ids = office.night(20, *named).worklist["case"]
    outcomes = ["confirmed", "confirmed", "not_found", "other_cause"]
    answers = pl.DataFrame({"case": ids, "outcome": outcomes, "file": "f"})
    surer = [row | {"confidence": 1.0} for row in named]
    rates = office.night(21, *surer, answers=answers).hit_rate
    assert dict(rates["group", "hit_rate"].rows()) == pytest.approx(
        {None: 0.5, "meter_under": 2 / 3, "unmetered_load": 0, "0.95-0.99": 2 / 3, "0-0.8": 0}
    )


@pytest.mark.parametrize(
    ("cause", "factor", "kwh", "working"),
    [
        ("meter_under", 2.5, 900, "(600.0 − 300.0) × 2 = 600.0 kWh. Unbilled: 600.0 × (2.5 − 1)"),
        ("meter_over", 0.8, -120, "600.0 × (0.8 − 1) = -120.0"),
        ("meter_reversed", -1.0, 90, "(75.0 − 30.0) × 2 = 90.0 kWh"),
        ("meter_stopped", None, 900, "60.0 kWh a day × 15 days = 900.0"),
    ],
)
def test_a_statement_can_be_checked_by_hand(office, answer, cause, factor, kwh, working):
    office.faulty = range(10, 25)
    ended = finding(cause, until=24, correction_factor=factor, unbilled_kwh=1.0)
    office.night(30, ended, answers=[answer("confirmed", 25)])
    (row,) = office.night(120).back_billing.to_dicts()
    assert (row["first_day"], row["last_day"], row["final"]) == (day(10), day(24), True)
    assert row["unbilled_kwh"] == kwh and working in row["working"]
    assert office.night(121, answers=[answer("not_found")]).back_billing.is_empty()


def test_a_fault_on_scattered_days_is_not_billed_by_its_factor(office, answer):
    office.faulty = range(10, 30, 2)
    scattered = finding(kwh=30.0, correction_factor=2.5, unbilled_kwh=600.0)
    bills = office.night(29, scattered, answers=[answer("confirmed")]).back_billing
    assert bills["method", "unbilled_kwh"].row(0) == ("daily_use", 600)


def test_sound_days_after_a_repair_do_not_thin_out_the_bill(office, answer):
    office.faulty = range(10, 25)
    lasting = finding(correction_factor=2.5, unbilled_kwh=900.0)
    bills = office.night(40, lasting, answers=[answer("confirmed", 25)]).back_billing
    assert bills["method", "unbilled_kwh", "final"].row(0) == ("correction_factor", 900, True)
    drifted = lasting | {"correction_factor": 2.6}
    assert office.night(41, drifted).back_billing.equals(bills)


def test_names_are_only_on_the_worklist(office):
    night = office.night(20, finding(), finding("technical", None, area="b"))
    assert night.worklist["address"].to_list() == ["road", None]
    assert "address" not in night.cases.columns
    assert b"road" not in office.records.path.read_bytes()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("ab"), min_size=1, max_size=6))
def test_ids_are_never_given_twice_and_survive_retyping(areas):
    findings = pl.DataFrame([finding(area=area) for area in areas])
    first = new_ids(findings, [])
    assert pl.concat([first, new_ids(findings, first)]).n_unique() == 2 * len(areas)
    typed = first.str.to_lowercase().str.replace_all("-", " ").str.replace_all("0", "Ｏ")
    assert pl.select(as_issued(pl.lit(typed))).to_series().to_list() == first.to_list()


@pytest.mark.parametrize(
    ("successor", "expected"), [([], "dismissed"), ([finding("meter_reversed", since=18)], "open")]
)
def test_a_finding_that_ends_while_the_loss_stays_has_not_recovered(office, successor, expected):
    office.night(20, finding("unexplained", None))
    row = office.case(25, finding("unexplained", None, until=17), *successor)
    assert (row.state, row.recovered_kwh) == (expected, None)


@pytest.mark.parametrize(
    ("cause", "expected"), [("unexplained", "dismissed"), ("wrong_area", "recovered")]
)
def test_no_energy_is_recovered_where_the_past_itself_is_put_right(office, cause, expected):
    office.night(20, finding(cause, None))
    office.faulty = range(0)
    row = office.case(25)
    assert (row.state, row.loss_rate_before, row.recovered_kwh) == (expected, 0.09, None)
