"""Files that are dropped on the page. Each appears whole, and no earlier file is lost."""

import filecmp
import re
import shutil
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PureWindowsPath

from starlette.concurrency import run_in_threadpool

from taiqu.core.messages import InputError, Message
from taiqu.engine.cache import rename, scratch_folder
from taiqu.readers.files.packed import TABLE_SUFFIX

MOST_BYTES = 4 * 10**9
SPARE_BYTES = 500 * 10**6  # Of the disk, left for the run.
HIDDEN = ".desk"  # A folder scan passes over names that start with a dot.
PLAIN_NAME = re.compile(r'[^.~<>:"/\\|?*\x00-\x1f][^<>:"/\\|?*\x00-\x1f]{0,199}')


def is_table(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix == ".txt" or bool(TABLE_SUFFIX.fullmatch(suffix))


def check_file(name: str, size_bytes: int) -> None:
    if not PLAIN_NAME.fullmatch(name) or PureWindowsPath(name).is_reserved():
        raise InputError(Message("desk.bad_name", file=name))
    if not is_table(name):
        raise InputError(Message("desk.not_a_table", file=name))
    if size_bytes > MOST_BYTES:
        raise InputError(Message("desk.too_large", file=name, gb=MOST_BYTES // 10**9))


def check_room(folder: Path, name: str, size_bytes: int) -> None:
    if size_bytes + SPARE_BYTES > shutil.disk_usage(folder).free:
        raise InputError(Message("desk.no_room", file=name, folder=folder))


async def receive(chunks: AsyncIterator[bytes], target: Path, replace: bool) -> None:
    with scratch_folder(target.parent / HIDDEN) as scratch:
        with (scratch / "part").open("wb") as file:
            async for chunk in chunks:
                await run_in_threadpool(file.write, chunk)
        await run_in_threadpool(_place, scratch / "part", target, replace)
    with suppress(OSError):  # Unless it holds replaced files.
        scratch.parent.rmdir()


def _place(received: Path, target: Path, replace: bool) -> None:
    if target.exists():
        if filecmp.cmp(received, target, shallow=False):
            return
        if not replace:
            raise InputError(Message("desk.name_taken", file=target.name))
        kept = target.parent / HIDDEN / f"replaced-{datetime.now():%Y%m%d-%H%M%S-%f}"
        kept.mkdir()
        rename(target, kept / target.name)
    rename(received, target)
