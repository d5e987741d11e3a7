"""Each method on the user's own last months, fitted on the months before them."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl

from taiqu.core.arrays import Mask
from taiqu.core.messages import InputError, Message
from taiqu.core.settings import Settings
from taiqu.core.step import Batch, Context, Outcome
from taiqu.evaluate.metrics import backtest_table, coverage, known_mean, mae
from taiqu.jobs.loss import CLASSES, loss_class
from taiqu.jobs.outlook.cases import cases_of, months_after, training_cases
from taiqu.jobs.outlook.methods import method_named
from taiqu.jobs.outlook.results import RATES, outlook_table

ALWAYS = ("auto", "last-month")
COMPANIONS = {"gan-bp": ("bp",)}
PATTERN = "next_month"
WATCHED_SHARE = 0.1  # Of the areas that were normal, those most likely to turn bad.


def study(batch: Batch, context: Context) -> Outcome:
    settings, asked = context.settings, context.settings.method_for("outlook")
    months = [months_after(context.last_month, -n) for n in range(settings.outlook.backtest_months)]
    known = {month: _known_before(batch, month, settings) for month in months}
    truth = {month: cases_of(batch, month, 1, settings.loss) for month in months}
    past = training_cases(known[months[-1]], months_after(months[-1], -1), settings)
    scores = {}
    for name in dict.fromkeys([*ALWAYS, asked, *COMPANIONS.get(asked, ())]):
        method = method_named(name)
        model = method.fit(past, settings)
        rows = pl.concat(
            outlook_table(known[month], method, model, month, month - timedelta(1), settings)
            .with_columns(true_rate=truth[month].true_rate)
            .with_columns(true_class=pl.Series(CLASSES).gather(truth[month].true_class))
            for month in months
        ).filter(pl.col("reason_record").is_null())
        if rows.is_empty():
            raise InputError(Message("outlook.too_short"))
        scores[name, PATTERN] = _rate_scores(rows) | _class_scores(rows) | _watch_scores(rows)
    scores["always-normal", PATTERN] = _class_scores(rows.with_columns(loss_class=pl.lit("normal")))
    ours, rule = (scores[name, PATTERN] for name in ALWAYS)
    note = Message(
        "outlook.tested",
        count=len(rows),
        ours=ours["accuracy"],
        rule=rule["accuracy"],
        normal=scores["always-normal", PATTERN]["accuracy"],
        **{
            name: int(ours[name]) for name in ("newly_bad", "newly_bad_caught", "newly_bad_watched")
        },
    )
    return Outcome({"backtest": backtest_table("outlook", scores)}, [note])


def _known_before(batch: Batch, month: date, settings: Settings) -> Batch:
    """The balance's estimates draw on the days after them, so the last month goes without any."""
    last, supply, loss = months_after(month, -1), pl.col("supply_kwh"), pl.col("loss_kwh")
    estimated = pl.any_horizontal(pl.col("estimated_sales_kwh", "estimated_supply_kwh") != 0)
    estimated = estimated.fill_null(False)
    days = batch.tables["loss"].filter(pl.col("date") < month)
    days = days.remove(estimated & (pl.col("date") >= last))
    months = batch.tables["loss_monthly"].filter(pl.col("month") < month)
    redone = estimated & (pl.col("month") == last)
    summed = (
        days.filter(pl.col("date") >= last, loss.is_not_null())
        .join(months.filter(redone), on="area", how="semi")
        .group_by("area")
        .agg(supply.sum(), month=pl.lit(last), days=pl.len(), loss_rate=loss.sum() / supply.sum())
        .join(batch.tables["areas"].select("area", "office"), on="area")
        .with_columns(loss_class(pl.col("loss_rate"), settings.loss))
    )
    months = pl.concat([months.remove(redone), summed], how="diagonal_relaxed")
    return replace(batch, tables=batch.tables | {"loss": days, "loss_monthly": months})


def _rate_scores(rows: pl.DataFrame) -> dict[str, float]:
    truth, middle, low, high = rows.select("true_rate", *RATES).to_numpy().T
    return {"mae": mae(truth, middle), "covered": coverage(truth, low, high)}


def _is_bad(classes: pl.Series) -> Mask:
    return classes.is_in(["high", "negative"]).to_numpy()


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
