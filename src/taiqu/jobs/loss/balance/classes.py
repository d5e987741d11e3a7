"""From a loss rate to its class, under each area's own limits."""

import polars as pl
import polars.selectors as cs

from taiqu.core.settings.loss import ClassLimits, LossSettings
from taiqu.core.tables import NUMBER

CLASSES = ("normal", "high", "negative", "uncomputable")
ABNORMAL = ("high", "negative")
LIMIT_KEYS = ("loss.high_above", "loss.negative_below", "loss.offices", "loss.areas")
LIMIT_COLUMNS = ("area", "office", "high_above", "negative_below")  # Of the `areas` table.
RATE_DIGITS = 9  # So that a rate exactly on a limit is not pushed over it by float error.


def class_limits(settings: LossSettings) -> tuple[pl.Expr, pl.Expr]:
    """`negative_below` and `high_above` for each row of a table with the `LIMIT_COLUMNS`.

    The first that is given counts: the area's in the settings, the area's in the archive, the
    office's, and the fleet's.
    """

    def limit(name: str) -> pl.Expr:
        def of(column: str, given: dict[str, ClassLimits]) -> list[pl.Expr]:
            values = {key: getattr(limits, name) for key, limits in given.items()}
            found = pl.col(column).replace_strict(values, default=None, return_dtype=NUMBER)
            return [found] if given else []

        return pl.coalesce(
            *of("area", settings.areas),
            cs.by_name(name, require_all=False),  # Results of format version 1 lack the column.
            *of("office", settings.offices),
            pl.lit(getattr(settings, name), NUMBER),
        ).alias(name)

    return limit("negative_below"), limit("high_above")


def loss_class(rate: pl.Expr, settings: LossSettings, margin: pl.Expr | float = 0) -> pl.Expr:
    """The class of a rate, which must pass a limit by `margin`. No rate is `uncomputable`."""
    negative_below, high_above = class_limits(settings)
    rate = rate.fill_nan(None)
    return (
        pl.when(rate.is_null())
        .then(pl.lit("uncomputable"))
        .when((rate + margin).round(RATE_DIGITS) < negative_below)
        .then(pl.lit("negative"))
        .when((rate - margin).round(RATE_DIGITS) > high_above)
        .then(pl.lit("high"))
        .otherwise(pl.lit("normal"))
        .alias("loss_class")
    )
