"""Find the area that feeds a meter which its listed area does not.

The listed area's loss falls by that meter's use, and its true area's loss rises by it. Each
suspect meter is hashed among all areas' residual losses, and tested against the few that come
nearest, so the cost grows only with the fleet's size and its logarithm.
"""

from typing import Any

import numpy as np
import polars as pl

from taiqu.core.arrays import Floats, Ints, Mask
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.diagnosis.hours import TINY
from taiqu.jobs.loss.diagnosis.intraday import GAIN_ERROR, SCORE_PER_DAY, agreement
from taiqu.jobs.loss.diagnosis.ledger import Ledger
from taiqu.jobs.loss.diagnosis.odds import log_plausible
from taiqu.jobs.loss.diagnosis.search import Explanation, Verdict

SERIES = pl.List(pl.Float32())  # Over the recent days; 0 on those that are uncomputable.
RESIDUALS = {
    "area": TEXT,
    "key": SERIES,
    "weighted": SERIES,  # As in `Fit`, like `precision`, `squares` and `freedom`.
    "precision": pl.Binary(),
    "hours": pl.Binary(),  # See `Intraday.residual`.
    "squares": NUMBER,
    "freedom": NUMBER,
    "rate": NUMBER,
    "supply_kwh": NUMBER,
    "own_log_odds": NUMBER,  # Of the area's own guesses, which a partner's meter must beat.
}
STRANGERS = {
    "area": TEXT,
    "meter": TEXT,
    "since": DATE,
    "log_odds": NUMBER,
    "kwh_per_day": NUMBER,
    "kwh": SERIES,
    "key": SERIES,
    "hours": pl.Binary(),  # Its kW, less each day's mean and its usual profile.
}
LEAST_LOG_ODDS = -6  # For a meter's own area, before any partner is found.
STRANGERS_PER_AREA = 3
TABLES, NEIGHBOURS, HASH_BITS = 48, 32, 24
PARTNERS = 8
GAINS = np.linspace(0.95, 1.25, 7)[:, None]  # The true area also bears the meter's line loss.
SAME_OFFICE, NOT_IN_FLEET = 0.7, 0.2  # How often the true area is so.
CHUNK = 512


def residual_row(
    area: str, days: Mask, ledger: Ledger, explanation: Explanation, settled: list[Verdict]
) -> tuple[Any, ...]:
    """The area's fit with only its `settled` terms, which a partner's meter would not replace."""
    guesses = [verdict for verdict in explanation.verdicts if verdict not in settled]
    search, terms = explanation.search, [verdict.term for verdict in settled]
    fit = search.model.fit(terms) if guesses else explanation.fit
    loss_kwh = ledger.loss_kwh - fit.effects.sum(axis=0)
    precision = np.zeros((len(days), len(days)), np.float32)
    precision[np.ix_(days, days)] = fit.precision
    return (
        area,
        _key(days, loss_kwh, explanation.search.model.shapes),
        _spread(days, fit.weighted),
        precision.tobytes(),
        _hourly(days, search.hourly_residual(terms, fit)),
        fit.squares,
        fit.freedom,
        loss_kwh.sum() / ledger.supply_kwh.sum(),
        ledger.supply_kwh.mean(),
        sum(verdict.log_odds for verdict in guesses),
    )


def stranger_rows(
    area: str, days: Mask, ledger: Ledger, explanation: Explanation
) -> list[tuple[Any, ...]]:
    latest = {option.term.row: option for option in explanation.strangers}
    best = sorted(latest.values(), key=lambda option: -option.log_odds)[:STRANGERS_PER_AREA]
    return [
        (
            area,
            str(ledger.ids[term.row]),
            ledger.dates[term.days.argmax()].item(),
            option.log_odds,
            round(kwh[term.days].mean(), 2),
            _spread(days, kwh, kwh.mean()),
            _key(days, kwh, explanation.search.model.shapes[:2]),
            _hourly(days, _whims(ledger.hours.kw[term.row], term.days) if ledger.hours else None),
        )
        for option in best
        for term in [option.term]
        for kwh in [ledger.net_kwh[term.row] * term.days]
        if option.log_odds > LEAST_LOG_ODDS and term.days[-1]
    ]


def _whims(kw: Floats, days: Mask) -> Floats:
    within = kw - kw.mean(axis=1, keepdims=True)
    return (within - within[days].mean(axis=0)) * days[:, None]


def _hourly(days: Mask, values: Floats | None) -> bytes:
    """[..., day, hour] over all the recent days; empty without curves."""
    if values is None:
        return b""
    spread = np.zeros((*values.shape[:-2], len(days), values.shape[-1]), np.float32)
    spread[..., days, :] = values
    return spread.tobytes()


def _spread(days: Mask, values: Floats, otherwise: float = 0) -> Floats:
    spread = np.full(len(days), otherwise, np.float32)
    spread[days] = values
    return spread


def _key(days: Mask, values: Floats, shapes: Floats) -> Floats:
    """The direction of what the area's load does not explain."""
    rest = values - (shapes @ values) @ shapes
    return _spread(days, rest / (np.linalg.norm(rest) + TINY))


