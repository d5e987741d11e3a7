"""The demo: a simulated fleet's exports, and two nights on them."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.engine.execution.workers import Workers
from taiqu.engine.records.database import Records
from taiqu.engine.results.folder import writing
from taiqu.engine.results.manifest import read_manifest
from taiqu.pipeline import DEMO_EXPORTS, execute
from taiqu.pipeline.manifest import heading
from taiqu.results import Results


def run_demo(out: Path, settings: Settings, areas: int | None) -> Results:
    """Two nights of a simulated fleet: crews answer the first one's worklist before the second."""
    with Workers(settings) as workers:
        if not areas:  # They start while the exports are written, and serve both nights.
            workers.start()
            workers.preload(["taiqu.reporting", "taiqu.engine.execution.tasks"])
        return _two_nights(out, settings, areas, workers)


def _two_nights(out: Path, settings: Settings, areas: int | None, workers: Workers) -> Results:
    from taiqu.simulate.demo import README, day_before_visits, write_answers, write_demo

    exports, notes = out / DEMO_EXPORTS, []
    with _staging_exports(out, settings) as staged:
        write_demo(staged, settings.seed, areas)
        known = exports / README
        same_fleet = known.is_file() and known.read_bytes() == (staged / README).read_bytes()
        if not same_fleet and (records := Records(out)).path.exists():
            notes.append(Message("demo.records_set_aside", file=records.set_aside().name))
    if not settings.as_of:
        earlier = settings.model_copy(update={"as_of": day_before_visits(), "format": "parquet"})
        worklist = execute("loss", [exports], out, earlier, (), workers).read("worklist")
        with _staging_exports(out, settings) as staged:
            shutil.copytree(exports, staged, dirs_exist_ok=True)
            write_answers(staged, worklist)
    return execute("run", [exports], out, settings, notes, workers)


@contextmanager
def _staging_exports(out: Path, settings: Settings) -> Iterator[Path]:
    with writing(out, []) as folder:
        folder.claim([DEMO_EXPORTS])
        (folder.staged / DEMO_EXPORTS).mkdir()
        yield folder.staged / DEMO_EXPORTS
        folder.set_aside()
        manifest = read_manifest(folder.path) or heading("demo", settings)
        folder.commit(manifest | {"files": folder.entries(heading("demo", settings))})
