"""The page's tabs, for the whole fleet or for one office."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from taiqu.reporting.data.list_specs import LISTS
from taiqu.reporting.data.lists import AREA_COLUMNS, FleetLists
from taiqu.reporting.data.totals import Totals
from taiqu.reporting.figures import fleet, studies
from taiqu.reporting.figures.charts import Json
from taiqu.reporting.page import blocks
from taiqu.reporting.page.blocks import Blocks, fleet_list
from taiqu.reporting.page.month import month
from taiqu.reporting.page.today import today

DOUBTS = ("diagnosis.misread",)  # Notes of the run that belong on the first screen.
NAMED_FAILURES = 50
LONG_ROWS = 50
BILL_COLUMNS = (
    *("case", "area", "name", "meter", "cause", "first_day", "last_day", "billing_method"),
    *("unbilled_kwh", "unbilled_kwh_p10", "unbilled_kwh_p90", "remark"),
)
ONLY_ON_ORDERS = ("shortlist", "action", "customer")


def _without(columns: tuple[str, ...], *hidden: str) -> list[str]:
    return [name for name in columns if name not in hidden]


def _skipped(totals: Totals) -> Json | None:
    notes = (note for note in totals.stored.results.notes if note.code == "fleet.skipped")
    return blocks.lines(totals.words("skipped"), [note.text(totals.words.lang) for note in notes])


def _banners(totals: Totals) -> Blocks:
    """What puts the day's figures in doubt."""
    stored, words = totals.stored, totals.words
    texts = [note.text(words.lang) for note in stored.results.notes if note.code in DOUBTS]
    if totals.office or stored.office:  # Those notes count the whole fleet's areas.
        texts = [words("doubts")] * bool(texts)
    if failed := len(stored.failed(totals.office)):
        texts.append(words("some_failed", count=failed))
    if files := len(totals.lists["unusable_files"]):
        texts.append(words("files_set_aside", count=files))
    return [blocks.banner(text) for text in texts]


def _today(totals: Totals) -> Blocks:
    areas = totals.stored.directory["area"]
    if len(areas) == 1:  # There is no fleet to sum up.
        return [{"kind": "area", "area": areas[0]}, *_banners(totals), _skipped(totals)]
    return [*_banners(totals), *today(totals), _skipped(totals)]


def _areas(totals: Totals) -> Blocks:
    """The day of the loss figures is the same for all, so it goes in the title."""
    shown = _without(AREA_COLUMNS, "rank", "figures_for", "manager")
    title = totals.words("areas")
    if last := totals.last_date:
        title = totals.words("areas_on", when=last.strftime(fleet.STAMPS[totals.period]))
    return [fleet_list(totals, "areas", True, title=title, rows=LONG_ROWS, show=shown)]


def _worklist(totals: Totals) -> Blocks:
    shown = _without(LISTS["worklist"].columns, *ONLY_ON_ORDERS)
    return [fleet_list(totals, "worklist", True, rows=LONG_ROWS, show=shown, orders=True)]


def _cases(totals: Totals) -> Blocks:
    return [
        fleet_list(totals, "cases"),
        fleet_list(totals, "back_billing", statements=True, show=BILL_COLUMNS),
        None if totals.office else fleet_list(totals, "hit_rate", searched=False),
        fleet_list(totals, "findings"),
        fleet_list(totals, "archive_changes"),
    ]


def _warnings(totals: Totals) -> Blocks:
    note = totals.words("peak_note", factor=totals.stored.settings.forecast.power_factor)
    return [
        fleet_list(totals, "warnings", True, note=note),
        fleet_list(totals, "operating", note=totals.words("operating_note")),
    ]


def _network(totals: Totals) -> Blocks:
    return [
        fleet_list(totals, "meter_errors", True, note=totals.words("meter_errors_note")),
        fleet_list(totals, "technical_loss"),
        fleet_list(totals, "phase_balance"),
        fleet_list(totals, "phase_moves"),
    ]


def _forecasts(totals: Totals) -> Blocks:
    return [
        blocks.figure(fleet.total_forecast(totals)),
        *(fleet_list(totals, name) for name in ("peaks", "supply_offices", "supply", "outlook")),
    ]


