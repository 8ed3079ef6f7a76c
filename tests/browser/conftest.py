"""One headless Chromium, and one copy of each report, for all the tests that use a page."""

import os
import shutil
from functools import cache

import pytest
from browsing import DESKTOP, NATIVE_ENGINE
from helpers import ROOT

from inspector.cli.main import run

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder's tests, since its event loop would stop those of the app."""
    if not BROWSER and not os.environ.get("HLO_INSPECT_REQUIRE_BROWSER"):
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    assert BROWSER, "there is no Chromium on PATH"
    with sync_playwright() as playwright:
        playwright.selectors.register("native", NATIVE_ENGINE)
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


@pytest.fixture(scope="session")
def tiny_lm(report_of):
    return report_of("sample_modules/tiny_lm", "--python")


@pytest.fixture(scope="package")
def window(browser):
    """Pages open as its tabs, since a window is far slower to open."""
    return browser.new_context(viewport=DESKTOP)


def watched(page, path):
    """Returns a list that gets the page's errors and messages, and its requests for anything but itself."""
    complaints = []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
    return complaints


@pytest.fixture
def visit(browser, window):
    """No page may fail, or ask for anything but itself."""
    pages = {}

    def open_page(path, address="", **options):
        page = browser.new_page(**{"viewport": DESKTOP, **options}) if options else window.new_page()
        pages[page] = watched(page, path)
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert [one for complaints in pages.values() for one in complaints] == []


@pytest.fixture(scope="package")
def loaded_sample(window, tiny_lm):
    page = window.new_page()
    complaints = watched(page, tiny_lm)
    page.goto(tiny_lm.as_uri())
    return page, complaints


@pytest.fixture
def sample(loaded_sample):
    """The sample's page, which is loaded once. All its state is in its address, so an empty one resets it."""
    page, complaints = loaded_sample
    page.set_viewport_size(DESKTOP)
    page.emulate_media(media="screen")
    page.evaluate("location.hash = ''; scrollTo(0, 0)")
    yield page
    found, complaints[:] = complaints[:], []
    assert found == []
