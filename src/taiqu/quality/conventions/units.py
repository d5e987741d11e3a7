"""Files whose curves are a steady multiple of the registers: one of the two is in another unit."""

import polars as pl

from taiqu.core.messages import Message
from taiqu.core.questions import Choice, Question
from taiqu.core.settings import Settings
from taiqu.quality.conventions.daily import FILE, sample_rows

FAR_FACTOR = 1.7
# What mends a slip of the unit: W, MW or 万kW for kW, and kWh of an interval for kW or the reverse.
SLIPS = (1e-4, 1e-3, 1 / 12, 1 / 4, 2.0, 4.0, 12.0, 1e3, 1e4)
NEAR = 0.1  # In logarithms.
FEWEST_METERS = 3  # Fewer may have a fault of their own, unless their factor is one of the slips.
LEAST_RATIO = 5  # The smallest current transformer in use is 30/5.
FACTOR = pl.col("factor")


def questions(days: pl.DataFrame, meters: pl.DataFrame, settings: Settings) -> list[Question]:
    """One for each factor by which files miss. `days` are those of `sides.primary_days`."""
    days = days.with_columns(factor=pl.col("register_kwh") / pl.col("curve_kwh")).filter(FACTOR > 0)
    steady = ((FACTOR / FACTOR.median()).log().abs() < 3 * NEAR).mean() >= 0.8
    each = days.group_by(FILE, "series").agg(
        FACTOR.median(), pl.median("multiplier"), steady=steady
    )
    far = FACTOR.log().abs() > pl.lit(FAR_FACTOR).log()
    open_files = [f for f in each[FILE].unique() if settings.check.curve_factor(f) is None]
    heads = each.join(meters.filter(role="head"), on="series", how="semi")
    bare = heads.filter(FACTOR < 1 / LEAST_RATIO, pl.col("steady"), multiplier=1)
    slipped = pl.any_horizontal((FACTOR / slip - 1).abs() < NEAR for slip in SLIPS)
    bare = bare.remove(slipped).filter(pl.col(FILE).is_in(open_files))
    if 2 * len(bare) > len(heads):
        return [_multiplier_question(days.join(bare, on=[FILE, "series"], how="semi"), meters)]
    files = (
        each.filter(pl.col(FILE).is_in(open_files))
        .group_by(FILE)
        .agg(
            FACTOR.filter(far).quantile(0.5, "lower"),
            far=(far & pl.col("steady")).sum(),
            meters=pl.len(),
            unmultiplied=(far & ((FACTOR / pl.col("multiplier")).log().abs() < NEAR)).sum(),
            multiplied=(pl.col("multiplier") > FAR_FACTOR).sum(),
        )
    )
    by_factor: dict[float | None, list[str]] = {}
    for file in files.sort(FILE).iter_rows(named=True):
        if 2 * file["unmultiplied"] > file["multiplied"]:
            by_factor.setdefault(None, []).append(file[FILE])
        elif 2 * file["far"] > file["meters"]:
            slips = [slip for slip in SLIPS if abs(file["factor"] / slip - 1) < NEAR]
            if slips or file["far"] >= FEWEST_METERS:
                factor = slips[0] if slips else float(f"{file['factor']:.2g}")
                by_factor.setdefault(factor, []).append(file[FILE])
    return [
        _question(
            factor, names, days.filter(far, pl.col(FILE) == names[0]), meters, each[FILE].n_unique()
        )
        for factor, names in by_factor.items()
    ]


def _question(
    factor: float | None, files: list[str], days: pl.DataFrame, meters: pl.DataFrame, judged: int
) -> Question:
    """Without a `factor`, the curves lack their multipliers though their layout says otherwise."""
    patterns = ["*"] if len(files) == judged > 1 or not files[0] else files

    def scaled(by: float) -> dict[str, object]:
        return {"check": {"curve_factors": dict.fromkeys(patterns, by)}}

    facts = {"file": files[0], "count": len(files), "pattern": patterns[0]}
    if factor is None:
        message = Message("problem.ask_unmultiplied", **facts)
        secondary = {"file": {pattern: {"side": "secondary"} for pattern in files}}
        primary = {"check": {"primary_registers": True}}
        mends = [
            Choice(Message("problem.choice_secondary"), secondary),
            Choice(Message("problem.choice_primary_registers"), primary),
        ]
    else:
        message = Message("problem.ask_curve_unit", **facts, factor=factor)
        mends = [Choice(Message("problem.choice_scale", factor=factor), scaled(factor))]
    return Question(
        message,
        [*mends, Choice(Message("problem.choice_as_read"), scaled(1.0))],
        file=files[0] or None,
        sample_rows=_sample_days(days, meters),
    )


def _multiplier_question(days: pl.DataFrame, meters: pl.DataFrame) -> Question:
    as_read = Choice(Message("problem.choice_as_read"), {"check": {"curve_factors": {"*": 1.0}}})
    message = Message("problem.ask_multiplier", count=days["series"].n_unique())
    return Question(message, [as_read], sample_rows=_sample_days(days, meters))


def _sample_days(days: pl.DataFrame, meters: pl.DataFrame) -> list[list[str]]:
    kwh = pl.col("curve_kwh", "register_kwh").round(3)
    return sample_rows(days.select("series", pl.col("day").alias("date"), kwh), meters)
