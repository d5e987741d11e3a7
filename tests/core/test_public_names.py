"""The API reference and the public names agree."""

from pathlib import Path

import pytest

import taiqu
from taiqu import methods

REFERENCE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")


@pytest.mark.parametrize("module", [taiqu, methods], ids=lambda module: module.__name__)
def test_every_public_name_is_listed_and_documented(module):
    for name in set(module.__all__) - {"__version__"}:
        assert f"`{name}`" in REFERENCE or f"`{name}(" in REFERENCE, name
        assert getattr(module, name).__doc__, name
