"""The HTML report, used in headless Chromium."""

import html
import re

import pytest
from browsing import DESKTOP, PHONE, panel_of
from building_profiles import TPU_V5E, Plane, space_with
from building_protos import array, entry_with, instruction, tuple_of
from helpers import text_of
from report_links import check_links

FIRST_STAGE = "sample_modules/tiny_lm/module_0001.jit_train_step.before_optimizations.txt"


@pytest.fixture(scope="module")
def copies(report_of, tmp_path_factory):
    """The report of a profile with three alike copies, whose waits take 100, 200 and 300 µs."""
    shape = array(1024, 1024)
    pending = tuple_of(shape, shape, array(element="U32"))
    steps = [instruction(2, "broadcast", 1, shape=shape, dimensions=[])]
    events = []
    for number in (1, 2, 3):
        steps.append(instruction(2 * number + 1, "copy-start", 2 * number, name=f"copy-start.{number}", shape=pending))
        steps.append(instruction(2 * number + 2, "copy-done", 2 * number + 1, name=f"copy-done.{number}", shape=shape))
        events += [(f"copy-start.{number}", 400 * number, 1), (f"copy-done.{number}", 400 * number + 1, 100 * number)]
    module = entry_with(*steps, name="jit_step")
    module.computations[-1].instructions[0].shape.ClearField("dimensions")
    module.computations[-1].instructions[0].shape.ClearField("layout")
    space = space_with({7: module})
    plane = Plane(space, "/device:TPU:0", TPU_V5E)
    plane.line(
        "XLA Ops", [(f"%{name} = …", *times, {"program_id": 7}) for name, *times in [("broadcast.2", 0, 9), *events]]
    )
    plane.line("XLA Modules", [("jit_step(7)", 0, 1600, {})])
    path = tmp_path_factory.mktemp("profile") / "step.xplane.pb"
    path.write_bytes(space.SerializeToString())
    return report_of(path)


def row_named(page, chapter, name):
    return (
        page.locator(f"native=#{chapter} td a").filter(has_text=re.compile(f"^{re.escape(name)}"), visible=True).first
    )


def has_focus(element):
    return element.evaluate("element => element === document.activeElement")


def assert_all_links_are_right(page):
    checked, faults = check_links(page, click_every=700)
    assert faults == []
    assert checked.keys() >= {"outline", "model", "cost", "memory", "members"}


def test_every_row_box_and_bar_opens_on_what_it_shows(visit, sample, copies, report_of):
    for page in (sample, visit(copies), visit(report_of("tests/data/tpu-convnet.hlo"))):
        assert_all_links_are_right(page)


def test_the_check_finds_each_kind_of_wrong_link(visit, copies, sample):
    swap = """() => ["#memory td", "#model svg", "#timeline svg"].forEach((place) => {
        const links = document.querySelectorAll(`${place} a[href^="#p"]`);
        const [first, other] = [links[0], links[4]].map((link) => link.getAttribute("href"));
        links[0].setAttribute("href", other);
        links[4].setAttribute("href", first);
    })"""
    sample.evaluate(swap)
    faults = check_links(sample, click_every=10_000).faults
    sample.evaluate(swap)
    assert {fault.partition(":")[0] for fault in faults} == {"memory", "model", "timeline"}
    for words in ("it opens on the name", "384 MiB is not among", "it shows tiny_lm.py:60 and opens on"):
        assert words in "\n".join(faults)
    page = visit(copies)
    row_named(page, "cost", "copy-done").click()
    panel_of(page).locator(".members td", has_text="300 µs").evaluate("cell => cell.textContent = '30 µs'")
    assert any("add up to" in fault for fault in check_links(page).faults)


def test_the_first_screen_has_the_finding_and_the_step_and_no_praise(sample):
    top = sample.locator("native=#top").inner_text()
    assert all(words in top for words in ("3 things to change", "tiny_lm.py:52", "predicted on h100", "waiting"))
    assert "Problems" not in top
    code = sample.locator("native=#advice pre").first.bounding_box()
    assert code["y"] + code["height"] < 800


