import shutil
import threading
import time
from contextlib import ExitStack, closing

import httpx
import polars as pl
import pytest
from chromium import browser  # noqa: F401

import taiqu
from taiqu.desk.server import DeskServer
from taiqu.desk.workspace import Workspace
from taiqu.simulate import Scenario, simulate

FAULTS = ("head_ratio", None, None)


class Client(httpx.Client):
    """Talks to a desk as its own page does."""

    def __init__(self, link):
        origin = link.partition("/?")[0]
        super().__init__(base_url=origin, headers={"Origin": origin}, trust_env=False, timeout=120)
        self.link = link
        self.get(link)

    def ask(self, route, **query):
        return self.get(route, params=query).raise_for_status().json()

    def do(self, route, **values):
        return self.post(route, json=values)

    def drop(self, name, content, **query):
        return self.put("upload", params={"name": name, **query}, content=content)

    def wait(self, until=lambda run: run["state"] != "running"):
        deadline = time.monotonic() + 300
        while not until(run := self.ask("state")["run"]):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return run


@pytest.fixture
def open_desk(tmp_path):
    """Starts a desk on a loopback port, after stopping the one that it started before."""
    running = ExitStack()

    def start(out=tmp_path / "out", **options):
        running.close()
        server = DeskServer(Workspace(out, **options))
        thread = threading.Thread(target=server.serve_until_stopped)
        thread.start()
        running.callback(thread.join)
        running.callback(server.stop)
        client = Client(server.link)
        running.callback(client.close)
        client.address = server.listener.getsockname()
        return client

    with running:
        yield start


@pytest.fixture
def desk(open_desk):
    return open_desk()


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Registers of three areas, one with a wrong head ratio, all named with markup."""
    scenario = Scenario(areas=3, meters=5, days=28, step_minutes=60, faults=FAULTS)
    tables, folder = simulate(scenario).tables, tmp_path_factory.mktemp("导出 文件")
    tables["areas"] = tables["areas"].with_columns(name=pl.lit("<img src=x onerror=window.ran=1>"))
    for name in ("areas", "meters", "registers"):
        tables[name].write_csv(folder / f"{name}.csv")
    return folder


@pytest.fixture(scope="session")
def stored(exports, tmp_path_factory):
    return taiqu.run(exports, out=tmp_path_factory.mktemp("stored"), workers=1, lang="en").folder


@pytest.fixture
def results(stored, tmp_path):
    """A copy of a finished run, where `open_desk` looks by default."""
    return shutil.copytree(stored, tmp_path / "out")


@pytest.fixture
def client_of():
    return lambda link: closing(Client(link))
