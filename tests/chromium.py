"""A real Chromium, for the tests of the page and of the desk."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (path := next(found, None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=QUIET) as launched,
    ):
        yield launched
