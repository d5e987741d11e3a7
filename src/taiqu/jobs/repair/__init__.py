"""The repair job."""

from taiqu.core.step import Step

STEPS: tuple[Step, ...] = ()
