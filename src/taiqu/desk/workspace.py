"""The folders that the desk works in. What was chosen is kept in `desk.json`, with the results."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from string import ascii_uppercase
from threading import RLock
from typing import Any

from taiqu.core.messages import InputError, Language, Message
from taiqu.desk.settings_file import SettingsFile
from taiqu.desk.uploads import is_table
from taiqu.engine.cache import read_json, write_json
from taiqu.engine.ingest.sources import HASHES, file_state, input_files
from taiqu.engine.results.folder import WORK, is_results_folder
from taiqu.engine.results.manifest import read_manifest
from taiqu.options import SETTINGS_FILE, language_for
from taiqu.pipeline import DEMO_EXPORTS

CHOICES = "desk.json"
DEMO = "demo"  # A results folder of its own, so that simulated cases never join real ones.
DROPPED = "dropped"
LISTED_FOLDERS = 2000


def default_out() -> Path:
    return Path.home() / "taiqu" / "results"


class Workspace:
    def __init__(self, out: Path, config: Path | None = None, lang: Language | None = None) -> None:
        self.root, self.given_lang, self.lock = out.resolve(), lang, RLock()
        self.own_settings = SettingsFile((config or self.root / SETTINGS_FILE).resolve())
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(Message("fleet.unwritable", file=out, cause=error.strerror)) from error
        self.choices: dict[str, Any] = {"inputs": [], "demo": False}
        with suppress(OSError, ValueError):
            self.choices |= read_json(self.root / CHOICES)

    @property
    def in_demo(self) -> bool:
        return self.choices["demo"]

    @property
    def out(self) -> Path:
        return self.root / DEMO if self.in_demo else self.root

    @property
    def inputs(self) -> list[Path]:
        return [self.out / DEMO_EXPORTS] if self.in_demo else self.own_inputs

    @property
    def own_inputs(self) -> list[Path]:
        return [Path(text) for text in self.choices["inputs"]]

    @property
    def settings(self) -> SettingsFile:
        return SettingsFile(self.out / SETTINGS_FILE) if self.in_demo else self.own_settings

    @property
    def lang(self) -> Language:
        config = self.own_settings.existing
        return language_for({"lang": self.given_lang, "config": config})

    def set_language(self, lang: Language) -> None:
        self.own_settings.change({("lang",): lang})
        self.given_lang = None

    def choose(self, inputs: Sequence[Path]) -> None:
        paths = [path.resolve() for path in inputs]
        for path in paths:
            if not os.path.exists(path):  # noqa: PTH110  Path.exists raises on a forbidden path.
                raise InputError(Message("fleet.no_such_input", file=path))
            if path == self.root or (path.is_dir() and is_results_folder(path)):
                raise InputError(Message("desk.results_as_input", folder=path))
        self._keep(inputs=[str(path) for path in paths], demo=False)

    def set_demo(self, on: bool) -> None:
        self._keep(demo=on)

    def drop_folder(self) -> Path:
        """Where dropped files go: the chosen folder, or else one beside the results."""
        with self.lock:
            inputs = self.own_inputs
            if not (folder := next((path for path in inputs if path.is_dir()), None)):
                (folder := self.root / DROPPED).mkdir(exist_ok=True)
                inputs = list(dict.fromkeys([*inputs, folder]))
            self.choose(inputs)
            return folder

    def _keep(self, **choices: Any) -> None:
        with self.lock:
            write_json(self.root / CHOICES, self.choices | choices)
            self.choices |= choices

    def changes(self) -> dict[str, Any]:
        """How many input files there are, and what the stored results do not reflect."""
        manifest = read_manifest(self.out) or {}
        read = {source["name"]: source["sha256"] for source in manifest.get("inputs", ())}
        names, contents = set(read), {*read.values(), *manifest.get("passed_over", {}).values()}
        hashes = {}
        with suppress(OSError, ValueError):
            hashes = read_json(self.out / WORK / HASHES)
        files = {path: name for path, name in input_files(self.inputs).items() if path.is_file()}
        unread = {n for path, n in files.items() if hashes.get(file_state(path)) not in contents}
        return {
            "count": len(files),
            "new": sorted(unread - names),
            "changed": sorted(unread & names),
            "gone": sorted(names - set(files.values())),
            "thresholds_changed": bool(read) and self.settings.differs_from(manifest["settings"]),
        }


def folder_listing(path: Path) -> dict[str, Any]:
    """For the folder chooser: the subfolders, and only the number of the files."""
    path = path.resolve()
    try:
        with os.scandir(path) as scan:
            entries = [entry for entry in scan if not entry.name.startswith((".", "$", "~$"))]
    except OSError as error:
        raise InputError(Message("desk.no_folder", folder=path)) from error
    folders = sorted((entry for entry in entries if entry.is_dir()), key=lambda e: e.name.lower())
    own = (str(Path.home() / name) for name in ("Desktop", "Downloads", ""))
    drives = [f"{letter}:\\" for letter in ascii_uppercase] if os.name == "nt" else ["/"]
    return {
        "path": str(path),
        "parent": None if path.parent == path else str(path.parent),
        "places": list(filter(os.path.isdir, (*own, *drives))),
        "folders": [[entry.name, entry.path] for entry in folders[:LISTED_FOLDERS]],
        "tables": sum(is_table(entry.name) for entry in entries),
    }
