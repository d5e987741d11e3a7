"""Cases: each finding followed from night to night, with the field's answers."""

from taiqu.jobs.loss.cases.step import CASES

__all__ = ["CASES"]
