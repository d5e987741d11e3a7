"""The results folder loses nothing."""

import hashlib
import json
from pathlib import Path

import polars as pl
import pytest

import taiqu
from taiqu.engine.execution import publish
from taiqu.engine.results.folder import writing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_manifest_records_the_run(export, tmp_path):
    inputs = export()
    taiqu.check(inputs, out=tmp_path / "out", seed=7)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text("utf-8"))
    assert (manifest["format_version"], manifest["product_version"]) == (1, taiqu.__version__)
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
    inputs, before, write = export(20, 21), contents(out), pl.DataFrame.write_parquet

    def until_full(frame, file, **options):
        write(frame, "/dev/full" if place in Path(file).parts else file, **options)

    monkeypatch.setattr(pl.DataFrame, "write_parquet", until_full)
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
    parts = taiqu.check(inputs, out=out, batch_rows=5000).readings
    assert len(list((out / "readings.parquet").iterdir())) > 1
    assert parts.sort("area", "meter", "time").collect().equals(whole)


def test_a_newer_format_is_refused(export, tmp_path):
    out = tmp_path / "out"
    manifest = taiqu.check(export(), out=out).manifest | {"format_version": 99}
    (out / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(taiqu.InputError, match="newer format"):
        taiqu.open_results(out)
