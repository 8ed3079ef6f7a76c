"""The report's graphs, used in headless Chromium."""

import pytest
from browsing import PHONE, panel_of
from helpers import DATA

CHAPTERS = ["model", "devices"]
SMALLEST_TEXT = """svg => Math.min(...[...svg.querySelectorAll("text")].map(
    text => text.getAttribute("font-size") * text.getScreenCTM().a))"""


@pytest.fixture
def unnamed_loss(report_of):
    return report_of(DATA / "graphs" / "unnamed_loss.hlo")


def shown(page, chapter="model"):
    return page.locator(f"native=#{chapter} .state").filter(visible=True)


def box(page, text, chapter="model"):
    return shown(page, chapter).locator("svg a", has_text=text).first


def test_a_box_opens_down_to_a_fusions_body_and_every_way_back_works(sample):
    box(sample, "26% of flops").click()
    assert shown(sample).locator(".crumbs").inner_text() == "Model graph › mlp/down"
    assert "2 matmuls · tiny_lm.py:53 · takes 5.83 ms" in shown(sample).locator("header").inner_text()
    assert shown(sample).locator("svg a", has_text="dot fusion").count() == 2
    box(sample, "gemm_fusion_dot.42").focus()
    sample.keyboard.press("Enter")
    body = "Model graph › mlp/down › dot fusion"
    assert shown(sample).locator(".crumbs").inner_text() == body
    sample.reload()
    assert shown(sample).locator(".crumbs").inner_text() == body
    box(sample, "ROOT").click()
    assert " dot(" in panel_of(sample).inner_text()
    for _ in range(2):
        sample.keyboard.press("Escape")
    assert shown(sample).locator(".crumbs").inner_text() == "Model graph › mlp/down"
    shown(sample).get_by_role("link", name="Model graph").click()
    sample.wait_for_function("() => document.activeElement.matches('svg a')")
    assert "26% of flops" in sample.locator("native=:focus").text_content()
    sample.go_back()
    assert shown(sample).locator(".crumbs").inner_text() == "Model graph › mlp/down"


def test_the_weight_update_is_the_optimizer_and_a_group_opens_on_all_its_members(visit, unnamed_loss):
    page = visit(unnamed_loss)

    def opened_by(link):
        link.click()
        return panel_of(page).inner_text()

    assert box(page, "loss.py:").locator("text").first.text_content() == "loss"
    box(page, "weight update").click()
    inside = shown(page).text_content() + opened_by(shown(page).locator(".whole"))
    assert "optimizer.py:" in inside and "loss.py" not in inside
    shown(page).get_by_role("link", name="Model graph").click()
    arrays = opened_by(box(page, "2 arrays"))
    assert "params.up" in arrays and "params.down" in arrays
    assert "partial" in opened_by(box(page, "forecast"))


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_graph_opens_readable_zooms_enlarges_and_prints_whole(visit, tiny_lm, chapter):
    page = visit(tiny_lm, f"#{chapter}")
    graph, svg = page.locator(f"native=#{chapter} .graph"), shown(page, chapter).locator("svg")
    assert svg.evaluate(SMALLEST_TEXT) >= 11
    graph.get_by_role("button", name="Fit").click()
    whole = svg.bounding_box()
    assert whole["height"] < 800
    for leave in (lambda: page.keyboard.press("Escape"), page.go_back):
        graph.get_by_role("link", name="Enlarge").click()
        assert graph.bounding_box() == {"x": 0, "y": 0, "width": 1280, "height": 800}
        leave()
        assert graph.bounding_box()["x"] > 0
    graph.get_by_role("button", name="Zoom in").evaluate("button => { for (let n = 0; n < 6; n++) button.click() }")
    before = svg.bounding_box()
    assert before["width"] > 5 * whole["width"]
    page.mouse.move(700, 500)
    page.mouse.down()
    page.mouse.move(650, 400)
    page.mouse.up()
    assert (svg.bounding_box()["x"], svg.bounding_box()["y"]) == (before["x"] - 50, before["y"] - 100)
    assert panel_of(page).count() == 0
    page.emulate_media(media="print")
    printed, frame = svg.bounding_box(), svg.locator("..").bounding_box()
    assert printed["width"] <= frame["width"] and printed["height"] <= min(frame["height"], 800)


def test_a_swipe_over_a_graph_scrolls_the_page(visit, unnamed_loss):
    page = visit(unnamed_loss, viewport=PHONE, has_touch=True, is_mobile=True)
    touch = page.context.new_cdp_session(page)
    for chapter in CHAPTERS:
        shown(page, chapter).locator("svg").evaluate("svg => svg.scrollIntoView()")
        assert page.evaluate("document.elementFromPoint(200, 400).closest('.viewport') !== null")
        before = page.evaluate("scrollY")
        for kind, y in (("touchStart", 400), ("touchMove", 300), ("touchMove", 200), ("touchCancel", None)):
            points = [{"x": 200, "y": y}] if y else []
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_function("before => scrollY > before + 100", arg=before)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_an_address_that_is_pasted_while_a_box_is_open_leads_to_its_own_section(sample):
    box(sample, "26% of flops").click()
    sample.evaluate("() => { location.hash = 'collectives' }")
    sample.wait_for_function("() => !document.querySelector('#model .state.open[data-up]')")
    sample.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert 0 <= sample.locator("native=#collectives").bounding_box()["y"] < 200
