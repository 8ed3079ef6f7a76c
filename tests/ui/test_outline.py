"""The first screen: the outline, the scope, and the layout."""

import threading

import pytest
from driving import opened

from inspector.chips.chip_files import load_chip
from inspector.files.dump_folder import choose_file
from inspector.render.terminal.table_layout import share_bar
from inspector.session.document import LoadOptions
from inspector.session.open import open_document
from widgets.overview import Overview, first_site
from widgets.rows.call_tree import CallTree, trip_counts
from widgets.workers import Background, Finished

PARAMETERS = "\n".join(f"  unused{n} = f32[] parameter({n + 1})" for n in range(60))
MODEL = f"""HloModule model

step {{
  state = (f32[64,64], f32[64,192]) parameter(0)
  h = f32[64,64] get-tuple-element(state), index=0
  w = f32[64,192] get-tuple-element(state), index=1
  mixed = f32[64,64] dot(h, h), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}},
    metadata={{op_name="jit(f)/layers/while/body/attn/dot_general"}}
  up = f32[64,192] dot(mixed, w), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}},
    metadata={{op_name="jit(f)/layers/while/body/mlp/dot_general"}}
  ROOT next = (f32[64,64], f32[64,192]) tuple(mixed, up)
}}

more {{
  state = (f32[64,64], f32[64,192]) parameter(0)
  ROOT yes = pred[] constant(true)
}}

ENTRY main {{
  start = (f32[64,64], f32[64,192]) parameter(0)
{PARAMETERS}
  ROOT loop = (f32[64,64], f32[64,192]) while(start), condition=more, body=step,
    backend_config={{"known_trip_count":{{"n":"12"}}}}, metadata={{op_name="jit(f)/layers/while"}}
}}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.hlo").write_text(MODEL)
    return tmp_path / "model.hlo"


def document_of(path, **options):
    return open_document(choose_file(str(path)), LoadOptions(**options))


def text_of(line):
    return "".join(piece.text for piece in line)


def test_the_outline_shows_shares_and_repeats_at_any_width(path):
    tree = Overview.of(document_of(path)).tree
    open_keys = tree.heaviest_that_fit(10)
    rows = tree.visible(open_keys)

    def drawn(width):
        return [text_of(tree.line(row, row.key in open_keys, False, 14, width)) for row in rows]

    assert [row.split() for row in drawn(28)[:3]] == [
        ["▾", "layers", "×12", "████████", "100%"],
        ["attn", "██", "25%"],
        ["mlp", "██████", "75%"],
    ]
    assert all(len(row) == width for width in (20, 28, 60) for row in drawn(width))
    assert tree.description(tree.by_key["layers/mlp"]).startswith("layers/mlp · 18.9 MFLOP")
    assert share_bar(0.55, 5) == "██▊  "


def test_a_collective_shows_its_share_of_the_bytes_sent_where_it_has_no_other(path):
    path.write_text("""HloModule m, num_partitions=2
    ENTRY main {
      x = f32[8,8] parameter(0)
      y = f32[8,8] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT z = f32[8,8] collective-permute(y), channel_id=1, source_target_pairs={{0,1},{1,0}}
    }""")
    tree = Overview.of(document_of(path)).tree
    [row] = [row for row in tree.by_key.values() if row.part and row.part.bytes_sent]
    assert text_of(tree.line(row, False, False, 30, 30)).endswith(" 100% sent")
    assert text_of(tree.line(row, False, False, 30, 48)).endswith(" 100%")


def test_shares_are_of_time_once_a_chip_is_known(path):
    assert Overview.of(document_of(path)).tree.measures[0] == "flops"
    assert Overview.of(document_of(path, chip=load_chip("h100"))).tree.measures[0] == "time"


def test_computations_are_named_for_their_role(path):
    document = document_of(path)
    tree = CallTree(document)
    rows = [text_of(tree.line(node, True, 34, trip_counts(document.index))) for node in tree.visible({"main"})]
    assert sorted(" ".join(row.split()) for row in rows[1:]) == [
        "while body ×12 step 6",
        "while condition more 2",
        "▾ entry main 62",
    ]


async def test_a_scope_outlasts_a_reload_and_a_new_chip_until_escape(path):
    async with opened(path, size=(100, 30)) as ui:
        state, panes = ui.app.state, ui.app.main.panes
        assert (panes.view.TITLE, "as if on h100" in ui.lines[0]) == ("Overview", True)
        panes.focused.lead_to(state.overview.tree.by_key["layers/attn"].part)
        await ui.do("Narrow the text")
        assert (ui.selected, state.scope.part.path) == ("mixed", "layers/attn")
        path.write_text(MODEL.replace("mixed", "blended"))
        await ui.do("Read the file")
        assert "blended" in {inst.name for inst in state.scope.instructions}
        await ui.burst("do:the chip", "none.toml", "enter")
        assert "none.toml" in ui.screen
        await ui.burst("do:the chip", "b200", "enter")
        assert "as if on b200" in ui.screen and state.scope.part.seconds and not state.is_edited
        await ui.burst("do:mesh", "data=3", "enter")
        assert "has 3 devices, but the module has 1" in ui.screen and state.document.mesh is None
        await ui.press("escape")
        assert state.scope is None


async def test_undo_keeps_a_chip_that_was_set_after_the_edit(path):
    async with opened(path, size=(80, 24)) as ui:
        await ui.burst("6i", "home", "/**/", "enter", "do:the chip", "b200", "enter")
        assert ui.app.state.is_edited
        await ui.press("u")
        assert (ui.app.state.is_edited, ui.app.state.document.chip.name) == (False, "b200")


async def test_a_late_outline_leaves_the_selection_once_a_key_is_pressed(path, monkeypatch):
    may_finish = threading.Event()
    of = Overview.of
    monkeypatch.setattr(Overview, "of", lambda document: may_finish.wait(20) and of(document))
    monkeypatch.setattr("driving.Driver.settle", lambda ui: ui.until("verifies"))
    async with opened(path, size=(80, 24)) as ui:
        monkeypatch.undo()
        ui.send("6")
        await ui.until("i edit")
        may_finish.set()
        await ui.settle()
        assert ui.selected == first_site(ui.app.state.document).instruction.name == "mixed"


async def test_borders_drag_and_stay_where_they_are_put(path):
    async def drag(start, end):
        await ui.pilot.mouse_down(offset=start)
        await ui.pilot.hover(offset=end)
        await ui.pilot.mouse_up(offset=end)
        await ui.press("1", "6")

    async with opened(path, size=(120, 30), panel="problems") as ui:
        text = ui.app.main.panes.text
        width, top = text.computations.outer_size.width, text.panel.region.y
        await drag((width, 8), (width + 9, 8))
        await drag((100, top), (100, top - 5))
        assert (text.computations.outer_size.width, text.panel.region.y) == (width + 9, top - 5)


async def test_tab_goes_round_every_pane_and_a_narrow_screen_is_left_to_the_source(path):
    async with opened(path, size=(80, 24), panel="problems") as ui:
        panes, visited = ui.app.main.panes, []
        for _ in range(6):
            await ui.press("tab")
            visited.append(ui.app.focused.id)
        assert visited == ["problems", "channels", "aliases", "sharding", "computations", "source"]
        assert panes.text.source.outer_size.width == 80


async def test_analyses_of_the_whole_module_take_turns(monkeypatch):
    started = []
    background = Background(owner=None)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: None)
    monkeypatch.setattr("widgets.workers.as_ui_job", lambda work: started.append(work.args[0].lane))
    background.hold_turns(True)
    for lane in ("tips", "outline", "search"):
        background.run(lane, lane.upper, done=str, failed=str)
    assert started == ["search"]
    background.hold_turns(False)
    assert started == ["search", "outline"]
    await background.deliver(Finished(background._newest["outline"]))
    assert started == ["search", "outline", "tips"]
