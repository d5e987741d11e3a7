from datetime import date

import numpy as np
import polars as pl
import pytest

from taiqu.core.calendar import Calendar, Span


class Town:
    """Daily supply from a known rule, from 2021 to the end of 2025."""

    def __init__(self):
        days = Calendar("CN").days(Span(date(2021, 1, 1), date(2025, 12, 31)))
        rng, count = np.random.default_rng(0), len(days)
        spells_c = np.convolve(rng.normal(0, 0.7, count), np.ones(20), "same")
        temp_c = 16 - 11 * np.cos(2 * np.pi * (np.arange(count) - 15) / 365.25) + spells_c
        festival = 1 - 0.4 * np.exp(-((days.from_festival_days / 7) ** 2))
        self.kwh = (1000 + 40 * (temp_c - 21).clip(0)) * (1 + 0.1 * days.working) * festival
        self.dates = days.dates
        self.weather = pl.DataFrame({"time": days.dates.astype("M8[us]"), "temp_c": temp_c})

    def days(self, first, last, area="a", scale=1.0):
        noise = np.random.default_rng(list(area.encode())).normal(1, 0.01, len(self.kwh))
        table = pl.DataFrame(
            {"area": area, "date": self.dates, "supply_kwh": self.kwh * noise * scale}
        )
        return table.filter(pl.col("date").is_between(*map(date.fromisoformat, (first, last))))

    def months(self, first, last, **more):
        months = self.days(first, last, **more).group_by(
            "area", month=pl.col("date").dt.month_start()
        )
        return months.agg(pl.sum("supply_kwh")).sort("month")


@pytest.fixture(scope="session")
def town():
    return Town()


@pytest.fixture
def verb(tmp_path_factory):
    import taiqu

    def call(name, *inputs, **options):
        options = {"workers": 1, "country": "CN"} | options
        results = getattr(taiqu, name)(*inputs, out=tmp_path_factory.mktemp("out"), **options)
        assert not results.failed, results.manifest["failures"]
        return results

    return call
