"""Simulated loads with a known make-up, as histories and as input tables."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from support import START, long_table

from taiqu.core.calendar import Calendar, Span
from taiqu.core.settings import Settings
from taiqu.jobs.forecast.history import LoadHistory
from taiqu.jobs.forecast.methods import METHODS, bounded_forecast


def household_kw(days, per_day=24, seed=0, noise=0.03):
    """[day, slot] from a Monday: an evening peak, and 20% more at weekends."""
    hours = (np.arange(per_day) + 0.5) * 24 / per_day
    shape = 60 + 40 * np.exp(-0.5 * ((hours - 19) / 2.5) ** 2)
    weekend = 1 + 0.2 * (np.arange(days) % 7 >= 5)
    return weekend[:, None] * shape * np.random.default_rng(seed).normal(1, noise, (days, per_day))


def history_of(kw, ahead_days=1, first: date | None = None, country=None, **weather):
    """The last `ahead_days` of `kw` are hidden."""
    first = first or START.date()
    days = Calendar(country).days(Span(first, first + timedelta(len(kw) - 1)))
    known = np.array(kw, float)
    known[-ahead_days:] = np.nan
    return LoadHistory("a", days, known, weather, ahead_days)


def silenced(history, slots):
    kw = history.kw.copy()
    kw.ravel()[history.known.stop - slots :] = np.nan
    return replace(history, kw=kw)


def forecast(history, name="auto", sample=None):
    """[quantile, day, slot], with the model fitted on the area itself unless a sample is given."""
    method = METHODS.create(Settings(days=history.ahead_days), name)
    return bounded_forecast(method.fit([history] if sample is None else sample), history).kw


def miss(kw, truth):
    return np.abs(kw[1] - truth).mean() / np.abs(truth).mean()


def width(kw):
    return (kw[2] - kw[0]).mean()


def heads(step_minutes=60, start=START, **areas):
    """The readings table of head meters, from [day, slot] for each area."""
    kw = [np.ravel(values) for values in areas.values()]
    return long_table(list(areas), step_minutes, start, kw=kw).rename({"meter": "area"})
