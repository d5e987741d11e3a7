"""What a verb returns."""

from typing import TYPE_CHECKING

from taiqu.core.messages import Language
from taiqu.engine.results.opened import StoredResults

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Results(StoredResults):
    """The tables of a results folder by name, as `results["loss"]` or `results.loss`.

    A table that was stored in parts, for its size, comes as a polars LazyFrame, and any other as
    a DataFrame. `scan` always gives the first kind, and `read` the second. A table that a later
    run has put out of date is not among them.

    Attributes
    ----------
    folder : Path
        Where the files are.
    manifest : dict
        The last run's settings, inputs and summary, and what each file was made from.
    failed : dict
        The areas that failed, each with its cause.

    Examples
    --------
    >>> import polars as pl, taiqu
    >>> days = pl.DataFrame(
    ...     {"area": "A", "date": ["2026-03-01"], "supply_kwh": 200.0, "sales_kwh": 194.0}
    ... )
    >>> results = taiqu.loss(days)
    >>> results.loss["loss_rate"].to_list()
    [0.03]
    >>> "forecast" in results
    False
    """

    def plot(
        self,
        name: str | None = None,
        area: str | None = None,
        choice: str | None = None,
        lang: Language | None = None,
    ) -> "Figure":
        """One of the report's figures, as a Plotly figure.

        Parameters
        ----------
        name
            Such as `loss` or `forecast`; by default the first that these results allow.
        area
            The area to draw; by default the fleet.
        choice
            An entry of the figure's menu in the report, such as an office or a meter.
        lang
            `zh` or `en`; by default the report's.
        """
        from taiqu.reporting.notebook import plot

        return plot(self.as_reported(), name, area, choice, lang)
