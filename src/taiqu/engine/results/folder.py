"""The results folder: one writer at a time, and new results that appear all together.

Results are staged under `.taiqu/staged`. Writing their manifest there commits them: whoever next
holds the lock finishes moving them into place. Only files that a manifest lists are replaced.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from taiqu.core.messages import InputError, Message
from taiqu.engine.cache import digest, file_sha256, remove, rename, retry_while_locked, write_json
from taiqu.engine.failures import is_disk_error
from taiqu.engine.results.manifest import MANIFEST, read_manifest
from taiqu.engine.results.opened import StoredResults

WORK = ".taiqu"
MODELS = "models"


def is_results_folder(folder: Path) -> bool:
    return (folder / WORK).is_dir() or read_manifest(folder) is not None


@dataclass(frozen=True)
class Folder:
    path: Path
    inputs: Collection[Path]

    @property
    def work(self) -> Path:
        return self.path / WORK

    @property
    def staged(self) -> Path:
        return self.work / "staged"

    @property
    def drafts(self) -> Path:
        return self.work / "drafts"

    @property
    def replaced(self) -> Path:
        return self.work / "replaced"

    @property
    def owned(self) -> dict[str, Any]:
        return (read_manifest(self.path) or {}).get("files", {})

    def claim(self, names: Iterable[str]) -> None:
        """Refuse if writing these would replace an input, or a file that is not the product's."""
        owned = self.owned
        for name in names:
            target = self.path / name
            if any(given.is_relative_to(target) for given in self.inputs):
                raise InputError(Message("fleet.would_replace_input", file=target))
            ours = read_manifest(self.path) is not None if name == MANIFEST else name in owned
            if target.exists() and not ours:
                raise InputError(Message("fleet.not_ours", file=target))

    def models(self) -> Path:
        """Models are stored as soon as they are fitted, so that a killed run keeps them."""
        models = self.path / MODELS
        if models.exists() and not (models / WORK).exists():
            raise InputError(Message("fleet.not_ours", file=models))
        models.mkdir(exist_ok=True)
        (models / WORK).touch()
        return models

    @contextmanager
    def all_or_none(self) -> Iterator[Path]:
        """A folder whose files are staged only if the block ends well."""
        remove(self.drafts)
        self.drafts.mkdir()
        yield self.drafts
        for path in list(self.drafts.iterdir()):
            rename(path, self.staged / path.name)

    def entries(self, manifest: dict[str, Any]) -> dict[str, Any]:
        """The list of files, as it will be with those staged by this manifest's run in place."""
        kept = {name: entry for name, entry in self.owned.items() if (self.path / name).exists()}
        run = {key: manifest[key] for key in ("data", "verb", "written")}
        staged = sorted(self.staged.iterdir())
        return kept | {path.name: run | {"sha256": _signature(path)} for path in staged}

    def set_aside(self) -> list[Message]:
        """Rename the results that were edited by hand and are about to be replaced."""
        names, owned, notes = [path.name for path in self.staged.iterdir()], self.owned, []
        self.claim([*names, MANIFEST])
        outgoing = [path for name in names if (path := self.path / name).exists()]
        for path in (path for path in outgoing if path.is_file() or path.suffix != ".parquet"):
            for file in [path] if path.is_file() else (path / name for name, _ in _sizes(path)):
                retry_while_locked(partial(_require_closed, file))
        for path in outgoing:
            if _signature(path) != owned[path.name]["sha256"]:
                spares = (path.with_stem(f"{path.stem}-edited-{n}") for n in count(1))
                spare = next(spare for spare in spares if not spare.exists())
                rename(path, spare)
                notes.append(Message("fleet.kept_edited", file=path.name, kept=spare.name))
        return notes

    def commit(self, manifest: dict[str, Any]) -> None:
        write_json(self.staged / MANIFEST, manifest)
        self.settle()

    def settle(self) -> None:
        """Move committed results into place, the manifest last, and drop uncommitted ones."""
        if (self.staged / MANIFEST).exists():
            names = sorted(path.name for path in self.staged.iterdir() if path.name != MANIFEST)
            self._move_out(names)
            for name in (*names, MANIFEST):
                rename(self.staged / name, self.path / name)
        for leftover in (self.staged, self.drafts, self.replaced):
            remove(leftover)
        self.staged.mkdir()

    def _move_out(self, names: Iterable[str]) -> None:
        """Clear these places before any is filled, so that old and new tables never mix.

        If one is in use, the others come back and the commit is withdrawn.
        """
        self.replaced.mkdir(exist_ok=True)
        try:
            for name in names:
                if (self.path / name).exists():
                    rename(self.path / name, self.replaced / name)
        except OSError:
            for path in list(self.replaced.iterdir()):
                rename(path, self.path / path.name)
            remove(self.staged / MANIFEST)
            raise


@contextmanager
def writing(path: Path, inputs: Collection[Path]) -> Iterator[Folder]:
    """Hold the folder's lock. A first run that refuses its input leaves nothing behind."""
    folder = Folder(path.resolve(), [given.resolve() for given in inputs])
    if folder.path in folder.inputs:
        raise InputError(Message("fleet.out_is_input", folder=path))
    made = [new for new in (folder.path, folder.work, folder.path / MODELS) if not new.exists()]
    try:
        folder.work.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.work / "lock", timeout=0):
            folder.settle()
            folder.claim([MANIFEST])
            yield folder
    except Timeout as error:
        raise InputError(Message("fleet.busy", folder=path)) from error
    except InputError:
        if not read_manifest(folder.path):
            for new in made:
                remove(new)
        raise
    except Exception as error:
        if not is_disk_error(error):
            raise
        file, cause = getattr(error, "filename", None), getattr(error, "strerror", None)
        cause = cause or str(error).rpartition(": ")[2]
        raise InputError(Message("fleet.unwritable", file=file or path, cause=cause)) from error


def is_committing(path: Path) -> bool:
    """Whether new results are being moved into place, or were when a run was killed."""
    return (Folder(path, ()).staged / MANIFEST).exists()


def open_results(path: Path) -> StoredResults:
    """A folder's results, once any commit that was cut short is finished."""
    if is_committing(path):
        with writing(path, ()):
            pass
    return StoredResults(path)


def _sizes(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Each file's place within the folder, and its bytes."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            yield from _sizes(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, entry.stat().st_size


def _require_closed(file: Path) -> None:
    """Raises PermissionError while Excel has the file open."""
    file.open("r+b").close()


def _signature(path: Path) -> str:
    """A file's hash. A folder of parts is too large to hash, so its names and sizes stand in."""
    return file_sha256(path) if path.is_file() else digest(sorted(_sizes(path)))
