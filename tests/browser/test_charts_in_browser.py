"""The report's timeline and memory chart, used in headless Chromium."""

import re

from browsing import PHONE, panel_of


def test_the_memory_plots_peak_shows_what_is_live_there_and_a_block_opens_and_closes(sample):
    state = sample.locator("native=#memory .state").filter(visible=True)
    sample.locator("native=#memory .curve a").first.click()
    assert state.locator("header").inner_text().startswith("Step ")
    label = sample.locator("native=#memory text.peak").bounding_box()
    sample.mouse.click(label["x"] + label["width"] / 2, label["y"] + 25)
    assert re.match(r"The peak\s+2.16 GiB in \d\d buffers", state.locator("header").inner_text())
    assert re.match(
        r"layers add\s+saved\s+384 MiB.*tiny_lm.py:60", state.locator("tbody tr").first.inner_text(), re.DOTALL
    )

    state.locator("svg a", has_text="saved for backward").click()
    assert re.match(r"The peak › saved for backward\s+504 MiB", state.locator("header").inner_text())
    state.locator("svg a", has_text="layers/add").click()
    panel = panel_of(sample).inner_text()
    assert all(shown in panel for shown in ("layers/add", "384 MiB", "tiny_lm.py:60"))
    sample.keyboard.press("Escape")
    sample.keyboard.press("Escape")
    assert state.get_attribute("id") == "memory-peak"


def test_a_loop_opens_into_one_trip_and_is_left_by_its_breadcrumb_or_back(sample):
    sample.set_viewport_size(PHONE)
    state = sample.locator("native=#timeline .state").filter(visible=True)
    for leave in (sample.go_back, state.get_by_role("link", name="The step").click):
        state.locator(".loops a").first.click()
        assert re.match(r"The step › layers ×12\s+One of 12 repeats of layers", state.locator("header").inner_text())
        leave()
        sample.locator("native=#timeline-0").wait_for()
    assert state.locator(".lane").first.bounding_box()["width"] > 340
    state.locator(".bars a", has_text="all-gather-start.3").click()
    panel = panel_of(sample).inner_text()
    assert all(shown in panel for shown in ("all-gather-start.3", "waiting for the all-gather", "tiny_lm.py:52"))