def _data(totals: Totals) -> Blocks:
    stored, words = totals.stored, totals.words
    failed = list(stored.failed(totals.office).items())[:NAMED_FAILURES]
    causes = [words("failure", area=area, cause=cause) for area, cause in failed]
    return [
        blocks.lines(words("failures"), causes),
        *blocks.paired(fleet.read_success(totals), fleet.problem_kinds(totals)),
        fleet_list(totals, "unread", True, title=words("unread_on", day=stored.as_of)),
        fleet_list(totals, "problems"),
        fleet_list(totals, "vacancies"),
        fleet_list(totals, "revisions"),
        *how_read(totals),
    ]


def how_read(totals: Totals) -> Blocks:
    title = totals.words("notes")
    if office := totals.office or totals.stored.office:
        return [blocks.lines(title, _office_notes(totals, office))]
    return [fleet_list(totals, "inputs"), blocks.lines(title, totals.stored.run_notes)]


def _office_notes(totals: Totals, office: str) -> list[str]:
    """In place of the run's summary, whose totals are the whole fleet's."""
    words = totals.words
    notes = [words("office_areas", office=office, count=len(totals["areas"]))]
    if len(reads := totals.read_success) and (due := int(reads["due"].sum())):
        rate = int(reads["read"].sum()) / due
        notes.append(words("office_reads", rate=rate, due=due, days=len(reads)))
    return [*notes, words("office_summary")] if totals.office else notes


def _studies(totals: Totals) -> Blocks:
    words, shown = totals.words, []
    if totals.office and "backtest" in totals.stored:
        shown.append(blocks.lines(words("backtests"), [words("backtests_of_fleet")]))
    elif len(scores := totals["backtest"]):
        for (job,), rows in scores.group_by("job", maintain_order=True):
            several = rows["pattern"].n_unique() > 1
            shown += blocks.section(
                words("backtest_of", job=words.term("job", job)),
                *blocks.paired(*studies.backtests(rows, words)),
                blocks.figure(studies.backtest_cases(rows, words)) if several else None,
            )
        shown.append(fleet_list(totals, "backtest"))
    relations = studies.relations(totals["relations"], words)
    return [*shown, blocks.figure(relations), fleet_list(totals, "classified")]


@dataclass(frozen=True)
class Tab:
    """It is shown if its `main_list` was computed, or if one of its `tables` has rows."""

    blocks: Callable[[Totals], Blocks]
    main_list: str = ""
    tables: tuple[str, ...] = ()
    by_office: bool = False  # Whether more than its lists differs by office.


TABS: Mapping[str, Tab] = {
    "today": Tab(_today, "areas", by_office=True),
    "areas": Tab(_areas, "areas"),
    "worklist": Tab(_worklist, "worklist"),
    "cases": Tab(_cases, tables=("cases", "findings", "archive_changes"), by_office=True),
    "month": Tab(month, tables=("loss_monthly",), by_office=True),
    "warnings": Tab(_warnings, "warnings", ("operating",)),
    "network": Tab(_network, tables=("meter_errors", "technical_loss", "phase_moves")),
    "forecasts": Tab(_forecasts, tables=("forecast_peaks", "supply", "outlook"), by_office=True),
    "data": Tab(_data, "areas", by_office=True),
    "studies": Tab(_studies, tables=("backtest", "relations", "classified"), by_office=True),
}


def tab_names(lists: FleetLists) -> list[str]:
    return [
        name
        for name, tab in TABS.items()
        if (tab.main_list and lists.computed(tab.main_list))
        or any(table in lists.stored for table in tab.tables)
    ]


def tab_view(name: str, totals: Totals) -> Json:
    words, manifest = totals.words, totals.stored.manifest
    title = words("today" if name == "today" else f"tab_{name}")
    span = words("span", first=manifest["first_day"], last=manifest["last_day"])
    view = blocks.view(title, span, TABS[name].blocks(totals))
    return view | {"whole_fleet": TABS[name].by_office and totals.office is None}


def brief_view(totals: Totals) -> Json:
    """For an area whose view the file does not hold: its rows of the lists."""
    lists = [*_areas(totals), *_worklist(totals), fleet_list(totals, "warnings")]
    return blocks.view("", "", (block and block | {"searched": False} for block in lists))
