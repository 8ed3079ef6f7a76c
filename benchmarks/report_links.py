"""Checks in Chromium that every row, box and bar of a report opens on the name, figures and line that it shows.

    python benchmarks/report_links.py [--click N] REPORT.html|MODULE...

A module is given a report first. The exit status is 1 if anything opens on something else.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

from inspector.cli.main import run


class Outcome(NamedTuple):
    checked: dict[str, int]  # links, by chapter
    faults: list[str]


def check_links(page: Page, click_every: int = 200) -> Outcome:
    """Returns the outcome for all links. Only some are clicked, since each click lays the page out again."""
    script = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    return Outcome(**page.evaluate(f"(\n{script})({click_every})"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--click", type=int, default=50, metavar="N", help="click one link in N")
    arguments = parser.parse_args()
    status = 0
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for path in arguments.paths:
            report = path.resolve() if path.suffix == ".html" else Path(folder, "report.html")
            if path.suffix != ".html" and run(["report", str(path), "-o", str(report)]) != 0:
                return 2
            with browser.new_page() as page:
                page.goto(report.as_uri())
                checked, faults = check_links(page, arguments.click)
            print(f"{path}: {sum(checked.values()):,} links, {len(faults):,} faults", *faults, sep="\n  ", flush=True)
            status |= bool(faults)
    return status


if __name__ == "__main__":
    sys.exit(main())
