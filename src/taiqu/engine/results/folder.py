"""The results folder: one writer at a time, and new results that appear all together.

Results are staged under `.taiqu/staged`. Writing their manifest there commits them: whoever next
holds the lock finishes moving them into place. Only files that a manifest lists are replaced.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from taiqu.core.messages import InputError, Message
from taiqu.engine.cache import digest, file_sha256, remove, write_json
from taiqu.engine.failures import is_disk_error
from taiqu.engine.results.opened import MANIFEST, Results, read_manifest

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
        with TemporaryDirectory(dir=self.work) as scratch:
            yield Path(scratch)
            for path in list(Path(scratch).iterdir()):
                path.rename(self.staged / path.name)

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
        for path in (self.path / name for name in names):
            if path.is_file():
                path.open("r+b").close()  # Fails now, and not halfway, if Excel has it open.
            if path.exists() and _signature(path) != owned[path.name]["sha256"]:
                spares = (path.with_stem(f"{path.stem}-edited-{n}") for n in count(1))
                spare = path.rename(next(spare for spare in spares if not spare.exists()))
                notes.append(Message("fleet.kept_edited", file=path.name, kept=spare.name))
        return notes

    def commit(self, manifest: dict[str, Any]) -> None:
        write_json(self.staged / MANIFEST, manifest)
        self.settle()

    def settle(self) -> None:
        """Move committed results into place, the manifest last, and drop uncommitted ones."""
        if (self.staged / MANIFEST).exists():
            for path in sorted(self.staged.iterdir(), key=lambda path: path.name == MANIFEST):
                target = self.path / path.name
                if target.is_dir() or (path.is_dir() and target.exists()):
                    remove(self.work / "replaced")
                    target.rename(self.work / "replaced")
                path.replace(target)
        for leftover in (self.staged, self.work / "replaced"):
            remove(leftover)
        self.staged.mkdir()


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


def open_results(path: Path) -> Results:
    """A folder's results, once any commit that was cut short is finished."""
    if (Folder(path, ()).staged / MANIFEST).exists():
        with writing(path, ()):
            pass
    return Results(path)


def _signature(path: Path) -> str:
    """A file's hash. A folder of parts is too large to hash, so its names and sizes stand in."""
    if path.is_file():
        return file_sha256(path)
    return digest(
        sorted(
            (p.relative_to(path).as_posix(), p.stat().st_size)
            for p in path.rglob("*")
            if p.is_file()
        )
    )
