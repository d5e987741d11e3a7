"""Small inputs, and the arrays that steps get from them."""

import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from taiqu.engine.execution.loading import load_batch
from taiqu.engine.execution.workers import Workers
from taiqu.engine.ingest.fleet import ingest
from taiqu.engine.ingest.sources import find_sources
from taiqu.options import settings_for

START = datetime(2025, 1, 6)  # A Monday.


def long_table(meters, step_minutes=15, start=START, **columns):
    """A row per meter and time, from [meter, time] arrays. NaN becomes an empty value."""
    arrays = {name: np.atleast_2d(np.asarray(values, float)) for name, values in columns.items()}
    length = next(iter(arrays.values())).shape[1]
    times = np.datetime64(start, "us") + np.arange(length) * np.timedelta64(
        timedelta(minutes=step_minutes)
    )
    keys = {"meter": np.repeat(meters, length), "time": np.tile(times, len(meters))}
    return pl.DataFrame(keys | {name: a.ravel() for name, a in arrays.items()}).fill_nan(None)


def batch_of(*inputs, **options):
    """The inputs' whole span as one batch of cleaned areas, and the run's context."""
    settings = settings_for("run", {"workers": 1} | options)
    with tempfile.TemporaryDirectory() as work, Workers(settings) as workers:
        fleet = ingest(find_sources(inputs, Path(work)), settings, Path(work), workers)
        span = fleet.context.span
        batch, failures = load_batch(fleet.store, fleet.context, span)
    assert not failures, failures
    return batch, fleet.context


def assert_same_results(left, right, but_for_estimates=False):
    """Settled estimates depend on the nights on which they were made."""
    names = set(left) - {"revisions", "archive_changes"}
    assert names == set(right) - {"revisions", "archive_changes"}
    assert not left.failed
    for name in names:
        tables = [results.read(name) for results in (left, right)]
        if name == "repaired" and but_for_estimates:
            measured = pl.when(pl.col("kw_source") == "measured").then("kw")
            tables = [t.select("meter", "time", "kw_source", "kw_raw", measured) for t in tables]
        assert_frame_equal(*tables, check_exact=True)
