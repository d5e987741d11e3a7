"""The whole project's wording."""

import re
from pathlib import Path
from string import Formatter

import openpyxl
import pytest
from report_support import redrawn

import taiqu
from taiqu.core.messages import catalogue
from taiqu.reporting.data.list_specs import LISTS
from taiqu.reporting.words import Wording

SOURCE = Path(taiqu.__file__).parent


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name is not None}


def test_every_entry_has_both_languages_with_the_same_placeholders():
    assert len(catalogue()) > 100
    for code, templates in catalogue().items():
        assert set(templates) == {"en", "zh"}, code
        assert all(text.strip() for text in templates.values()), code
        assert placeholders(templates["en"]) == placeholders(templates["zh"]), code


def test_no_english_sentence_stands_in_for_a_chinese_one():
    for code, templates in catalogue().items():
        if len(re.findall(r"[a-z]{3,} ", re.sub(r"\{.*?\}", "", templates["en"]))) > 1:
            assert re.search(r"[\u4e00-\u9fff]", templates["zh"]), code


@pytest.mark.parametrize(
    ("pattern", "prefix"),
    [
        (r'Message\(\s*"([\w.]+)"', ""),
        (r'\bwords\(\s*"(\w+)"', "report."),
    ],
)
def test_every_code_in_the_source_has_wording(pattern, prefix):
    texts = (path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    codes = {prefix + name for text in texts for name in re.findall(pattern, text)}
    assert codes
    assert codes - set(catalogue()) == set()


def test_every_code_in_the_scripts_has_wording():
    texts = (path.read_text("utf-8") for path in SOURCE.rglob("*.js"))
    codes = {name for text in texts for name in re.findall(r'\bsay\("(\w+)"', text)}
    assert codes
    assert codes - set(Wording("zh").for_script()) == set()


def test_sheet_names_leave_room_for_a_part_number():
    for code, templates in catalogue().items():
        if code.startswith("report.sheet_"):
            assert all(len(f"{name} (99)") <= 31 for name in templates.values()), code


def test_every_listed_column_has_a_heading():
    for name, spec in LISTS.items():
        if not name.startswith("office_"):  # Those are only drawn.
            assert all(Wording("zh").heading(column) for column in spec.columns)


def test_every_step_has_a_name_for_people():
    texts = (path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    steps = {name for text in texts for name in re.findall(r'\bStep\(\s*"(\w+)"', text)}
    assert len(steps) > 10
    assert {name for name in steps if f"term.job_{name}" not in catalogue()} == set()


def test_the_worklist_has_one_name():
    names = {
        catalogue()[f"report.{code}"]["zh"]
        for code in ("worklist", "tab_worklist", "sheet_worklist")
    }
    assert names == {"核查清单"}


def shown_texts(part):
    """All that a reader can see of a part of the page."""
    seen = ("title", "subtitle", "note", "heading", "label", "values", "lines", "facts")
    if isinstance(part, list):
        for item in part:
            yield from shown_texts(item)
    elif isinstance(part, dict):
        labels = ("name", "x", "y", "text") if "type" in part else ("text",)
        for value in (part.get(key) for key in (*seen, *labels)):
            values = value if isinstance(value, list) else [value]
            yield from (str(one) for one in values if isinstance(one, str | list))
        yield from (label for label, _ in part.get("variants", ()))
        yield from shown_texts(
            [value for key, value in part.items() if key not in ("values", "x", "y")]
        )


@pytest.mark.parametrize("fleet", ["demo", "handmade"])
def test_no_english_code_shows_in_chinese(fleet, request, tmp_path):
    texts = list(
        shown_texts(list(redrawn(request.getfixturevalue(fleet), tmp_path, lang="zh").values()))
    )
    book = openpyxl.load_workbook(tmp_path / "report.xlsx", read_only=True)
    texts += {
        cell for sheet in book for row in sheet.values for cell in row if isinstance(cell, str)
    }
    assert len(texts) > 500
    # What she types stays as it is: file names, options, and a method's name after its Chinese one.
    files = r"\S+\.(csv|xlsx|parquet|toml|json|md)|frame\d"
    typed = rf"{files}|--[\w-]+( [a-z]+)?|（[a-z-]+）|taiqu( [a-z]+)?"
    units = r"kWh?|kVA"
    english = {
        text for text in texts if re.search("[a-z]{2}", re.sub(f"{typed}|{units}", "", text))
    }
    assert english - {"kvar"} == set()  # Alone, it is an axis's unit.
