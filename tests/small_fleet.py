"""A few sound areas, each with a head meter behind a ratio and three homes, read hourly."""

from datetime import timedelta

import numpy as np
import polars as pl
from support import START, long_table


class SmallFleet:
    def __init__(self, areas=4, days=10, multiplier=40):
        homes = np.random.default_rng(0).uniform(0.3, 2, (areas, 3, days, 24))
        homes = (homes * np.random.default_rng(1).uniform(0.7, 1.3, (areas, 1, days, 1))).round(3)
        heads = 1.03 * homes.sum(axis=1, keepdims=True)
        self.kw = np.concatenate([heads, homes], axis=1).reshape(areas * 4, -1)  # Primary.
        self.ids = [f"a{area}{meter}" for area in range(areas) for meter in "hxyz"]
        self.ratios = np.tile([multiplier, 1, 1, 1], areas)[:, None]
        self.today = (START + timedelta(days - 1)).date()
        self.meters = pl.DataFrame(
            {
                "meter": self.ids,
                "area": [meter[:-1] for meter in self.ids],
                "role": ["head", "customer", "customer", "customer"] * areas,
                "multiplier": self.ratios[:, 0],
            }
        )
        self.readings = long_table(self.ids, 60, kw=self.kw)
        totals = np.pad((self.kw / self.ratios).cumsum(axis=1), ((0, 0), (1, 0))) + 1000
        self.registers = long_table(self.ids, 1440, import_kwh=totals[:, ::24].round(4))
        self.register_curves = long_table(self.ids, 60, import_kwh=totals.round(6))

    def utility_curves(self, side):
        """Under a header that does not say whether they carry the multiplier."""
        kw = self.kw / self.ratios if side == "secondary" else self.kw
        return long_table(self.ids, 60, kw=kw).rename({"kw": "有功功率(kW)"})
