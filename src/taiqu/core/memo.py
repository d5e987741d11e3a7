"""Results that several steps need of the same area."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from taiqu.core.area import Area

Result = TypeVar("Result")


def once_per_area(compute: Callable[[Area], Result]) -> Callable[[Area], Result]:
    """Keep a function's result for as long as its area lives. Callers must not write to it."""
    known: WeakKeyDictionary[Area, Result] = WeakKeyDictionary()

    @wraps(compute)
    def remembered(area: Area) -> Result:
        if area not in known:
            known[area] = compute(area)
        return known[area]

    return remembered
