"""The whole project's wording."""

import re
from pathlib import Path
from string import Formatter

import pytest

import taiqu
from taiqu.core.messages import catalogue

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
    ("pattern", "prefix", "suffix"),
    [
        (r'Message\(\s*"([\w.]+)"', "", ".py"),
        (r'\bwords\(\s*"(\w+)"', "report.", ".py"),
        (r'\bsay\("(\w+)"', "report.page_", ".js"),
    ],
)
def test_every_code_in_the_source_has_wording(pattern, prefix, suffix):
    texts = (path.read_text("utf-8") for path in SOURCE.rglob(f"*{suffix}"))
    codes = {prefix + name for text in texts for name in re.findall(pattern, text)}
    assert codes
    assert codes - set(catalogue()) == set()


def test_sheet_names_leave_room_for_a_part_number():
    for code, templates in catalogue().items():
        if code.startswith("report.sheet_"):
            assert all(len(f"{name} (99)") <= 31 for name in templates.values()), code
