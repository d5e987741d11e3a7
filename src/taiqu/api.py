"""The verbs. Each takes files, folders, and polars or pandas frames, and gives `Results`."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from taiqu.core.extras import import_needed
from taiqu.core.messages import Language, Message
from taiqu.core.options import Options, Place
from taiqu.keywords import with_options

if TYPE_CHECKING:
    import polars as pl
    from pandas import DataFrame

    from taiqu.results import Results

Source: TypeAlias = "Place | pl.DataFrame | pl.LazyFrame | DataFrame"
Input: TypeAlias = "Source | Sequence[Source]"


@with_options
def run(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Do every job from `check` to `outlook` that the inputs allow, and write the reports.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        The tables of all those jobs. `report.html` and `report.xlsx` are in its `folder`.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> results = taiqu.run(monthly_totals(Scenario(areas=2)), lang="en")
    >>> "supply" in results, "repaired" in results
    (True, False)
    >>> (results.folder / "report.html").exists()
    True
    """
    return _execute("run", inputs, out, options)


@with_options
def demo(
    *, out: Place | None = None, areas: int | None = None, **options: Unpack[Options]
) -> "Results":
    """Write a simulated fleet as utility exports, then `run` on them.

    Parameters
    ----------
    areas
        How many areas to simulate.
    {options}

    Returns
    -------
    Results
        Those of `run`. The exports are in the subfolder `exports`.

    Examples
    --------
    >>> import taiqu
    >>> taiqu.demo(areas=2, method={"repair": "linear"}).areas["area"].to_list()
    ['0031000001', '0031000002']
    """
    from taiqu.options import settings_for
    from taiqu.pipeline.demo import run_demo

    return run_demo(_folder(out), settings_for("run", options), areas)