def test_a_buffer_opens_on_its_own_name_and_line_with_callers_in_a_possible_order(sample):
    row_named(sample, "memory", "layers add").click()
    text = panel_of(sample).inner_text()
    assert re.findall(r"tiny_lm.py:(\d+)", text) == ["60", "70", "76", "79", "99"]
    assert all(words in text for words in ("layers add", "384 MiB", "x += Mlp(", " add("))
    for chain in sample.locator("native=aside .note", has_text="Called from").all_text_contents():
        lines = [int(line) for line in re.findall(r"tiny_lm.py:(\d+)", chain)]
        assert lines == sorted(set(lines))  # in this file, each function is above its caller


def test_a_group_opens_on_its_total_and_every_member(visit, copies):
    page = visit(copies)
    row_named(page, "cost", "copy-done").click()
    assert "600 µs" in panel_of(page).locator("header").inner_text()
    assert re.findall(r"\d+ µs", panel_of(page).locator(".members").inner_text()) == ["300 µs", "200 µs", "100 µs"]
    panel_of(page).get_by_role("link", name="copy-done.1").click()
    assert "copy-done(%copy-start.1)" in panel_of(page).inner_text()


def test_the_row_that_small_scopes_share_opens_on_them(sample):
    more = sample.locator("native=#cost td a", has_text="more)")
    count = int(re.fullmatch(r"\((\d+) more\)", more.inner_text())[1])
    more.click()
    assert panel_of(sample).locator(".members a").count() == count > 1


def test_a_forecast_collective_opens_on_itself_and_its_cause(visit, report_of):
    page = visit(report_of(FIRST_STAGE))
    assert_all_links_are_right(page)
    row_named(page, "collectives", "all-gather of dot_general.10").click()
    header = panel_of(page).locator("header").inner_text()
    assert all(words in header for words in ("all-gather", "1.12 GiB", "with_sharding_constraint at tiny_lm.py:52"))


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_panel_leaves_its_row_in_view_and_takes_the_focus_and_gives_it_back(sample, viewport):
    sample.set_viewport_size(viewport)
    link = row_named(sample, "collectives", "all-gather")
    link.evaluate("link => link.scrollIntoView({block: 'end'})")
    link.press("Enter")
    assert has_focus(panel_of(sample))
    row, panel = link.bounding_box(), panel_of(sample).bounding_box()
    assert row["y"] > 0 and (row["x"] + row["width"] <= panel["x"] or row["y"] + row["height"] <= panel["y"])
    assert sample.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    sample.keyboard.press("Escape")
    assert panel_of(sample).count() == 0
    assert has_focus(link)


def test_back_forward_and_reload_follow_the_panel_and_the_filter(sample):
    sample.locator("native=#collectives input").fill("reduce-scatter ")
    rows = sample.locator("native=#collectives table").first.locator("tbody tr:visible")
    matching = rows.all_inner_texts()
    assert matching and all("reduce-scatter" in row for row in matching)
    rows.first.click()
    text = panel_of(sample).inner_text()
    sample.go_back()
    assert panel_of(sample).count() == 0
    sample.go_forward()
    sample.reload()
    assert (panel_of(sample).inner_text(), rows.all_inner_texts()) == (text, matching)
    assert "chosen" in rows.first.get_attribute("class")


def test_an_address_opens_a_panel_over_an_enlarged_graph_and_escape_closes_each_in_turn(visit, copies):
    page = visit(copies, "#model-large&p0&nothing=%")
    for count in (2, 1, 0):
        assert page.locator("native=aside.open, .layer.open").count() == count
        page.keyboard.press("Escape")


