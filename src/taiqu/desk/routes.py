"""What the page can ask for. No route takes the path of a file to serve."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import FiniteFloat, Json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from taiqu import casework
from taiqu.core.messages import InputError, Language, Message
from taiqu.desk import uploads
from taiqu.desk.current import CurrentReport, Value
from taiqu.desk.exchange import (
    as_download,
    as_json,
    declared_bytes,
    endpoint_of,
    with_worded_errors,
)
from taiqu.desk.runs import Runs
from taiqu.desk.settings_file import THRESHOLDS
from taiqu.desk.shown_table import ShownColumn, write_shown
from taiqu.desk.workspace import Workspace, folder_listing
from taiqu.reporting import Report, served_html
from taiqu.reporting.words import Wording

SCRIPTS = ("desk.js", "start.js", "run.js", "settings.js", "cases.js")
WORKBOOK = "report.xlsx"


class Desk:
    def __init__(self, workspace: Workspace, stop: Callable[[], None]) -> None:
        self.workspace, self.stop = workspace, stop
        self._current = CurrentReport(workspace.out, workspace.lang)

    def application(self) -> Starlette:
        reading = (self.part, self.state, self.files, self.folders, self.settings, self.case)
        downloads = (self.list_xlsx, self.office_zip, self.workbook)
        writing = (
            *(self.choose, self.demo, self.run, self.cancel, self.answer_questions, self.quit),
            *(self.set_thresholds, self.forget, self.set_language, self.assign, self.answer_case),
        )
        endpoints = [
            ("GET", "", endpoint_of(self.page)),
            ("PUT", "upload", self.upload),
            *(("GET", each.__name__, endpoint_of(each)) for each in (*reading, *downloads)),
            *(("POST", each.__name__, endpoint_of(each)) for each in (*writing, self.shown_xlsx)),
        ]
        return Starlette(
            routes=[
                Route(f"/{name}", with_worded_errors(each, lambda: self.lang), methods=[method])
                for method, name, each in endpoints
            ]
        )

    @property
    def lang(self) -> Language:
        return self.workspace.lang

    @property
    def runs(self) -> Runs:
        return Runs(self.workspace.out)

    @property
    def current(self) -> CurrentReport:
        wanted = (self.workspace.out, self.lang)
        if (self._current.out, self._current.lang) != wanted:
            self._current = CurrentReport(*wanted)
        return self._current

    # The report

    def page(self, key: str = "") -> Response:
        """The guard has checked the key."""
        assets = files("taiqu") / "desk" / "assets"
        script = "\n".join((assets / name).read_text("utf-8") for name in SCRIPTS)
        style = (assets / "desk.css").read_text("utf-8")
        return HTMLResponse(served_html(self.lang, script, style))

    def part(self, name: str) -> Any:
        """None if there is no such part."""
        with suppress(KeyError):
            return self.current.read(lambda report: report.part(name))
        return None

    def warm_up(self) -> None:
        """Read what the first screen needs while the browser starts."""
        with suppress(InputError):  # The page meets the same error, and shows it.
            self.part("view/today")

    def list_xlsx(self, name: str, filters: Json[dict[str, str]], title: str) -> Response:
        with TemporaryDirectory() as scratch:
            path = Path(scratch, "list.xlsx")
            self._read(lambda report: report.write_list(name, filters, path))
            return as_download(path, f"{title}.xlsx")

    def shown_xlsx(self, columns: list[ShownColumn], title: str) -> Response:
        with TemporaryDirectory() as scratch:
            write_shown(columns, Wording(self.lang)("sheet_list"), path := Path(scratch, "a.xlsx"))
            return as_download(path, f"{title}.xlsx")

    def office_zip(self, office: str) -> Response:
        with TemporaryDirectory() as scratch:
            paths = self._read(lambda report: report.write_office(office, Path(scratch)))
            with ZipFile(packed := Path(scratch, "office.zip"), "w", ZIP_DEFLATED) as archive:
                for path in paths:
                    archive.write(path, path.name)
            return as_download(packed, f"{office}.zip")

    def workbook(self) -> Response:
        return self._read(lambda _: as_download(self.workspace.out / WORKBOOK, WORKBOOK))

    def _read(self, take: Callable[[Report], Value]) -> Value:
        try:
            return self.current.read(take)
        except KeyError as error:
            raise HTTPException(404) from error

    # Files and runs

    def state(self) -> dict[str, Any]:
        workspace, lang = self.workspace, self.lang
        run = self.runs.status(lang)  # First: when it says done, the version is the new one.
        return {
            "run": run,
            "version": [str(workspace.out), *self.current.versions()],
            "lang": lang,
            "demo": workspace.in_demo,
            "inputs": workspace.inputs,
            "out": workspace.out,
        }

    def files(self) -> dict[str, Any]:
        return self.workspace.changes()

    def folders(self, path: str = "") -> dict[str, Any]:
        return folder_listing(_typed_path(path) if path else Path.home())

    def choose(self, path: str) -> None:
        self._require_idle()
        self.workspace.choose([_typed_path(path)])
        self.runs.forget()

    async def upload(self, request: Request) -> Response:
        self._require_idle()
        name, replace = request.query_params.get("name", ""), "replace" in request.query_params
        uploads.check_file(name, size_bytes := declared_bytes(request))
        uploads.check_room(folder := self.workspace.drop_folder(), name, size_bytes)
        await uploads.receive(request.stream(), folder / name, replace)
        return as_json(None)

    def demo(self, on: bool) -> None:
        if self.workspace.in_demo:
            self.runs.cancel()
        self._require_idle()
        self.workspace.set_demo(on)
        if on and self.runs.status(self.lang)["state"] != "done":
            self.run()

    def run(self) -> None:
        workspace = self.workspace
        options = {"config": workspace.settings.existing, "lang": self.lang}
        if workspace.in_demo:
            self.runs.start("demo", [], options)
        elif workspace.inputs:
            self.runs.start("run", workspace.inputs, options)
        else:
            raise InputError(Message("desk.no_inputs"))

    def cancel(self) -> None:
        self.runs.cancel()

    def answer_questions(self, run: float, chosen: list[int | None]) -> None:
        """`chosen` has the number of a choice for each question that run `run` asked."""
        status = self.runs.status(self.lang)
        if status["state"] != "asking" or status["id"] != run:
            raise InputError(Message("desk.already_answered"))
        try:
            pairs = zip(status["questions"], chosen, strict=True)
            picked = [
                (q["file"], q["choices"][number]) for q, number in pairs if number is not None
            ]
        except (IndexError, ValueError) as error:
            raise HTTPException(400) from error
        self.workspace.settings.answer(
            [(c["settings"], f"{file}: {c['label']}" if file else c["label"]) for file, c in picked]
        )
        self.run()

    def quit(self) -> None:
        self.runs.cancel()
        self.stop()

    def _require_idle(self) -> None:
        if self.runs.status(self.lang)["state"] == "running":
            raise InputError(Message("desk.already_running"))

    # Settings

    def settings(self) -> dict[str, Any]:
        file = self.workspace.settings
        thresholds = file.thresholds(self.lang)
        return {"file": file.path, "thresholds": thresholds, "others": file.others()}

    def set_thresholds(self, shown: dict[str, FiniteFloat | None]) -> None:
        if shown.keys() - THRESHOLDS:
            raise HTTPException(400)
        self.workspace.settings.set_thresholds(shown)

    def forget(self, key: list[str]) -> None:
        if not key:
            raise HTTPException(400)
        self.workspace.settings.change({tuple(key): None})

    def set_language(self, lang: Literal["zh", "en"]) -> None:
        self.workspace.set_language(lang)

    # Cases

    def case(self, case: str) -> dict[str, Any]:
        out = self.workspace.out
        cases = casework.read_cases(out)
        if not (rows := cases.filter(case=case).to_dicts() if len(cases) else []):
            raise HTTPException(404)
        people = {*cases["assigned_to"].unique(), *cases["by"].unique()} - {None}
        cause = Wording(self.lang).term("cause", rows[0]["cause"])
        return {
            "case": rows[0] | {"cause": cause},
            "answers": casework.read_answers(out, case).to_dicts(),
            "people": sorted(people),
        }

    def assign(self, case: str, person: str) -> None:
        casework.assign_case(self.workspace.out, case, person)
        self.current.saves += 1

    def answer_case(
        self, case: str, outcome: str, fixed_on: date | None, by: str | None, note: str | None
    ) -> None:
        casework.save_answer(self.workspace.out, case, outcome, fixed_on, by, note)
        self.current.saves += 1


def _typed_path(text: str) -> Path:
    """Windows' "Copy as path" puts quotes around it."""
    path = Path(text.strip().strip('"'))
    if not path.is_absolute() or "\0" in text:
        raise InputError(Message("desk.no_folder", folder=text))
    return path
