"""The fleet's findings, with misplaced meters paired up, and the worklist of those that last."""

from collections.abc import Mapping
from math import log

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.settings.loss import LossSettings
from taiqu.core.step import Context, Outcome, Scope, Step
from taiqu.core.tables import TEXT
from taiqu.jobs.loss.balance.energy import KWH_DIGITS
from taiqu.jobs.loss.balance.totals import LOSS, lacks_totals
from taiqu.jobs.loss.diagnosis.partners import matches
from taiqu.jobs.loss.diagnosis.step import DIAGNOSIS, FINDINGS, SETTING_KEYS, UNBILLED, from_totals

CAUSE, METER, KWH = pl.col("cause"), pl.col("meter"), pl.col("kwh_per_day")
KEYS = ("area", "cause", "meter", "since")
COLUMNS = (
    *KEYS,
    *("until", "kwh_per_day", "confidence", "evidence_record", "shortlist", "partner_area"),
    *("office", *UNBILLED, "correction_factor"),
)
DATED = {
    "since": pl.col("dates").list.first(),
    "until": pl.when("ended").then(pl.col("dates").list.last()),
    "kwh_per_day": pl.col("daily_kwh").list.mean().round(2),
}
NOTHING_TO_RECOVER = ["missing_reads", "clock_offset", "technical"]
LEAST_MISREAD_AREAS = 3
LEAST_MULTIPLIER = 8  # A meter that is off by this factor looks like a misread multiplier.


def _pairs(
    tables: Mapping[str, pl.LazyFrame], offices: pl.DataFrame, settings: LossSettings
) -> pl.DataFrame:
    """A finding in both areas for each meter whose true area was found."""
    suspects = tables["suspects"].sort("area", "meter").collect()
    if suspects.is_empty():
        return suspects
    pairs = matches(suspects, tables["residuals"], offices).with_columns(**DATED)
    pairs = pairs.filter(pl.col("confidence") >= settings.naming_confidence)
    # A larger foreign load spoils an area's fit, so there a pair needs evidence from both sides.
    largest = pairs.group_by("partner_area").agg(KWH.max())
    foreign_kwh = pl.max_horizontal(
        pl.col(side).replace_strict(*largest.get_columns(), default=0.0)
        for side in ("area", "partner_area")
    )
    pairs = pairs.filter((pl.col("log_odds") > 0) | (foreign_kwh <= KWH))
    sides = []
    for code, area, partner, sign in (
        ("diagnosis.listed_here", "area", "partner_area", -1),
        ("diagnosis.fed_here", "partner_area", "area", 1),
    ):
        records = [
            Message(code, area=other, kwh=round(kwh, 1), first=dates[0], last=dates[-1]).record()
            for other, kwh, dates in pairs[partner, "kwh_per_day", "dates"].iter_rows()
        ]
        sides.append(
            pairs.select(
                *("meter", "dates", "ended", "confidence"),
                area=area,
                partner_area=partner,
                cause=pl.lit("wrong_area"),
                daily_kwh=sign * pl.col("daily_kwh"),
                evidence_record=pl.Series(records, dtype=TEXT),
            )
        )
    return pl.concat(sides).with_columns(**DATED)


def _replaced(findings: pl.DataFrame, pairs: pl.DataFrame) -> pl.Series:
    """Which findings were only an area's own guess at a misplaced meter."""
    moved = pairs.group_by("area").agg(moved_kwh=KWH.abs().sum(), moved="meter")
    # A guess that is far larger than the moved meters is some other fault.
    small = (KWH.abs() < 2 * pl.col("moved_kwh")) | (CAUSE == "technical")
    same_meter = METER.is_in("moved") & (CAUSE != "missing_reads")
    replaced = pl.col("moved").is_not_null() & ((pl.col("provisional") & small) | same_meter)
    both = findings.join(moved, on="area", how="left", maintain_order="left")
    return both.select(replaced.fill_null(False)).to_series()