def test_a_page_works_in_a_notebooks_frame_and_without_its_script(visit, copies, tmp_path):
    notebook = tmp_path / "notebook.html"
    framed = html.escape(copies.read_text())
    notebook.write_text(
        f'<meta charset="utf-8"><iframe sandbox="allow-scripts" width=1200 height=700 srcdoc="{framed}"></iframe>'
    )
    for page in (visit(notebook).frames[1], visit(copies, java_script_enabled=False)):
        row_named(page, "cost", "copy-done").click()
        assert "600 µs" in panel_of(page).inner_text()
        panel_of(page).get_by_label("Close").click()
        assert (panel_of(page).count(), page.locator("native=h1").inner_text()) == (0, "jit_step")


def test_paper_has_every_row_and_column(sample):
    sample.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins
    hidden = """() => [...document.querySelectorAll("main td")]
        .filter((cell) => !cell.closest(".state:not(.open)"))
        .filter((cell) => !cell.checkVisibility() || cell.getBoundingClientRect().right > innerWidth).length"""
    assert sample.evaluate(hidden) > 0
    sample.emulate_media(media="print")
    assert sample.evaluate(hidden) == 0


def test_gains_and_losses_differ_in_colour_and_in_words(visit, saved, report_of):
    def module(name, size, products):
        dot = "dot(y{0}, y{0}), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        dots = "  ".join(f"y{at + 1} = f32[8,8] {dot.format(at)}" for at in range(products))
        return saved(text_of(f"x = f32[{size}] parameter(0)  y0 = f32[8,8] parameter(1)  {dots}"), name)

    page = visit(report_of(module("new.hlo", 1000, 2), "--against", module("old.hlo", 9000, 1)))
    changes = [
        page.locator("native=.figure", has_text=label).locator(".change") for label in ("Peak memory", "Compute")
    ]
    assert [change.inner_text().partition(":")[0] for change in changes] == ["better", "worse"]
    assert len({change.evaluate("change => getComputedStyle(change).color") for change in changes}) == 2
    assert page.locator("native=#changes li .change").all_inner_texts() == ["worse", "better"]


def test_advice_leads_to_its_instruction_and_python_line(sample):
    sample.locator("native=#advice a").first.click()
    drawer = panel_of(sample)
    assert "all-gather-start(" in drawer.inner_text()
    assert "constrain" in drawer.locator("pre.python").first.inner_text()
    sample.keyboard.press("Escape")
    assert drawer.count() == 0


def test_collectives_sort_by_size(sample):
    table = sample.locator("native=#collectives table").first
    column = table.locator("th").all_inner_texts().index("sent") + 1
    for is_descending in (True, False):
        table.get_by_role("button", name="sent").click()
        sizes = table.locator(f"td:nth-child({column})").evaluate_all("cells => cells.map(c => +c.dataset.value)")
        assert sizes == sorted(sizes, reverse=is_descending) != sorted(sizes, reverse=not is_descending)


def test_the_outline_folds(sample):
    outline = sample.locator("native=#outline")
    outline.get_by_role("button", name="Fold all", exact=True).click()
    rows = outline.locator("tbody tr:visible")
    folded = rows.count()
    assert folded == outline.locator("tbody tr[data-depth='0']").count()
    outline.get_by_role("button", name="Fold or unfold layers").first.click()
    assert rows.count() > folded


def test_dark_is_light_on_dark(visit, copies):
    def red_of(page, name):
        return int(page.evaluate(f"getComputedStyle(document.body).{name}")[4:].partition(",")[0])

    page = visit(copies)
    for scheme, sign in (("light", 1), ("dark", -1)):
        page.emulate_media(color_scheme=scheme)
        assert sign * (red_of(page, "backgroundColor") - red_of(page, "color")) > 180


def test_markup_in_a_module_stays_text(visit, cli, saved, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    metadata = f'metadata={{op_name="jit(f)/{markup}/dot" source_file="</script></svg>{markup}.py" source_line=1}}'
    dot = f"y = f32[8,8] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {metadata}"
    cli("report", saved(text_of(f"x = f32[8,8] parameter(0)  {dot}")), "-o", "step.html")
    page = visit(tmp_path / "step.html")
    assert page.locator("native=img").count() == 0
    assert markup in page.locator("native=#outline").inner_text()
    assert markup in page.locator("native=#model svg").text_content()
