"""Which area each day's load curve looks like: finds swapped terminals, and files unknown ones."""

from taiqu.jobs.classify.step import CLASSIFY

STEPS = (CLASSIFY,)
