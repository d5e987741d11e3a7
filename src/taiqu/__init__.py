"""Repair, forecasts and line loss for low-voltage transformer areas."""

import taiqu.desk  # noqa: F401  Now, or its first import would replace the verb of that name.
from taiqu._version import __version__
from taiqu.api import (
    backtest,
    check,
    classify,
    demo,
    desk,
    forecast,
    loss,
    open_results,
    outlook,
    relate,
    repair,
    report,
    run,
    supply,
)
from taiqu.core.messages import InputError
from taiqu.core.questions import QuestionError

__all__ = [
    "InputError",
    "QuestionError",
    "__version__",
    "backtest",
    "check",
    "classify",
    "demo",
    "desk",
    "forecast",
    "loss",
    "open_results",
    "outlook",
    "relate",
    "repair",
    "report",
    "run",
    "supply",
]
