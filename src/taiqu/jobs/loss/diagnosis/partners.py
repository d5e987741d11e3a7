"""Find the area that feeds a meter which its listed area does not.

The listed area's loss falls by that meter's use, and its true area's loss rises by it. One matrix
product correlates every suspect meter with every area's residual loss. The areas that come nearest
are then tested in full.
"""

from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Dates, Floats, Ints, Mask
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.diagnosis.area import AreaDiagnosis
from taiqu.jobs.loss.diagnosis.inference import priors
from taiqu.jobs.loss.diagnosis.inference.hourly import TINY, log_foreign_load

SERIES = pl.List(pl.Float32())  # Over the fleet's recent days; 0 on those that are uncomputable.
RESIDUALS = {
    "area": TEXT,
    "weighted": SERIES,  # As in `Fit`, like `squares`, `freedom` and `precision`.
    "precision": pl.Binary(),  # Its upper triangle.
    "hours": pl.Binary(),  # See `HourlyRegression.residual`.
    "squares": NUMBER,
    "freedom": NUMBER,
    "rate": NUMBER,
    "supply_kwh": NUMBER,
    "own_log_odds": NUMBER,  # Of the area's own guesses, which a partner's meter must beat.
}
SUSPECTS = {
    "area": TEXT,
    "meter": TEXT,
    "dates": pl.List(DATE),  # As in `Finding`, like `daily_kwh` and `ended`.
    "daily_kwh": pl.List(NUMBER),
    "ended": pl.Boolean(),
    "log_odds": NUMBER,  # In its listed area, before any partner is found.
    "kwh": SERIES,
    "pattern": SERIES,  # What the area's load does not explain of that.
    "hours": pl.Binary(),  # Its kW, less each day's mean and its usual profile.
}
LEAST_LOG_ODDS = -6
LEAST_DAYS = 4  # Fewer cannot tell a meter from others of its size.
GUESS_WEIGHT = 0.75  # An area's own guesses are fitted with their noise, and a partner's is not.
SUSPECTS_PER_AREA = 3
PARTNERS = 4  # So many are tested in the meter's own office, and so many anywhere.
COEFFICIENTS = np.linspace(0.95, 1.25, 7)[:, None]  # The true area also bears the line loss.
BLOCK_CELLS, BLOCK_PAIRS = 2**22, 512


def partner_rows(
    area: str, dates: Dates, diagnosis: AreaDiagnosis
) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    """The area's rows of `RESIDUALS` and `SUSPECTS`, over the fleet's recent `dates`."""
    balance, search, fit = diagnosis.balance, diagnosis.search, diagnosis.fit
    if not search or not fit or (days := np.isin(dates, balance.dates)).sum() != len(balance):
        return [], []
    model, own_log_odds = search.model, 0.0
    if diagnosis.guesses:
        whole, fit = fit, model.without(fit, diagnosis.guesses)
        own_log_odds = GUESS_WEIGHT * (whole.evidence - fit.evidence - fit.rescaled_gain)
    precision = np.zeros((len(days), len(days)), np.float32)
    precision[np.ix_(days, days)] = fit.precision
    hours = (
        search.regression.residual(search.known_coefficients(fit)) if search.regression else None
    )
    residual = (
        area,
        _over_days(days, fit.weighted),
        precision[~np.tri(len(days), k=-1, dtype=bool)].tobytes(),
        _hourly(days, hours),
        fit.squares,
        fit.freedom,
        model.rate_left(fit),
        model.supply_kwh,
        own_log_odds,
    )
    suspects, load = [], model.load - model.load.mean()
    for suspect in sorted(diagnosis.misplaced, key=lambda s: -s.log_odds)[:SUSPECTS_PER_AREA]:
        fault, kwh = suspect.fault, suspect.fault.shape
        if suspect.log_odds < LEAST_LOG_ODDS or fault.days.sum() < LEAST_DAYS:
            continue
        first, last = np.flatnonzero(fault.days)[[0, -1]]
        pattern = kwh - kwh.mean() - load * (load @ kwh) / (load @ load + TINY)
        kw = _unusual_kw(balance.hourly.kw[fault.row], fault.days) if balance.hourly else None
        span = (balance.dates[first : last + 1].tolist(), kwh[first : last + 1].tolist())
        series = (_over_days(days, kwh, kwh.mean()), _over_days(days, pattern), _hourly(days, kw))
        meter, ended = str(balance.ids[fault.row]), not fault.days[-1]
        suspects.append((area, meter, *span, ended, suspect.log_odds, *series))
    return [residual], suspects


def _unusual_kw(kw: Floats, days: Mask) -> Floats:
    within = kw - kw.mean(axis=1, keepdims=True)
    return (within - within[days].mean(axis=0)) * days[:, None]


def _hourly(days: Mask, values: Floats | None) -> bytes:
    """[..., day, hour] over all the recent days; empty without curves."""
    if values is None:
        return b""
    spread = np.zeros((*values.shape[:-2], len(days), values.shape[-1]), np.float32)
    spread[..., days, :] = values
    return spread.tobytes()


def _over_days(days: Mask, values: Floats, otherwise: float = 0) -> Floats:
    spread = np.full(len(days), otherwise, np.float32)
    spread[days] = values
    return spread


