"""What the nightly diagnosis needs of an audit, which may be some days older than its data."""

from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from taiqu.core.area import Area
from taiqu.core.arrays import Dates, Floats
from taiqu.core.settings.loss import LossSettings
from taiqu.core.tables import DATE, NUMBER, TEXT
from taiqu.jobs.loss.network.audit import audit
from taiqu.jobs.loss.network.line_loss import METER_KW
from taiqu.jobs.loss.network.unmetered import UnmeteredLoad
from taiqu.stats.bands import NORMAL_P90

JOINING_DAYS = 14  # The audit's last days, which give the later days their level of line loss.
FAULTY_METER = {"meter": TEXT, "since": DATE} | dict.fromkeys(("probability", "gain", "sd"), NUMBER)
UNMETERED = dict.fromkeys(("kwh_per_day", "kwh_per_day_p10", "kwh_per_day_p90"), NUMBER)
SCHEMA = {
    "area": TEXT,
    "last_day": DATE,
    "technical_kwh": pl.List(NUMBER),
    "faulty": pl.List(pl.Struct(FAULTY_METER)),
    "unmetered": pl.Struct(UNMETERED | {"probability": NUMBER, "near": pl.List(TEXT)}),
}


@dataclass(frozen=True)
class FaultyMeter:
    """A meter that is steadily out of tolerance."""

    meter: str
    since: date
    probability: float
    gain: float  # True over shown, less 1.
    sd: float  # Of the gain.


@dataclass(frozen=True, eq=False)
class AuditSummary:
    last_day: date
    technical_kwh: Floats  # [day], up to `last_day`.
    faulty: list[FaultyMeter]
    unmetered: UnmeteredLoad | None

    def row(self) -> dict[str, Any]:
        """For a table of `SCHEMA`."""
        return asdict(self) | {"technical_kwh": self.technical_kwh.tolist()}

    @staticmethod
    def from_row(row: dict[str, Any]) -> "AuditSummary":
        load = row["unmetered"]
        return AuditSummary(
            row["last_day"],
            np.array(row["technical_kwh"]),
            [FaultyMeter(**meter) for meter in row["faulty"]],
            load and UnmeteredLoad(**load | {"near": tuple(load["near"])}),
        )

    def without_replaced(self, area: Area) -> "AuditSummary":
        """Less the meters that have since been removed, exchanged or given another multiplier."""
        meters, later = area.meters, slice(-1 - (area.days.span.last - self.last_day).days, None)
        same = meters.listed[:, -1] & (meters.role == "customer")
        same &= np.ptp(meters.multiplier[:, later], axis=1) == 0
        if area.imported:
            same &= np.ptp(area.imported.segment[:, 1:][:, later], axis=1) == 0
        ids = set(meters.ids[same].tolist())
        return replace(self, faulty=[faulty for faulty in self.faulty if faulty.meter in ids])

    def technical_on(self, dates: Dates, customers: Floats, squares: Floats) -> Floats | None:
        """The technical loss on these days, in kWh; None if the audit has none of them.

        After the audit's last day it is what that day's `customers` draw in their meters, plus a
        line loss in proportion to `squares`, the day's squared load.
        """
        index = (dates - np.datetime64(self.last_day)).astype(int) + len(self.technical_kwh) - 1
        if not len(audited := np.flatnonzero(index < len(self.technical_kwh))):
            return None
        kwh, meters_kwh = self.technical_kwh[index[audited].clip(0)], 24 * METER_KW * customers
        last = audited[-JOINING_DAYS:]
        factor = (kwh[last] - meters_kwh[last]).sum() / (squares[last].sum() or 1)
        return np.append(kwh, (meters_kwh + factor * squares)[len(kwh) :])


def audit_summary(area: Area, settings: LossSettings) -> AuditSummary | None:
    if not (audited := audit(area)):
        return None
    errors = audited.errors
    probability = errors.gains.probability_beyond(settings.meter_tolerance)
    faulty = (probability >= settings.naming_confidence) & errors.steady
    high, gain, low = 1 / (1 + errors.quantiles[:, faulty]) - 1
    sd = (high - low) / (2 * NORMAL_P90)
    columns = (errors.meters[faulty], errors.since[faulty], probability[faulty], gain, sd)
    meters = [FaultyMeter(*row) for row in zip(*(c.tolist() for c in columns), strict=True)]
    return AuditSummary(area.days.span.last, audited.technical_kwh, meters, audited.unmetered)
