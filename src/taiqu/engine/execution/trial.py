"""A chosen method is timed on a few areas before the rest, since one batch can take an hour."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from taiqu.core import pace
from taiqu.core.messages import Message
from taiqu.core.settings import method_name
from taiqu.core.step import Batch, Step
from taiqu.engine.execution.loading import load_batch, only
from taiqu.engine.execution.tasks import Task, Work
from taiqu.engine.execution.workers import Workers

FEWEST_AREAS = 10  # With fewer, the trial would be much of the work.
TRIAL_S = 2.0
SLOW_AREA_S = 30.0  # Beside so long a time, that of a first call's imports is nothing.


def announce_slow_methods(tasks: Sequence[Task], workers: Workers) -> None:
    """A notice for each method but `auto` that would take long. Batches show the pace of `auto`."""
    due: dict[tuple[Step, str], list[tuple[Task, Work]]] = defaultdict(list)
    for task in tasks:
        for work in task.work:
            if (method := _method(work)) != "auto":
                due[work.step, method].append((task, work))
    for (step, method), batches in due.items():
        if sum(len(task.store.areas) for task, _ in batches) < FEWEST_AREAS:
            continue
        task, work = max(batches, key=lambda pair: _area_days(*pair))
        with suppress(Exception):  # The batch itself will report the error.
            what = Message("pace.timing", method=method)
            [area_s] = workers.values([partial(_seconds_per_area, task, work)], what)
            at_once = min(workers.running if workers.pool else workers.count, len(batches))
            areas = sum(_area_days(*pair) for pair in batches) / len(work.period)
            if (total_s := area_s * areas / at_once) > pace.LONG_S:
                about = {"step": step.name, "method": method, "hours": total_s / 3600}
                pace.notifier.get()(Message("pace.slow_method", area_s=area_s, **about))


def _method(work: Work) -> str:
    """A step with a choice of methods declares the setting `method.JOB`."""
    chosen = (key.partition(".")[2] for key in work.step.settings if key.startswith("method."))
    job = next(chosen, None)
    return method_name(work.context.settings.method_for(job)) if job else "auto"  # type: ignore[arg-type]


def _area_days(task: Task, work: Work) -> int:
    return len(task.store.areas) * len(work.period)


def _seconds_per_area(task: Task, work: Work) -> float:
    """Over some of the batch's areas, twice as many each time. The first only warms up."""
    batch, _ = load_batch(task.store, task.context, task.window, work.step.reads)
    batch = work.with_earlier(batch, task.folder)
    ids = batch.tables["areas"]["area"].to_list()
    first_s = _seconds(only(batch, ids[:1]), work)
    done, spent_s = 1, 0.0
    while done < len(ids) and spent_s < TRIAL_S and first_s < SLOW_AREA_S:
        spent_s += _seconds(only(batch, ids[done : 2 * done]), work)
        done = min(2 * done, len(ids))
    return spent_s / (done - 1) if done > 1 else first_s


def _seconds(batch: Batch, work: Work) -> float:
    started = time.perf_counter()
    list(work.tables(batch, work.segments))
    return time.perf_counter() - started
