"""What failed, and why. A failure costs one area, or one step of the whole fleet."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from polars.exceptions import PolarsError

from taiqu.core.messages import InputError, Message

Failures: TypeAlias = dict[str, dict[str, str]]  # By area: its `step`, `cause` and `trace`.
WHOLE_FLEET = "*"  # Followed by a step's name, in place of an area.


def failure(step: str, error: BaseException) -> dict[str, str]:
    fault = Message("fleet.fault", error=repr(error))
    cause = error.message if isinstance(error, InputError) else fault
    trace = "".join(traceback.format_exception(error, chain=False))
    return {"step": step, "cause": cause.record(), "trace": trace}


def is_disk_error(error: BaseException) -> bool:
    """Polars reports a full disk as a fault of the format, with the system's words inside."""
    return isinstance(error, OSError) or (
        isinstance(error, PolarsError) and "(os error " in str(error)
    )


@contextmanager
def contained(step: str, failures: Failures) -> Iterator[None]:
    """Record a fault in work for the whole fleet, so that the other steps' results are kept."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_disk_error(error):
            raise
        failures[WHOLE_FLEET + step] = failure(step, error)
