"""What goes with each area's load and voltage: grey relational grade, Pearson, entropy weight."""

from taiqu.jobs.relate.step import RELATE

STEPS = (RELATE,)
