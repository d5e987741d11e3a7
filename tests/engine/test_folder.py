"""The results folder loses nothing."""

import hashlib
import json
from itertools import count
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import taiqu
from taiqu.engine import cache
from taiqu.engine.execution import publish
from taiqu.engine.results.folder import writing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_manifest_records_the_run(export, tmp_path):
    inputs = export()
    taiqu.check(inputs, out=tmp_path / "out", seed=7)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text("utf-8"))
    assert (manifest["format_version"], manifest["product_version"]) == (2, taiqu.__version__)
    assert manifest["settings"]["seed"] == 7
    assert manifest["areas"] == {f"area{number}": "ok" for number in range(6)}
    hashes = {source["name"]: source["sha256"] for source in manifest["inputs"]}
    assert hashes == {
        name: hashlib.sha256(data).hexdigest() for name, data in contents(inputs).items()
    }


@pytest.mark.parametrize("name", ["readings.parquet", "manifest.json"])
def test_a_file_of_the_users_is_never_replaced(export, tmp_path, name):
    out = tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(taiqu.InputError, match=f"{name} exists and taiqu did not write it"):
        taiqu.check(export(), out=out)
    assert [path.name for path in out.iterdir()] == [name]
    assert (out / name).read_text() == "mine"


def test_an_edited_result_is_kept_beside_the_new_one(export, tmp_path):
    inputs, out = export(), tmp_path / "out"
    taiqu.check(inputs, out=out, format="csv")
    (out / "problems.csv").write_text("with my notes")
    results = taiqu.check(inputs, out=out, format="csv")
    assert (out / "problems-edited-1.csv").read_text() == "with my notes"
    assert "kept as problems-edited-1.csv" in results.summary()


def test_an_input_is_never_replaced(export, tmp_path):
    inputs, out = export(), tmp_path / "out"
    with pytest.raises(taiqu.InputError, match="both an input and the results folder"):
        taiqu.check(inputs, out=inputs)
    taiqu.check(inputs, out=out)
    with pytest.raises(taiqu.InputError, match="would replace the input"):
        taiqu.check(out / "readings.parquet", inputs / "meters.parquet", out=out)


def test_results_inside_the_input_folder_are_not_read_back(export):
    inputs = export()
    first = taiqu.check(inputs, out=inputs / "out").manifest["inputs"]
    assert taiqu.check(inputs, out=inputs / "out").manifest["inputs"] == first


def test_a_second_writer_is_refused(export, tmp_path):
    with writing(tmp_path / "out", []), pytest.raises(taiqu.InputError, match="Another run"):
        taiqu.check(export(), out=tmp_path / "out")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("place", ["staged", "pieces"])
def test_a_full_disk_leaves_the_earlier_results_whole(export, tmp_path, monkeypatch, place):
    out = tmp_path / "out"
    taiqu.check(export(0, 20, days=21), out=out)
    inputs, before = export(20, 21), contents(out)
    write, open_file = pl.DataFrame.write_parquet, pa.OSFile

    def full(file):
        return "/dev/full" if place in Path(file).parts else file

    monkeypatch.setattr(pl.DataFrame, "write_parquet", lambda t, f, **k: write(t, full(f), **k))
    monkeypatch.setattr(pa, "OSFile", lambda f, *m: open_file(full(f) if m else f, *m))
    with pytest.raises(taiqu.InputError, match="No space left"):
        taiqu.check(inputs, out=out)
    assert contents(out) == before


def test_a_commit_that_was_cut_short_is_finished_when_the_folder_is_next_opened(
    export, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    taiqu.check(export(0, 20, days=21), out=out)
    replace = Path.replace

    def cut(path, target):
        if Path(target) == out / "readings.parquet":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut)
        taiqu.check(export(20, 21), out=out)
    results = taiqu.open_results(out)
    assert results.manifest["last_day"] == "2025-01-26"
    assert results.read("readings")["time"].max().day == 26


def test_tables_from_other_inputs_stay_on_disk_and_out_of_the_results(export, tmp_path):
    out = tmp_path / "out"
    taiqu.check(export(0, 20, days=21), out=out)
    results = taiqu.loss(export(20, 21), out=out)
    assert (out / "readings.parquet").exists()
    assert "readings" not in results
    assert "readings.parquet" in results.summary().partition("Left from")[2].splitlines()[0]