def matches(
    strangers: pl.DataFrame, residuals: pl.LazyFrame, areas: pl.DataFrame, seed: int
) -> pl.DataFrame:
    """`strangers` with the likeliest `partner_area`, the `correlation` there, and the `confidence`
    that the meter is fed by it."""
    index = residuals.select("area", "key").collect().join(areas, on="area").sort("area")
    theirs = index["office"].fill_null("").rank("dense").to_numpy().astype(np.int64)
    home = index["area"].search_sorted(strangers["area"]).to_numpy()
    own, kwh = theirs[home], _matrix(strangers["kwh"])
    near = nearest(_matrix(strangers["key"]), own, _matrix(index["key"]), theirs, seed)
    pairs = pl.DataFrame({"area": index["area"].gather(near.ravel())}).with_row_index("pair")
    log_factors, correlations = np.zeros((2, *near.shape))
    # The fits are too large to hold for a whole fleet, so they stream past.
    for fits in residuals.select(*RESIDUALS).collect_batches(chunk_size=CHUNK):
        for chunk in pairs.join(fits, on="area").iter_slices(CHUNK):
            pair = chunk["pair"].to_numpy()
            tested = _tested(kwh[pair // near.shape[1]], chunk)
            log_factors.flat[pair], correlations.flat[pair] = tested
            curves = zip(
                strangers["hours"].gather(pair // near.shape[1]), chunk["hours"], strict=True
            )
            log_factors.flat[pair] += [_by_hours(*both, len(kwh.T)) for both in curves]
    same_office = (theirs[near] == own[:, None]) / np.bincount(theirs)[own, None]
    prior = SAME_OFFICE * same_office + (1 - SAME_OFFICE - NOT_IN_FLEET) / len(index)
    repeated = np.diff(near, axis=1, prepend=-1) == 0
    log_odds = np.where((near == home[:, None]) | repeated, -np.inf, log_factors + np.log(prior))
    # Against: no partner among these, or a meter that is fed where it is listed.
    against = np.logaddexp(np.log(NOT_IN_FLEET), -strangers["log_odds"].to_numpy())
    total = np.logaddexp(np.logaddexp.reduce(log_odds, axis=1), against)
    best = (np.arange(len(near)), log_odds.argmax(axis=1))
    return strangers.with_columns(
        partner_area=index["area"].gather(near[best]),
        correlation=correlations[best],
        confidence=np.exp(log_odds[best] - total),
    )


def nearest(wanted: Floats, own: Ints, keys: Floats, offices: Ints, seed: int) -> Ints:
    """[wanted, partner]: the keys that point most nearly the same way, of those that sort beside
    it by the signs of random projections. Every other table sorts by office first."""
    random, powers = np.random.default_rng(seed), 1 << np.arange(HASH_BITS)
    width = min(2 * NEIGHBOURS, len(keys))
    best = np.zeros((len(wanted), TABLES), np.int64)
    scores = np.zeros(best.shape)
    for table in range(TABLES):
        planes = random.standard_normal((keys.shape[1], HASH_BITS), np.float32)
        codes, sought = (
            (series @ planes > 0) @ powers + (office << HASH_BITS) * (table % 2)
            for series, office in ((keys, offices), (wanted, own))
        )
        order = np.argsort(codes, kind="stable")
        first = (np.searchsorted(codes[order], sought) - NEIGHBOURS).clip(0, len(keys) - width)
        for start in range(0, len(wanted), CHUNK):
            part = slice(start, start + CHUNK)
            beside = order[first[part, None] + np.arange(width)]
            likeness = (keys[beside] @ wanted[part, :, None])[..., 0]
            # Each table offers the best that the earlier ones have not.
            likeness[(beside[:, :, None] == best[part, None, :table]).any(axis=2)] = -1
            pick = (np.arange(len(beside)), likeness.argmax(axis=1))
            best[part, table], scores[part, table] = beside[pick], likeness[pick]
    top = np.argsort(-scores, axis=1, kind="stable")[:, :PARTNERS]
    return np.sort(np.take_along_axis(best, top, axis=1), axis=1)


def _tested(kwh: Floats, areas: pl.DataFrame) -> tuple[Floats, Floats]:
    """For each meter and area: the log Bayes factor that the area's loss holds the meter's use,
    and their correlation once the area's own load is allowed for."""
    squares, freedom, rate, supply_kwh, own_log_odds = areas[list(RESIDUALS)[5:]].to_numpy().T
    precision = np.frombuffer(b"".join(areas["precision"]), np.float32).reshape(*kwh.shape, -1)
    mean_kwh = kwh.mean(axis=1, dtype=float)
    varying = kwh - mean_kwh[:, None]
    product = (varying * _matrix(areas["weighted"])).sum(axis=1)
    information = np.einsum("pd,pde,pe->p", varying, precision, varying).clip(TINY)
    left = np.maximum(1 - GAINS * (2 * product - GAINS * information) / squares, TINY)
    log_factor = np.logaddexp.reduce(-freedom / 2 * np.log(left)) - np.log(len(GAINS))
    log_factor += log_plausible(rate - mean_kwh / supply_kwh) - log_plausible(rate)
    return log_factor - own_log_odds, product / np.sqrt(squares * information)


def _by_hours(meter: bytes, area: bytes, days: int) -> float:
    """What the curves add to that factor, if both have them at the same step."""
    if not meter or len(area) != 2 * len(meter):
        return 0
    kw = np.frombuffer(meter, np.float32).reshape(days, -1).astype(float)
    weighted, precision = np.frombuffer(area, np.float32).reshape(2, *kw.shape)
    daily = (precision * kw**2).sum(axis=1)
    if not (information := daily.sum()):
        return 0
    value = (weighted * kw).sum() / information
    variance = (
        1 / information
        + GAIN_ERROR**2
        + value**2 * (daily @ daily) / information**2 / SCORE_PER_DAY
    )
    return float(agreement(value, variance, 1))


def _matrix(column: pl.Series) -> Floats:
    return column.explode().to_numpy().reshape(len(column), -1)
