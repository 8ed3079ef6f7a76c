"""The HTML report, used in headless Chromium."""

from helpers import text_of


def test_advice_leads_to_its_instruction_and_python_line(visit, tiny_lm):
    page = visit(tiny_lm)
    page.locator("#advice a").first.click()
    drawer = page.locator("aside:visible")
    assert "all-gather-start(" in drawer.inner_text()
    assert "constrain" in drawer.locator("pre.python").first.inner_text()
    page.keyboard.press("Escape")
    assert drawer.count() == 0


def test_collectives_sort_by_size(visit, tiny_lm):
    table = visit(tiny_lm).locator("#collectives table").first
    column = table.locator("th").all_inner_texts().index("sent") + 1
    for is_descending in (True, False):
        table.get_by_role("button", name="sent").click()
        sizes = table.locator(f"td:nth-child({column})").evaluate_all("cells => cells.map(c => +c.dataset.value)")
        assert sizes == sorted(sizes, reverse=is_descending) != sorted(sizes, reverse=not is_descending)


def test_the_outline_folds(visit, tiny_lm):
    outline = visit(tiny_lm).locator("#outline")
    outline.get_by_role("button", name="Fold all", exact=True).click()
    rows = outline.locator("tbody tr:visible")
    folded = rows.count()
    assert folded == outline.locator("tbody tr[data-depth='0']").count()
    outline.get_by_role("button", name="Fold or unfold layers").first.click()
    assert rows.count() > folded


def test_dark_is_light_on_dark(visit, tiny_lm):
    def red_of(page, name):
        return int(page.evaluate(f"getComputedStyle(document.body).{name}")[4:].partition(",")[0])

    for scheme, sign in (("light", 1), ("dark", -1)):
        page = visit(tiny_lm, color_scheme=scheme)
        assert sign * (red_of(page, "backgroundColor") - red_of(page, "color")) > 180


def test_markup_in_a_module_stays_text(visit, cli, saved, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    metadata = f'metadata={{op_name="jit(f)/{markup}/dot" source_file="</script></svg>{markup}.py" source_line=1}}'
    dot = f"y = f32[8,8] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}, {metadata}"
    cli("report", saved(text_of(f"x = f32[8,8] parameter(0)  {dot}")), "-o", "step.html")
    page = visit(tmp_path / "step.html")
    assert page.locator("img").count() == 0
    assert markup in page.locator("#outline").inner_text()
    assert markup in page.locator("#model svg").text_content()