def test_a_large_table_is_a_folder_of_parts_and_a_lazy_frame(export, tmp_path, monkeypatch):
    inputs, out = export(), tmp_path / "结果 [1]"
    whole = taiqu.check(inputs, out=out).readings
    monkeypatch.setattr(publish, "ONE_FILE_ROWS", 1000)
    monkeypatch.setattr("taiqu.engine.results.parts.MERGED_ROWS", 1000)
    parts = taiqu.check(inputs, out=out, batch_rows=5000).readings
    assert len(list((out / "readings.parquet").iterdir())) > 1
    assert parts.sort("area", "meter", "time").collect().equals(whole)


def test_a_newer_format_is_refused(export, tmp_path):
    out = tmp_path / "out"
    manifest = taiqu.check(export(), out=out).manifest | {"format_version": 99}
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(taiqu.InputError, match="newer format"):
        taiqu.open_results(out)


def commit(out, text):
    """Two files and a folder of parts, as a run would write them."""
    manifest = {"product": "taiqu", "format_version": 2, "data": text, "verb": "run", "written": ""}
    with writing(out, []) as folder:
        with folder.all_or_none() as scratch:
            (scratch / "b.csv").mkdir()
            for name in ("a.csv", "b.csv/part-1.csv", "c.csv"):
                (scratch / name).write_text(text)
        folder.set_aside()
        folder.commit(manifest | {"files": folder.entries(manifest)})


def texts(out):
    return [(out / name).read_text() for name in ("a.csv", "b.csv/part-1.csv", "c.csv")]


@pytest.fixture
def lock(monkeypatch):
    """Makes a method of Path fail as it does on Windows, for the paths that `held` picks."""
    monkeypatch.setattr(cache, "RETRY_PAUSES_S", (0, 0, 0))

    def hold(method, held):
        original = getattr(Path, method)

        def guarded(path, *args, **options):
            if held(path, *args):
                raise PermissionError(13, "in use", str(path))
            return original(path, *args, **options)

        monkeypatch.setattr(Path, method, guarded)

    return hold


def test_a_scanner_that_holds_each_new_file_for_a_moment_costs_nothing(tmp_path, lock):
    tries = count()
    lock("replace", lambda path, target: next(tries) % 3 < 2)
    for text in ("old", "new"):
        commit(tmp_path, text)
        with cache.building(tmp_path / "piece") as piece:
            (piece / text).touch()
    assert texts(tmp_path) == ["new"] * 3
    assert [path.name for path in (tmp_path / "piece").iterdir()] == ["new"]
    assert next(tries) > 30


def test_a_part_that_is_open_in_excel_is_refused_before_the_commit(tmp_path, lock):
    commit(tmp_path, "old")
    lock("open", lambda path, mode="r": path.name == "part-1.csv" and mode == "r+b")
    with pytest.raises(taiqu.InputError, match=r"part-1.csv: in use. Close it"):
        commit(tmp_path, "new")
    assert taiqu.open_results(tmp_path).manifest["data"] == "old"
    assert texts(tmp_path) == ["old"] * 3


def test_a_file_that_is_opened_during_the_commit_leaves_the_old_results_whole(tmp_path, lock):
    commit(tmp_path, "old")
    lock("replace", lambda path, target: tmp_path / "c.csv" in (path, target))
    with pytest.raises(taiqu.InputError, match=r"c.csv: in use"):
        commit(tmp_path, "new")
    assert texts(tmp_path) == ["old"] * 3
    assert taiqu.open_results(tmp_path).manifest["data"] == "old"


def test_results_are_never_staged_in_a_private_folder(tmp_path):
    """On Windows, a file keeps the permissions of the folder in which it was made."""
    out = tmp_path / "out"
    with (
        writing(out, []) as folder,
        folder.all_or_none() as draft,
        cache.building(folder.work / "piece") as piece,
    ):
        folders = {draft, draft.parent, piece, piece.parent}
        assert {path.stat().st_mode for path in folders} == {out.stat().st_mode}
