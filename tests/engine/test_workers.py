"""Results are the same wherever batches run, and whatever dies on the way."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial

import polars as pl
import psutil
import pytest
from support import assert_same_results

import taiqu
from taiqu import reporting
from taiqu.core.messages import Message
from taiqu.core.settings import Settings
from taiqu.engine.execution import plan, pools
from taiqu.engine.execution.workers import WorkerDiedError, Workers
from taiqu.jobs import check
from taiqu.reporting.page import drawing
from taiqu.reporting.page.document import unpack

SMALL_BATCHES = {"batch_rows": 3000}


def finished_pieces(out):
    return {
        path.parent.name: path.stat().st_mtime_ns for path in out.glob(".taiqu/pieces/*/about.json")
    }


def area_views(results):
    page = (results.folder / "report.html").read_text("utf-8")
    return {area: unpack(view) for area, view in re.findall(r'"area/(\w+)": "(.*?)"', page)}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_workers_and_batch_size_change_no_result(export, monkeypatch):
    monkeypatch.setattr("taiqu.reporting.report.FEWEST_AREAS", 2)
    inputs = export()
    shared, alone = taiqu.run(inputs, workers=2, **SMALL_BATCHES), taiqu.run(inputs, workers=1)
    assert_same_results(shared, alone)
    assert len(area_views(shared)) == 6
    assert list(area_views(shared).items()) == list(area_views(alone).items())


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_results(export, tmp_path):
    distributed = pytest.importorskip("distributed")
    inputs, out = export(), tmp_path / "out"
    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster:
        victim, at_kill = cluster.workers[0].process.process, []

        def kill():
            wait_for(lambda: finished_pieces(out))
            os.kill(victim.pid, 9)
            at_kill.extend(finished_pieces(out))

        killer = threading.Thread(target=kill)
        killer.start()
        results = taiqu.run(inputs, out=out, scheduler=cluster.scheduler_address, **SMALL_BATCHES)
        killer.join()
        assert not victim.is_alive()
    assert 0 < len(at_kill) < len(finished_pieces(out))
    assert_same_results(results, taiqu.run(inputs, workers=1))


def test_a_killed_run_resumes_where_it_stopped(export, tmp_path):
    inputs, out, config = export(), tmp_path / "out", tmp_path / "taiqu.toml"
    config.write_text("batch_rows = 3000\nworkers = 1")
    command = [sys.executable, "-m", "taiqu", "run", inputs, "--out", out, "--config", config]
    with subprocess.Popen(command) as process:
        wait_for(lambda: len(finished_pieces(out)) > 3 or process.poll() is not None)
        process.kill()
    done = finished_pieces(out)
    assert done
    assert not (out / "manifest.json").exists()
    results = taiqu.run(inputs, out=out, config=config)
    assert done.items() < finished_pieces(out).items()
    assert_same_results(results, taiqu.run(inputs, workers=1))


def test_a_call_that_kills_its_worker_costs_only_itself(tmp_path):
    calls = [partial(os.makedirs, tmp_path / str(number), exist_ok=True) for number in range(6)]
    calls[2], calls[4] = partial(os._exit, 1), partial(int, "x")
    with Workers(Settings(workers=2)) as workers:
        errors = dict(workers.attempt(calls, Message("fleet.reading")))
    assert sorted(errors) == [2, 4]
    assert isinstance(errors[4], ValueError)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "3", "5"]


def test_with_much_to_read_workers_start_at_once_and_import_ahead():
    with Workers(Settings(workers=2)) as workers:
        workers.expect(1000)
        assert workers.running == 1
        workers.expect(10**9)
        assert workers.running == 2
        workers.preload(["colorsys"])
        loaded = partial(eval, "'colorsys' in __import__('sys').modules")
        wait_for(lambda: any(workers.values([loaded] * 4, Message("fleet.reading"))))


@pytest.fixture
def impatient(monkeypatch):
    """Silence is noticed in a second and a half, and a missing cluster as fast."""
    monkeypatch.setattr("taiqu.engine.execution.workers.POLL_S", 0.1)
    monkeypatch.setattr("taiqu.engine.execution.workers.SILENT_POLLS", 15)
    monkeypatch.setattr(pools, "CONNECT_S", 3)
    monkeypatch.setattr(pools, "FIRST_WORKER_S", 1)


def test_a_silent_worker_costs_a_retry_and_a_busy_one_is_left_alone(tmp_path, impatient):
    def freezes_once():
        if not (tmp_path / "frozen").exists():
            (tmp_path / "frozen").write_text(str(os.getpid()))
            psutil.Process().suspend()
        return "thawed"

    def long_and_busy():
        (tmp_path / f"started-{os.getpid()}").touch()
        end = time.monotonic() + 3
        while time.monotonic() < end:
            sum(range(300_000))
            time.sleep(0.02)
        return "done"

    with Workers(Settings(workers=2)) as workers:
        values = workers.values([freezes_once, long_and_busy], Message("fleet.reading"))
    assert values == ["thawed", "done"]
    assert len(list(tmp_path.glob("started-*"))) == 1
    assert not psutil.pid_exists(int((tmp_path / "frozen").read_text()))


def test_workers_that_go_silent_twice_give_a_clear_error(impatient):
    with (
        Workers(Settings(workers=2)) as workers,
        pytest.raises(taiqu.InputError, match="stopped responding"),
    ):
        list(workers.attempt([partial(time.sleep, 600), int], Message("fleet.reading")))


@pytest.fixture
def cluster(tmp_path, impatient):
    """One worker, in this process. Dask gives a call up the first time that its worker dies."""
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    place = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    shape = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp://"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        dask.config.set({"distributed.comm.timeouts.connect": 3}),
        distributed.LocalCluster(**shape, **place) as started,
    ):
        yield started


@pytest.mark.parametrize("lost", ["scheduler", "workers"])
def test_a_cluster_that_is_lost_gives_a_clear_error(cluster, lost):
    closing = cluster.scheduler if lost == "scheduler" else cluster.workers[0]
    with Workers(Settings(scheduler=cluster.scheduler_address)) as workers:
        assert workers.values([int], Message("fleet.reading")) == [0]
        cluster.sync(closing.close)
        with pytest.raises(taiqu.InputError, match="No Dask scheduler with workers"):
            workers.require([int], Message("fleet.reading"))


def test_a_scheduler_that_never_answers_gives_a_clear_error(impatient):
    pytest.importorskip("distributed")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings = Settings(scheduler=f"tcp://127.0.0.1:{mute.getsockname()[1]}")
        with Workers(settings) as workers, pytest.raises(taiqu.InputError, match="No Dask"):
            workers.require([int], Message("fleet.reading"))


def test_a_file_that_kills_dask_workers_gives_a_clear_error(cluster):
    scheduler = cluster.scheduler

    async def kill_whoever_takes_it():
        for _ in range(2):
            while not (busy := [w for w in scheduler.workers.values() if w.processing]):
                await asyncio.sleep(0.01)
            await scheduler.remove_worker(busy[0].address, stimulus_id="test")

    cluster.scale(2)
    cluster.wait_for_workers(2)
    cluster.loop.add_callback(kill_whoever_takes_it)
    with (
        Workers(Settings(scheduler=cluster.scheduler_address)) as workers,
        pytest.raises(taiqu.InputError, match="died while reading a file"),
    ):
        workers.require([partial(time.sleep, 1)], Message("fleet.reading"))


def test_one_poisoned_area_fails_alone_and_is_tried_again(export, tmp_path, monkeypatch):
    inputs, out, step = export(), tmp_path / "out", check.CHECK

    def poisoned(batch, model, context):
        if any(area.id == "area3" for area in batch.areas):
            raise ZeroDivisionError
        return step.run(batch, model, context)

    with monkeypatch.context() as patch:
        failing = replace(step, run=poisoned)
        patch.setattr(check, "STEPS", (replace(check.PROBLEM_LIST, after=(failing,)), failing))
        results = taiqu.check(inputs, out=out, workers=1)
    assert list(results.failed) == ["area3"]
    assert results.manifest["areas"]["area3"] == "failed"
    assert "Area area3 failed in check: ZeroDivisionError" in results.summary()
    kept, whole = results.read("unread"), taiqu.check(inputs, out=out)
    assert not whole.failed
    assert kept.equals(whole.read("unread").remove(area="area3"))


def test_an_area_that_fails_in_one_pentad_costs_no_other_area_a_row(export, tmp_path, monkeypatch):
    inputs, out, tables = export(), tmp_path / "out", check.readings_tables

    def poisoned(areas, periods, channels):
        for period, table in zip(periods, tables(areas, periods, channels), strict=True):
            if period.first.day == 16 and any(area.id == "area3" for area in areas):
                raise ZeroDivisionError
            yield table

    monkeypatch.setattr(plan, "SMALL_FLEET_AREAS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(check, "readings_tables", poisoned)
        results = taiqu.check(inputs, out=out, workers=1)
    assert list(results.failed) == ["area3"]
    kept, whole = results.read("readings"), taiqu.check(inputs, out=out)
    assert not whole.failed
    lost = (pl.col("area") == "area3") & (pl.col("time").dt.day() >= 16)
    assert kept.equals(whole.read("readings").remove(lost))
    assert (
        len(whole.read("readings")) == pl.read_parquet(inputs / "readings-0.parquet")["kw"].count()
    )


def test_a_fault_in_the_reports_costs_no_table(export, monkeypatch):
    def halfway(results, settings, folder, workers, long_tables):
        (folder / "report.html").write_text("<html>")
        raise ZeroDivisionError

    monkeypatch.setattr(reporting, "write_reports", halfway)
    results = taiqu.run(export(), workers=1)
    assert list(results.failed) == ["*report"]
    assert not (results.folder / "report.html").exists()
    assert len(results.read("loss")) == 6 * 21


def test_a_view_that_cannot_be_drawn_costs_only_that_area(export, monkeypatch):
    view = drawing.area_view

    def poisoned(detail, failure):
        if detail.facts["area"] == "area3":
            raise ZeroDivisionError
        return view(detail, failure)

    monkeypatch.setattr(drawing, "area_view", poisoned)
    results = taiqu.run(export(), workers=1)
    assert list(results.failed) == ["area3"]
    assert results.manifest["areas"]["area3"] == "failed"
    assert (results.folder / "report.xlsx").exists()
    blank = [
        area for area, view in area_views(results).items() if "could not be drawn" in str(view)
    ]
    assert (blank, len(area_views(results))) == (["area3"], 6)


def test_a_worker_that_dies_while_reading_gives_a_message(export, monkeypatch):
    def dying(self, calls, what):
        raise WorkerDiedError

    monkeypatch.setattr(Workers, "values", dying)
    with pytest.raises(taiqu.InputError, match="worker process died"):
        taiqu.check(export())
