"""A small simulated county whose meters and archive a test can change from any day on."""

from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl

from taiqu.simulate import Scenario, area_id, simulate

NEVER = 10_000


@cache
def sound_fleet(areas, meters, days, seed):
    sizes = {"areas": areas, "meters": meters, "days": days, "step_minutes": 60, "months": 1}
    plain = {"curves": False, "voltages": False, "incidents": False, "gap_share": 0, "faults": ()}
    scenario = Scenario(seed=seed, customers=True, **sizes, **plain)
    return scenario.span.first, simulate(scenario).tables


class County:
    """Days count from 0. Night n has the readings up to the end of day n."""

    def __init__(self, areas, days, meters=12, seed=0):
        self.first, tables = sound_fleet(areas, meters, days, seed)
        self.areas, self.days = tables["areas"].drop("customers"), days
        self.lines = {row["meter"]: row for row in tables["meters"].iter_rows(named=True)}
        self.kwh = {  # [import or export, day], before the multiplier.
            meter: np.diff(rows["import_kwh", "export_kwh"].to_numpy().T)
            for (meter,), rows in tables["registers"].group_by("meter")
        }
        self.read = dict.fromkeys(self.kwh, (0, days))  # Its first and last midnights.
        self.edits = []

    def date(self, day):
        return self.first + timedelta(day)

    def head(self, area):
        return f"{area_id(area)}0000"

    def customer(self, area, rank=0):
        """The area's largest customer with no panels, or a later one."""
        own = [
            meter
            for meter, line in self.lines.items()
            if (line["area"], line["role"]) == (area_id(area), "customer")
            and not self.kwh[meter][1].any()
        ]
        return sorted(own, key=lambda meter: -self.primary(meter).sum())[rank]

    def primary(self, meter):
        return self.kwh[meter] * self.lines[meter]["multiplier"]

    def misread(self, meter, gain, since, until=NEVER):
        self.kwh[meter][:, since:until] *= gain

    def feed_from(self, meter, area, since):
        """From this day another area's transformer feeds the customer."""
        old = self.lines[meter]["area"] + "0000"
        for head, sign in ((old, -1), (self.head(area), 1)):
            moved = self.primary(meter)[0, since:] / self.lines[head]["multiplier"]
            self.kwh[head][0, since:] += sign * moved

    def replace(self, meter, day, true_kwh=None):
        """A new meter is put in during this day. Gives its id."""
        new = f"N{meter}"
        self.kwh[new] = self.kwh[meter].copy() if true_kwh is None else true_kwh
        self.read[meter], self.read[new] = (0, day), (day + 1, self.days)
        return new

    def list_as(self, meter, night, /, **columns):
        """From the export after this night, the meter's row has these values."""
        self.edits.append((night, meter, columns))

    def archive(self, night):
        lines = {meter: dict(line) for meter, line in self.lines.items()}
        for first, meter, columns in self.edits:
            if first <= night:
                lines[meter] |= columns
        rows = pl.DataFrame(list(lines.values()), infer_schema_length=None)
        return rows.drop_nulls("meter")

    def registers(self, night):
        """Up to the midnight that ends day `night`."""
        ids, midnight = list(self.kwh), np.arange(self.days + 1)
        total = 100 + np.pad(np.array(list(self.kwh.values())).cumsum(2), ((0, 0), (0, 0), (1, 0)))
        first, last = np.array([self.read[meter] for meter in ids]).T[..., None]
        rows, days = np.nonzero((first <= midnight) & (midnight <= np.minimum(last, night + 1)))
        times = (np.datetime64(self.first) + days).astype("datetime64[us]")
        values = dict(
            zip(("import_kwh", "export_kwh"), total[rows, :, days].round(4).T, strict=True)
        )
        return pl.DataFrame({"meter": np.array(ids)[rows], "time": times, **values})

    def inputs(self, night):
        return [self.registers(night), self.archive(night), self.areas]