def _rebased(baseline: pl.LazyFrame, pairs: pl.DataFrame) -> pl.LazyFrame:
    """Where a moved meter's use was taken for technical loss, it becomes excess."""
    fed = pairs.lazy().select("area", date="dates", kwh="daily_kwh").explode("date", "kwh")
    fed = (
        fed.filter(pl.col("kwh").mean().over("area") > 0)
        .group_by("area", "date")
        .agg(pl.sum("kwh"))
    )
    missed = (pl.col("kwh") - pl.col("excess_kwh")).mean().over("area").clip(0)
    shifts = (
        baseline.filter(pl.col("area").is_in(pairs["area"].implode()))
        .join(fed, on=["area", "date"])
        .sort("area", "date")
        .select("area", "date", shift=missed)
        .collect(engine="streaming")
    )
    moved = pl.min_horizontal(pl.col("shift").fill_null(0), "baseline_kwh")
    return (
        baseline.join(shifts.lazy(), on=["area", "date"], how="left", maintain_order="left")
        .select("area", "date", pl.col("baseline_kwh") - moved, pl.col("excess_kwh") + moved)
        .with_columns(pl.col("baseline_kwh", "excess_kwh").round(KWH_DIGITS))
    )


def _without_misreadings(findings: pl.DataFrame, areas: int) -> tuple[pl.DataFrame, list[Message]]:
    """Where most areas show what a wrong multiplier, unit or direction would, nobody is named."""
    factor = pl.col("correction_factor")
    on_head = (CAUSE == "head_ratio") | ((CAUSE == "meter_stopped") & (KWH < 0))
    scaled = (factor > 0) & (factor.log().abs() >= log(LEAST_MULTIPLIER))
    turned = (CAUSE == "meter_reversed") & pl.col("provisional")
    named = METER.is_not_null() & (on_head | scaled | turned)
    alike = pl.col("area").filter(named).n_unique().over(CAUSE)
    misread = (named & (alike >= LEAST_MISREAD_AREAS) & (2 * alike > areas)).fill_null(False)
    if (suspect := findings.filter(misread)).is_empty():
        return findings, []
    note = Message("diagnosis.misread", count=suspect["area"].n_unique(), areas=areas)
    unnamed = (
        suspect.sort(KWH.abs())
        .unique("area", keep="last")
        .select(
            *("area", "dates", "daily_kwh", "ended", *DATED),
            cause=pl.lit("unexplained"),
            evidence_record=pl.lit(note.record()),
        )
    )
    return pl.concat([findings.remove(misread), unnamed], how="diagonal"), [note]


def _finish(tables: Mapping[str, pl.LazyFrame], context: Context) -> Outcome:
    if "area_findings" not in tables:
        return Outcome()
    settings = context.settings.loss
    results: dict[str, pl.DataFrame | pl.LazyFrame] = {}
    offices = tables["areas"].select("area", "office").collect()
    findings = tables["area_findings"].select(*FINDINGS).collect()
    findings = findings.with_columns(partner_area=pl.lit(None, TEXT), **DATED)
    if len(pairs := _pairs(tables, offices, settings)):
        findings = pl.concat([findings.remove(_replaced(findings, pairs)), pairs], how="diagonal")
        results["baseline"] = _rebased(tables["baseline"], pairs)
    examined = pl.concat(tables[name].select("area") for name in ("baseline", "area_findings"))
    areas = examined.select(pl.n_unique("area")).collect(engine="streaming").item()
    findings, notes = _without_misreadings(findings, areas)
    findings = findings.join(offices, on="area").with_columns(pl.col("confidence").round(3))
    findings = findings.sort("area", "since", "cause", "meter", KWH.abs())
    findings = findings.unique(KEYS, keep="last", maintain_order=True)

    large = (KWH.abs() >= settings.least_kwh_per_day) | (CAUSE == "missing_reads")
    worklist = (
        findings.filter(~pl.col("ended"), large)
        .sort(CAUSE.is_in(NOTHING_TO_RECOVER), -KWH.abs(), *KEYS)
        .unique(KEYS[:3], keep="first", maintain_order=True)
        .select(pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).alias("rank"), *COLUMNS)
        .drop("until")
    )
    days = findings.select(*KEYS, date="dates", kwh="daily_kwh").explode("date", "kwh")
    results |= {
        "findings": findings.select(COLUMNS),
        "finding_days": days.with_columns(pl.col("kwh").round(KWH_DIGITS)),
        "worklist": worklist,
    }
    return Outcome(results, notes)


WORKLIST = Step(
    "worklist",
    Scope.TOTALS,
    from_totals,
    publishes=("findings", "finding_days", "worklist", "baseline", "loss_problems"),
    after=(LOSS, DIAGNOSIS),
    reads=("loss",),
    days={"loss": lambda context: [context.span] if "daily" in context.tables else []},
    settings=SETTING_KEYS,
    lacks=lacks_totals,
    finish=_finish,
)
