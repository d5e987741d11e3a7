"""Why an area's loss is off: which fault, on which meter, from when and until when."""

from taiqu.jobs.loss.diagnosis.area import diagnose
from taiqu.jobs.loss.diagnosis.finding import Finding
from taiqu.jobs.loss.diagnosis.inference.daily import DailyBalance
from taiqu.jobs.loss.diagnosis.step import DIAGNOSIS
from taiqu.jobs.loss.diagnosis.worklist import WORKLIST

__all__ = ["DIAGNOSIS", "STEPS", "WORKLIST", "DailyBalance", "Finding", "diagnose"]

STEPS = (WORKLIST, DIAGNOSIS)
