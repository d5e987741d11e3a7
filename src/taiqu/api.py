"""The verbs. Each takes files, folders, and polars or pandas frames, and gives `Results`.

Options are those of the command, with `_` for `-`, and any table of the settings file as a dict.
Without `out`, results live in a temporary folder for as long as the program runs.
"""

import atexit
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from taiqu.engine.results.opened import Results

Place: TypeAlias = str | PathLike[str]


def run(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Every job from `check` to `outlook` that the inputs allow, and the reports."""
    return _execute("run", inputs, out, options)


def demo(*, out: Place | None = None, areas: int | None = None, **options: Any) -> "Results":
    """Write a simulated fleet as utility exports, then `run` on them."""
    from taiqu import pipeline
    from taiqu.options import settings_for

    return pipeline.demo(_folder(out), settings_for("run", options), areas)


def check(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Read and validate the inputs, and list their problems. Changes no value."""
    return _execute("check", inputs, out, options)


def repair(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Fill gaps in power, current and voltage."""
    return _execute("repair", inputs, out, options)


def forecast(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Forecast each area's load for the next whole days."""
    return _execute("forecast", inputs, out, options)


def supply(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Forecast each area's supply for the next months, and split past months into days."""
    return _execute("supply", inputs, out, options)


def loss(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Compute each area's line loss, and list what to inspect."""
    return _execute("loss", inputs, out, options)


def outlook(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Predict each area's loss rate and class for next month."""
    return _execute("outlook", inputs, out, options)


def backtest(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Score the methods of one job on your own data."""
    return _execute("backtest", inputs, out, options)


def relate(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Rank what drives load and voltage."""
    return _execute("relate", inputs, out, options)


def classify(*inputs: Any, out: Place | None = None, **options: Any) -> "Results":
    """Say which area each day's load curve looks like."""
    return _execute("classify", inputs, out, options)


def report(folder: Place, area: str | Sequence[str] = (), **options: Any) -> "Results":
    """Draw the reports again from stored results, or a page for any one area."""
    from taiqu import pipeline

    given = {name: value for name, value in options.items() if value is not None}
    return pipeline.redraw(Path(folder), [area] if isinstance(area, str) else area, given)


def open_results(folder: Place) -> "Results":
    """The results that an earlier run stored."""
    from taiqu.engine.results import folder as folders

    return folders.open_results(Path(folder))


def _execute(
    verb: str, inputs: Sequence[Any], out: Place | None, options: Mapping[str, Any]
) -> "Results":
    from taiqu import pipeline
    from taiqu.options import settings_for

    flat = [
        one for given in inputs for one in (given if isinstance(given, list | tuple) else [given])
    ]
    return pipeline.execute(verb, flat, _folder(out), settings_for(verb, options))


def _folder(out: Place | None) -> Path:
    if out is None:
        out = tempfile.mkdtemp(prefix="taiqu-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    return Path(out)
