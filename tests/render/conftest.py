"""One headless Chromium, and one copy of each report, for all the tests that use a page."""

import os
import shutil
from functools import cache

import pytest
from helpers import ROOT

from inspector.cli.main import run

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """It ends with each file of tests, since its event loop would stop those of the app."""
    if not BROWSER and not os.environ.get("HLO_INSPECT_REQUIRE_BROWSER"):
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    assert BROWSER, "there is no Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture(scope="session")
def report_of(tmp_path_factory):
    """Writes the report of a path from the repository's root, once for each set of flags."""

    @cache
    def write(module, *flags):
        path = tmp_path_factory.mktemp("report") / "step.html"
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(ROOT)
            assert run(["report", str(module), *map(str, flags), "-o", str(path)]) == 0
        return path

    return write


@pytest.fixture
def tiny_lm(report_of):
    return report_of("sample_modules/tiny_lm", "--python")


@pytest.fixture
def visit(browser):
    """No page may fail, or ask for anything but itself."""
    pages, complaints = [], []

    def open_page(path, address="", **options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}, **options})
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri() + address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
