"""From a loss rate to its class, under each area's own limits."""

import polars as pl

from taiqu.core.settings.loss import ClassLimits, LossSettings
from taiqu.core.tables import NUMBER

CLASSES = ("normal", "high", "negative", "uncomputable")
LIMIT_KEYS = ("loss.high_above", "loss.negative_below", "loss.offices", "loss.areas")
RATE_DIGITS = 9  # So that a rate exactly on a limit is not pushed over it by float error.


def class_limits(settings: LossSettings) -> tuple[pl.Expr, pl.Expr]:
    """`negative_below` and `high_above` for each row of a table with `area` and `office`."""

    def limit(name: str) -> pl.Expr:
        def own(column: str, given: dict[str, ClassLimits]) -> pl.Expr:
            values = {key: getattr(limits, name) for key, limits in given.items()}
            return pl.col(column).replace_strict(values, default=None, return_dtype=NUMBER)

        levels = (("area", settings.areas), ("office", settings.offices))
        found = [own(column, given) for column, given in levels if given]
        return pl.coalesce(*found, pl.lit(getattr(settings, name), NUMBER)).alias(name)

    return limit("negative_below"), limit("high_above")


def loss_class(rate: pl.Expr, settings: LossSettings) -> pl.Expr:
    """The class of a rate, in a table with `area` and `office`. No rate is `uncomputable`."""
    negative_below, high_above = class_limits(settings)
    rate = rate.fill_nan(None).round(RATE_DIGITS)
    return (
        pl.when(rate.is_null())
        .then(pl.lit("uncomputable"))
        .when(rate < negative_below)
        .then(pl.lit("negative"))
        .when(rate > high_above)
        .then(pl.lit("high"))
        .otherwise(pl.lit("normal"))
        .alias("loss_class")
    )
