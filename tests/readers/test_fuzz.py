"""Damaged copies of every case give plain tables or a worded refusal, and nothing else."""

import os
import random
import tomllib
from pathlib import Path

import polars as pl
import pytest

from taiqu.core.messages import InputError
from taiqu.core.settings import ReadingOptions
from taiqu.core.tables import SCHEMAS, WHEN
from taiqu.readers import read_file
from taiqu.readers.piece import REVISION

FILES = sorted(f for f in Path(__file__).parent.glob("cases/*/*") if f.name != "case.toml")
ROUNDS = int(os.environ.get("TAIQU_FUZZ_ROUNDS", "2"))
SCRAPS = [
    *(b"", b",", b";", b"\t", b"\n", b'"', b" ", b"\0", b"\xff", b"-", b":", b"1e999", b"9" * 30),
    *(b"24:00", b"2204", b"0001-01-01", b"+08:00", b"meter", b"time", b"kw", b"date", b"^.*$"),
    *"合计 线损率 相序 综合倍率 台区编号 温度 止码 数据类型".encode().split(),
]


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        lines, at = content.split(b"\n"), rng.randint(0, len(content))
        row = rng.randrange(len(lines))
        cells = lines[row].split(b",")
        match rng.randrange(6):
            case 0:
                content = content[:at] + rng.choice(SCRAPS) + content[at + rng.randint(0, 3) :]
                continue
            case 1:
                content = content[:at]
                continue
            case 2:
                lines.insert(
                    rng.randint(0, len(lines)), lines.pop(row) if rng.random() < 0.5 else lines[row]
                )
            case 3:
                column = rng.randrange(min(len(cells), 6))
                lines = [
                    b",".join(c for n, c in enumerate(line.split(b",")) if n != column)
                    for line in lines
                ]
            case _:
                cells[rng.randrange(min(len(cells), 8))] = rng.choice(SCRAPS + cells)
                lines[row] = b",".join(cells)
        content = b"\n".join(lines)
    return content


def check_contract(piece):
    if piece.table == "problems" or not len(piece.frame):
        return
    frame = piece.frame.cast({pl.Categorical: pl.String})
    for name, kind in frame.schema.items():
        assert kind.base_type() in (
            SCHEMAS[piece.table].get(name, pl.Float64).base_type(),
            pl.Boolean,
            pl.Int64 if name == REVISION else None,
        )
        assert not kind.is_float() or frame[name].is_finite().all()
    assert piece.table not in WHEN or not frame[WHEN[piece.table]].has_nulls()


@pytest.mark.parametrize("source", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_damage_gives_tables_or_a_refusal(source, tmp_path):
    options = tomllib.loads((source.parent / "case.toml").read_text("utf-8")).get("options", {})
    for seed in range(ROUNDS):
        rng = random.Random(f"{source.parent.name} {source.name} {seed}")
        (path := tmp_path / f"{seed}{source.suffix}").write_bytes(damaged(source.read_bytes(), rng))
        more = rng.choice(
            [{}, {}, {"stamps": "end"}, {"timezone": "Europe/Berlin"}, {"unit": "kwh"}]
        )
        try:
            parts = read_file(path, ReadingOptions(**options | more))
            for piece in (piece for part in parts for piece in part.pieces):
                check_contract(piece)
                assert all(note.text("en") and note.text("zh") for note in piece.notes)
        except InputError as error:
            assert all(path.name in error.message.text(lang) for lang in ("en", "zh"))