@with_options
def check(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Read and validate the inputs, and list their problems. Changes no value.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `readings` (kW, kvar, V and A on the primary side), `problems` and `read_success`.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> times = [f"2026-03-01 {hour:02}:00" for hour in range(24) if hour != 7]
    >>> readings = pl.DataFrame({"area": "A", "time": times, "kw": range(20, 43)})
    >>> taiqu.check(readings).read_success["due", "read"].rows()
    [(24, 23)]
    """
    return _execute("check", inputs, out, options)


@with_options
def repair(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Fill gaps in power, current and voltage.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `repaired`: each channel (kW, kvar, V, A) with its source, and the P10 and P90 of estimates.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> times = [f"2026-03-01 {hour:02}:00" for hour in range(24)]
    >>> readings = pl.DataFrame({"area": "A", "time": times, "kw": range(24)}).remove(kw=7)
    >>> repaired = taiqu.repair(readings, method="linear").repaired
    >>> repaired.filter(kw_source="estimated")["kw"].to_list()
    [7.0]
    """
    return _execute("repair", inputs, out, options)


@with_options
def forecast(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Forecast each area's load for the `days` whole days after `as_of`.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `forecast` (kW, with its P10 and P90), and `forecast_peaks`.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, head_load
    >>> load = head_load(Scenario(areas=1, days=21))
    >>> len(taiqu.forecast(load, days=2, method="last-week").forecast)  # Quarter hours.
    192
    """
    return _execute("forecast", inputs, out, options)


@with_options
def supply(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Forecast each area's monthly supply, and split past months into days.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `supply` (kWh a month, with its P10 and P90), and `supply_daily`.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> totals = monthly_totals(Scenario(areas=1))  # Up to March 2026.
    >>> [str(month) for month in taiqu.supply(totals, months=2).supply["month"]]
    ['2026-04-01', '2026-05-01']
    """
    return _execute("supply", inputs, out, options)


@with_options
def loss(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Compute each area's line loss, and list what to inspect.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `loss` (kWh a day, and the rate as a fraction), `worklist`, `findings`, `cases` and more.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> days = pl.DataFrame(
    ...     {"area": "A", "date": ["2026-03-01"], "supply_kwh": 200.0, "sales_kwh": 184.0}
    ... )
    >>> taiqu.loss(days, loss={"high_above": 0.07}).loss["loss_rate", "loss_class"].rows()
    [(0.08, 'high')]
    """
    return _execute("loss", inputs, out, options)


@with_options
def outlook(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Predict each area's monthly loss rate and class.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `outlook`: the rate as a fraction, with its P10 and P90, and each class's probability.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> totals = monthly_totals(Scenario(areas=1, faults=()))
    >>> taiqu.outlook(totals, method="last-month").outlook["loss_class"].to_list()
    ['normal']
    """
    return _execute("outlook", inputs, out, options)


@with_options
def backtest(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Score the methods of one `job` on your own data.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `backtest`: a row per method, pattern and metric. Other jobs' rows in `out` are kept.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> totals = monthly_totals(Scenario(areas=1))
    >>> scores = taiqu.backtest(totals, job="supply", method="last-year").backtest
    >>> "last-year" in scores["method"]
    True
    """
    return _execute("backtest", inputs, out, options)


@with_options
def relate(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Rank what drives load and voltage.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `relations`: each driver's grey relational grade, Pearson's r and entropy weight.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, head_load, weather
    >>> scenario = Scenario(areas=1, days=21, months=1)
    >>> "temp_c" in taiqu.relate(head_load(scenario), weather(scenario)).relations["driver"]
    True
    """
    return _execute("relate", inputs, out, options)


@with_options
def classify(*inputs: Input, out: Place | None = None, **options: Unpack[Options]) -> "Results":
    """Say which area each day's load curve looks like.

    Parameters
    ----------
    {options}

    Returns
    -------
    Results
        `classified`: the likeliest area for each area and day, with its probability.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, head_load
    >>> classified = taiqu.classify(head_load(Scenario(areas=2, days=21))).classified
    >>> sorted(classified["predicted_area"].drop_nulls().unique())
    ['0031000001', '0031000002']
    """
    return _execute("classify", inputs, out, options)


def report(
    folder: Place,
    area: str | Sequence[str] = (),
    office: str | Sequence[str] = (),
    **options: Unpack[Options],
) -> "Results":
    """Draw the reports again from stored results.

    Parameters
    ----------
    folder
        A results folder.
    area
        Draw a page for each of these areas instead.
    office
        Draw a page and a workbook for each of these offices instead, with its data alone.
    options
        Settings to draw with, such as `lang`, in place of those that the results were made with.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> folder = taiqu.loss(monthly_totals(Scenario(areas=2))).folder
    >>> (taiqu.report(folder, lang="zh").folder / "report.xlsx").exists()
    True
    """
    from taiqu import pipeline

    given = {name: value for name, value in options.items() if value is not None}
    areas, offices = ([names] if isinstance(names, str) else names for names in (area, office))
    return pipeline.redraw(Path(folder), areas, offices, given)


def open_results(folder: Place) -> "Results":
    """The results that an earlier run stored, by this or any earlier release.

    Parameters
    ----------
    folder
        A results folder.

    Examples
    --------
    >>> import taiqu
    >>> from taiqu.simulate import Scenario, monthly_totals
    >>> results = taiqu.loss(monthly_totals(Scenario(areas=2)))
    >>> taiqu.open_results(results.folder) == results
    True
    """
    from taiqu.engine.results import folder as folders
    from taiqu.results import Results

    return Results(Path(folder), folders.open_results(Path(folder)).manifest)


def desk(
    *inputs: Place,
    out: Place | None = None,
    config: Place | None = None,
    port: int = 0,
    no_browser: bool = False,
    lang: Language | None = None,
) -> None:
    """Open taiqu in the browser, on this computer only. Returns when the desk is closed.

    Parameters
    ----------
    inputs
        Files and folders of exports. They can be chosen in the browser too.
    out
        The results folder; by default `taiqu/results` in the user's home folder.
    config
        The settings file, which keeps the answers to questions; by default in `out`.
    port
        By default any free one.
    no_browser
        Only print the link.
    lang
        `zh` or `en`; by default the system's.
    """
    from taiqu.desk.server import serve

    folder, settings_file = (None if given is None else Path(given) for given in (out, config))
    serve([Path(given) for given in inputs], folder, settings_file, port, not no_browser, lang)


def _execute(verb: str, inputs: Sequence[Any], out: Place | None, options: Options) -> "Results":
    pipeline = import_needed("taiqu.pipeline")
    from taiqu.options import kept_settings_file, settings_for

    flat = [
        one for given in inputs for one in (given if isinstance(given, list | tuple) else [given])
    ]
    kept = kept_settings_file(out, options)
    settings = settings_for(verb, {**options, "config": kept} if kept else options)
    notes = [Message("fleet.kept_settings", file=kept)] if kept else []
    return pipeline.execute(verb, flat, _folder(out), settings, notes)


def _folder(out: Place | None) -> Path:
    if out is None:
        out = tempfile.mkdtemp(prefix="taiqu-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    return Path(out)
