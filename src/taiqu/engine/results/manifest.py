"""`manifest.json`: what a results folder holds, and what each file was made from.

Several verbs may write into one folder. A file stays current until a later run reads other data,
or uses another value of a setting that the file was made with.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from taiqu.core.messages import InputError, Message
from taiqu.engine.cache import read_json

Manifest: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


def read_manifest(folder: Path) -> Manifest | None:
    """In today's format; None if the folder has no manifest that this product wrote."""
    try:
        manifest = read_json(folder / MANIFEST)
    except (OSError, ValueError):
        return None
    if not isinstance(manifest, dict) or manifest.get("product") != "taiqu":
        return None
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            Message("fleet.newer_format", folder=folder, version=manifest["product_version"])
        )
    return _from_version_1(manifest) if manifest["format_version"] == 1 else manifest


def _from_version_1(manifest: Manifest) -> Manifest:
    """Version 1 kept only the last run's settings and summary. Its tables need no change."""
    report = {key: manifest[key] for key in ("settings", "notes", "failures")}
    return manifest | {"format_version": 2, "jobs": {}, "report": report}


def current_files(manifest: Manifest) -> list[str]:
    return [name for name, entry in manifest["files"].items() if entry["data"] == manifest["data"]]


def outdated_files(earlier: Manifest, data: str, used: Mapping[str, Any]) -> set[str]:
    """The files that a run puts out of date.

    `data` stands for the run's inputs as they were read, and `used` has its tables' settings.
    A file that does not say what it was made with, such as a redrawn report, may rest on any.
    """
    return {
        name
        for name, entry in earlier["files"].items()
        if entry["data"] != data
        or (used and "made_with" not in entry)
        or any(used.get(key, was) != was for key, was in entry.get("made_with", {}).items())
    }
