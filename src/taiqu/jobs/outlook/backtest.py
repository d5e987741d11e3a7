"""Each method on the user's own last months, fitted on the months before them."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import Mask
from taiqu.core.messages import InputError, Message
from taiqu.core.months import months_after
from taiqu.core.settings import Settings, method_name
from taiqu.core.tables import Tables
from taiqu.evaluate.backtest import Fold, run_backtest
from taiqu.evaluate.metrics import backtest_table, coverage, known_mean, mae
from taiqu.jobs.loss import CLASSES, loss_class
from taiqu.jobs.loss.balance.classes import ABNORMAL, LIMIT_COLUMNS
from taiqu.jobs.outlook.cases import OutlookMethod, cases_of, training_cases
from taiqu.jobs.outlook.methods import METHODS
from taiqu.jobs.outlook.table import RATES, outlook_table

ALWAYS = ("auto", "last-month")
COMPANIONS = {"gan-bp": ("bp",)}
PATTERN = "next_month"
WATCHED_SHARE = 0.1  # Of the areas that were normal, those most likely to turn bad.
COUNTS = ("newly_bad", "newly_bad_caught", "newly_bad_watched", "false_warnings")


def backtest(tables: Tables, last_month: date, settings: Settings) -> tuple[pl.DataFrame, Message]:
    months = [months_after(last_month, -back) for back in range(settings.outlook.backtest_months)]
    known = {month: _known_before(tables, month, settings) for month in months}
    truth = {month: cases_of(tables, month, 1, settings.loss) for month in months}

    def beside_truth(method: OutlookMethod, month: date) -> pl.DataFrame:
        return outlook_table(known[month], method, [month], month - timedelta(1)).with_columns(
            true_rate=truth[month].true_rate,
            true_class=pl.Series(CLASSES).gather(truth[month].true_class),
        )

    asked, scores = method_name(choice := settings.method_for("outlook")), {}
    choices = [*ALWAYS, choice, *COMPANIONS.get(asked, ())]
    past = training_cases(known[months[-1]], months_after(months[-1], -1), settings)
    trials = run_backtest(METHODS, choices, [Fold(past, {PATTERN: months})], beside_truth, settings)
    for key, trial in trials.items():
        rows = pl.concat(trial.results).filter(pl.col("reason_record").is_null())
        if rows.is_empty():
            raise InputError(Message("outlook.too_short"))
        scores[key] = _rate_scores(rows) | _class_scores(rows) | _watch_scores(rows)
    scores["always-normal", PATTERN] = _class_scores(rows.with_columns(loss_class=pl.lit("normal")))
    ours, rule, normal = (scores[name, PATTERN] for name in (asked, "last-month", "always-normal"))
    note = Message(
        "outlook.scored",
        method=asked,
        count=len(rows),
        ours=ours["accuracy"],
        rule=rule["accuracy"],
        normal=normal["accuracy"],
        **{name: int(ours[name]) for name in COUNTS},
    )
    return backtest_table("outlook", scores, dict.fromkeys(COUNTS)), note


def _known_before(tables: Tables, month: date, settings: Settings) -> Tables:
    """The balance's estimates draw on the days after them, so the last month goes without any."""
    last, supply, loss = months_after(month, -1), pl.col("supply_kwh"), pl.col("loss_kwh")
    estimated = pl.any_horizontal(pl.col("estimated_sales_kwh", "estimated_supply_kwh") != 0)
    estimated = estimated.fill_null(False)
    days = tables["loss"].filter(pl.col("date") < month)
    days = days.remove(estimated & (pl.col("date") >= last))
    months = tables["loss_monthly"].filter(pl.col("month") < month)
    redone = estimated & (pl.col("month") == last)
    summed = (
        days.filter(pl.col("date") >= last, loss.is_not_null())
        .join(months.filter(redone), on="area", how="semi")
        .group_by("area")
        .agg(supply.sum(), month=pl.lit(last), days=pl.len(), loss_rate=loss.sum() / supply.sum())
        .join(tables["areas"].select(LIMIT_COLUMNS), on="area")
        .with_columns(loss_class(pl.col("loss_rate"), settings.loss))
    )
    months = pl.concat([months.remove(redone), summed], how="diagonal_relaxed")
    return tables | {"loss": days, "loss_monthly": months}


def _rate_scores(rows: pl.DataFrame) -> dict[str, float]:
    truth, middle, low, high = rows.select("true_rate", *RATES).to_numpy().T
    return {"mae": mae(truth, middle), "covered": coverage(truth, low, high)}


def _is_bad(classes: pl.Series) -> Mask:
    return classes.is_in(ABNORMAL).to_numpy()


def _class_scores(rows: pl.DataFrame) -> dict[str, float]:
    truth, right = rows["true_class"], (rows["loss_class"] == rows["true_class"]).to_numpy() * 1.0
    recalls = {f"recall_{name}": known_mean(right[(truth == name).to_numpy()]) for name in CLASSES}
    was_normal = rows.filter(last_loss_class="normal")
    turned, warned = _is_bad(was_normal["true_class"]), _is_bad(was_normal["loss_class"])
    return {
        "accuracy": known_mean(right),
        "recall": known_mean(np.array(list(recalls.values()))),
        **recalls,
        "newly_bad": turned.sum(),
        "newly_bad_caught": (turned & warned).sum(),
        "false_warnings": (~turned & warned).sum(),
        "count": len(rows),
    }


def _watch_scores(rows: pl.DataFrame) -> dict[str, float]:
    place = (pl.col("p_high") + pl.col("p_negative")).rank("ordinal", descending=True) / pl.len()
    watched = rows.filter(last_loss_class="normal").filter(place.over("month") <= WATCHED_SHARE)
    return {"newly_bad_watched": _is_bad(watched["true_class"]).sum()}
