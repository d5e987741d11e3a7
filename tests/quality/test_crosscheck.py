"""Files that contradict each other are settled by the evidence, or asked about."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from small_fleet import SmallFleet
from support import START, long_table

from taiqu.core.messages import Message
from taiqu.core.questions import QuestionError
from taiqu.quality.set_aside import files_by_area, with_file_named

FLEET = SmallFleet()
METER, TIME, POWER = pl.col("meter"), pl.col("time"), "有功功率(kW)"
PRIMARY, SECONDARY = FLEET.utility_curves("primary"), FLEET.utility_curves("secondary")
HEADS = METER.str.ends_with("h")


def assert_true_power(areas):
    kw = np.vstack([areas[area].channel("kw")[0].values for area in sorted(areas)])
    np.testing.assert_allclose(kw, FLEET.kw, rtol=1e-4)


def asked(ingested, *inputs, **options):
    with pytest.raises(QuestionError) as error:
        ingested(*inputs, **options)
    for question in error.value.questions:
        assert question.message.text("zh") and len(question.sample_rows) > 1
        assert all(choice.label.text("zh") for choice in question.choices)
    return {q.code.removeprefix("problem."): q for q in error.value.questions}


@pytest.mark.parametrize("other", [METER > "a3", TIME.ge(START + timedelta(7))], ids=str)
@pytest.mark.parametrize("one_file", [True, False])
def test_curves_on_both_sides_are_each_put_right(ingested, areas_of, other, one_file):
    files = [SECONDARY.remove(other), PRIMARY.filter(other)]
    files = [pl.concat(files)] if one_file else files
    assert_true_power(areas_of(ingested(FLEET.meters, FLEET.registers, *files)))


def test_a_head_without_registers_goes_with_its_file_or_its_customers(ingested, areas_of):
    registers = FLEET.registers.remove(meter="a3h")
    for other in (METER > "a2", METER > "a3"):
        fleet = ingested(FLEET.meters, registers, SECONDARY.remove(other), PRIMARY.filter(other))
        assert_true_power(areas_of(fleet))
        assert "other_side" in fleet.problems["code"]


def test_an_answer_serves_only_where_the_registers_do_not(ingested, areas_of):
    registers, other = FLEET.registers.filter(METER < "a3"), METER > "a3"
    files = PRIMARY.remove(other), SECONDARY.filter(other)
    assert_true_power(areas_of(ingested(FLEET.meters, registers, *files, side="secondary")))
    assert "ask_unmultiplied" in asked(ingested, FLEET.meters, registers, SECONDARY, side="primary")


def test_currents_may_be_on_another_side_than_power(ingested, areas_of):
    amps = SECONDARY.filter(HEADS).select("meter", "time", 电流=pl.col(POWER) / 0.22)
    area = areas_of(ingested(FLEET.meters, FLEET.registers, PRIMARY, amps))["a0"]
    np.testing.assert_allclose(area.channel("amps")[0].values[0], FLEET.kw[0] / 0.22)
    np.testing.assert_allclose(area.channel("kw")[0].values[0], FLEET.kw[0])


@pytest.mark.parametrize("factor", [1000, 0.25])
def test_a_file_in_another_unit_is_asked_about(ingested, areas_of, factor):
    other = METER > "a3"
    files = (
        FLEET.readings.remove(other),
        FLEET.readings.filter(other).with_columns(pl.col("kw") * factor),
    )
    inputs = FLEET.meters, FLEET.registers, *files
    question = asked(ingested, *inputs)["ask_curve_unit"]
    assert question.file == "frame4"
    assert_true_power(areas_of(ingested(*inputs, **question.choices[0].settings)))


def test_one_meters_disagreement_is_its_own_fault(ingested):
    slow = pl.when(meter="a0x").then(pl.col("import_kwh") / 10).otherwise("import_kwh")
    files = FLEET.readings.filter(meter="a0x"), FLEET.readings.remove(meter="a0x")
    assert ingested(FLEET.meters, FLEET.registers.with_columns(slow), *files).problems.is_empty()


def test_all_questions_come_together(ingested):
    dated = FLEET.registers.select("meter", PAP_R="import_kwh", DATA_DATE=TIME.dt.date())
    volts = long_table(["a0h"], 60, volts=np.full(48, 100)).rename({"volts": "电压"})
    meters = FLEET.meters.with_columns(multiplier=pl.when(HEADS).then(2).otherwise(1), pt=2)
    questions = asked(ingested, meters, dated, volts)
    assert set(questions) == {"ask_register_day", "ask_side", "ask_balance"}
    answers = {k: v for q in questions.values() for k, v in q.choices[-1].settings.items()}
    assert ingested(meters, dated, volts, **answers).context.settings.register_day == "closes"


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ((FLEET.meters.drop("multiplier"), FLEET.registers), "no_multiplier"),
        ((FLEET.meters.drop("multiplier"), SECONDARY), "no_multiplier"),
        ((FLEET.meters.drop("multiplier")[:4], FLEET.registers[:44]), "no_multiplier"),
        (
            (FLEET.meters.with_columns(pl.col("multiplier").replace(40, 20)), FLEET.registers),
            "imbalance",
        ),
        (
            (
                FLEET.meters,
                FLEET.registers.with_columns(
                    pl.col("import_kwh") * pl.when(HEADS).then(1).otherwise(1000)
                ),
            ),
            "imbalance",
        ),
    ],
)
def test_a_fleet_that_does_not_balance_was_misread(ingested, inputs, cause):
    question = asked(ingested, *inputs)["ask_balance"]
    assert question.message.values["cause"].code == f"problem.cause_{cause}"


def test_registers_that_carry_the_multiplier_are_asked_about(ingested, areas_of):
    primary = FLEET.registers.with_columns(
        pl.col("import_kwh") * pl.when(HEADS).then(40).otherwise(1)
    )
    answer = asked(ingested, FLEET.meters, primary, balanced=False)["ask_balance"].choices[0]
    area = areas_of(ingested(FLEET.meters, primary, **answer.settings))["a0"]
    np.testing.assert_allclose(area.imported.daily_kwh[0, 0], FLEET.kw[0, :24].sum(), rtol=1e-4)


def test_one_wrong_ratio_is_left_to_the_diagnosis(ingested):
    wrong = pl.when(meter="a0h").then(1).otherwise("multiplier").alias("multiplier")
    assert ingested(FLEET.meters.with_columns(wrong), FLEET.registers).problems.is_empty()


def test_a_few_listed_customers_stop_only_a_balance(ingested):
    large = FLEET.readings.with_columns(pl.col("kw") * pl.when(HEADS).then(9).otherwise(1))
    assert "ask_balance" in asked(ingested, FLEET.meters, large)
    assert ingested(FLEET.meters, large, balanced=False).problems.is_empty()


def test_totals_in_two_units_are_asked_about(ingested):
    months = pl.DataFrame({"area": "a", "month": ["2025-01-01", "2025-02-01"], "sales_kwh": 19000})
    assert "ask_balance" in asked(ingested, months.with_columns(supply_kwh=2.0))


@pytest.mark.parametrize("role", [None, "customer", "head"])
def test_head_meters_are_found_by_their_sum(ingested, role):
    meters = FLEET.meters.with_columns(role=pl.lit(role)) if role else FLEET.meters.drop("role")
    answer = asked(ingested, meters, FLEET.registers)["ask_head"].choices[0]
    found = ingested(meters, FLEET.registers, **answer.settings).store.meters.sort("meter")
    assert found["role"].to_list() == FLEET.meters["role"].to_list()


def test_a_reason_names_the_file_whose_rows_were_set_aside():
    problems = pl.DataFrame(
        {"code": "unreadable", "area": None, "meter": ["a0h", None], "file": ["a.csv", "b.csv"]}
    ).cast(pl.String)
    files = files_by_area(problems, FLEET.meters, FLEET.meters.select("area").unique())
    unread, other = Message("loss.head_unread").record(), Message("loss.no_head").record()
    days = pl.DataFrame(
        {"area": ["a0", "a1", "a1", "a2"], "reason_record": [unread, unread, other, None]}
    )
    own, maybe, *rest = with_file_named(days, files, ["loss.head_unread"])["reason_record"]
    assert "this area in a.csv" in Message.from_record(own).text()
    assert "b.csv was set aside, and may be" in Message.from_record(maybe).text()
    assert rest == [other, None]


def test_primary_curves_show_that_the_heads_lack_a_multiplier(ingested):
    inputs = (
        rows.filter(HEADS) for rows in (FLEET.meters.drop("multiplier"), FLEET.registers, PRIMARY)
    )
    assert set(asked(ingested, *inputs)) == {"ask_multiplier"}


def test_supply_is_held_against_the_capacity_and_the_totals(ingested):
    areas = FLEET.meters.select("area").unique()
    heads = FLEET.meters.filter(HEADS), PRIMARY.filter(HEADS), areas.with_columns(capacity_kva=30)
    assert set(asked(ingested, *heads, side="secondary")) == {"ask_capacity"}
    months = areas.with_columns(month=pl.lit("2024-12-01"), supply_kwh=2500)
    assert ingested(*heads, months, side="primary").problems.is_empty()
    in_mwh = months.with_columns(supply_kwh=2.5)
    assert set(asked(ingested, *heads, in_mwh, side="primary")) == {"ask_totals_unit"}


def test_register_curves_show_the_day_of_dated_registers(ingested):
    dated = FLEET.registers.select(
        "meter", PAP_R="import_kwh", DATA_DATE=TIME.dt.date() - timedelta(1)
    )
    fleet = ingested(FLEET.meters, dated, FLEET.register_curves.filter(HEADS))
    assert fleet.context.settings.register_day == "closes"


def test_a_utilitys_curves_in_watts_raise_that_question_alone(ingested, areas_of):
    dated = FLEET.registers.select("meter", PAP_R="import_kwh", DATA_DATE=TIME.dt.date())
    inputs = FLEET.meters, dated, SECONDARY.with_columns(pl.col(POWER) * 1000)
    (question,) = asked(ingested, *inputs).values()
    assert_true_power(areas_of(ingested(*inputs, **question.choices[0].settings)))