def matches(suspects: pl.DataFrame, residuals: pl.LazyFrame, areas: pl.DataFrame) -> pl.DataFrame:
    """`suspects` with the likeliest `partner_area`, and the `confidence` in it."""
    index = residuals.select("area", "weighted").collect().join(areas, on="area").sort("area")
    offices = index["office"].fill_null("").rank("dense").cast(pl.Int64).to_numpy()
    home = index["area"].search_sorted(suspects["area"]).cast(pl.Int64).to_numpy()
    near = _candidates(
        _matrix(suspects["pattern"]), offices[home], _matrix(index["weighted"]), offices
    )
    pairs = pl.DataFrame({"area": index["area"].gather(near.ravel()), "pair": np.arange(near.size)})
    kwh, log_factors = _matrix(suspects["kwh"]), np.zeros(near.shape)
    # The fits are too large to hold for a whole fleet, so they stream past.
    for fits in residuals.select(*RESIDUALS).collect_batches(chunk_size=BLOCK_PAIRS):
        for block in pairs.join(fits, on="area").iter_slices(BLOCK_PAIRS):
            pair = block["pair"].to_numpy()
            rows = pair // near.shape[1]
            curves = zip(suspects["hours"].gather(rows), block["hours"], strict=True)
            by_hours = [_log_hourly_factor(*both, kwh.shape[1]) for both in curves]
            log_factors.flat[pair] = _log_factors(kwh[rows], block) + by_hours
    same_office = (offices[near] == offices[home, None]) / np.bincount(offices)[offices[home, None]]
    elsewhere = (1 - priors.SAME_OFFICE - priors.NOT_IN_FLEET) / len(index)
    log_odds = log_factors + np.log(priors.SAME_OFFICE * same_office + elsewhere)
    log_odds[(near == home[:, None]) | (np.diff(near, axis=1, prepend=-1) == 0)] = -np.inf
    # Against: no partner among these, or a meter that is fed where it is listed.
    against = np.logaddexp(np.log(priors.NOT_IN_FLEET), -suspects["log_odds"].to_numpy())
    total = np.logaddexp(np.logaddexp.reduce(log_odds, axis=1), against)
    best = (np.arange(len(near)), log_odds.argmax(axis=1))
    return suspects.with_columns(
        partner_area=index["area"].gather(near[best]),
        confidence=np.exp(log_odds[best] - total) * (1 - priors.MODEL_ERROR),
    )


def _candidates(patterns: Floats, own_offices: Ints, residuals: Floats, offices: Ints) -> Ints:
    """[suspect, candidate]: areas in ascending order, some of them twice."""
    residuals = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + np.float32(TINY))
    in_office = np.zeros((len(patterns), PARTNERS), np.int64)
    for office in np.unique(own_offices):
        areas, own = np.flatnonzero(offices == office), own_offices == office
        in_office[own] = areas[nearest(patterns[own], residuals[areas])]
    return np.sort(np.hstack([in_office, nearest(patterns, residuals)]), axis=1)


def nearest(wanted: Floats, keys: Floats) -> Ints:
    """[wanted, partner]: the keys with the largest inner products, a block of rows at a time."""
    best, block = np.zeros((len(wanted), PARTNERS), np.int64), max(BLOCK_CELLS // len(keys), 1)
    for start in range(0, len(wanted), block):
        products = wanted[start : start + block] @ keys.T
        for partner in range(PARTNERS):  # So few passes are faster than a partition.
            best[start : start + block, partner] = picks = products.argmax(axis=1)
            products[np.arange(len(picks)), picks] = -np.inf
    return best


def _log_factors(kwh: Floats, areas: pl.DataFrame) -> Floats:
    """For each meter and area: the log Bayes factor that the area's loss holds the meter's use."""
    squares, freedom, rate, supply_kwh, own_log_odds = areas[list(RESIDUALS)[4:]].to_numpy().T
    precision = np.frombuffer(b"".join(areas["precision"]), np.float32).reshape(len(kwh), -1)
    mean_kwh, (rows, columns) = kwh.mean(axis=1, dtype=float), np.triu_indices(kwh.shape[1])
    varying = kwh - mean_kwh[:, None]
    product = (varying * _matrix(areas["weighted"])).sum(axis=1)
    information = (varying[:, rows] * varying[:, columns] * precision) @ (1.0 + (rows != columns))
    left = np.maximum(1 - COEFFICIENTS * (2 * product - COEFFICIENTS * information) / squares, 1e-4)
    log_factor = np.logaddexp.reduce(-freedom / 2 * np.log(left)) - np.log(len(COEFFICIENTS))
    log_factor += priors.log_technical_rate(
        rate - mean_kwh / supply_kwh
    ) - priors.log_technical_rate(rate)
    return log_factor - own_log_odds


def _log_hourly_factor(meter: bytes, area: bytes, days: int) -> float:
    """What the curves add to that factor, if both have them at the same step."""
    if not meter or len(area) != 2 * len(meter):
        return 0
    kw = np.frombuffer(meter, np.float32).reshape(days, -1).astype(float)
    return log_foreign_load(kw, np.frombuffer(area, np.float32).reshape(2, *kw.shape))


def _matrix(column: pl.Series) -> Floats:
    return column.explode().to_numpy().reshape(len(column), -1)
