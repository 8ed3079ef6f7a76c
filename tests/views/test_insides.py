"""What the boxes of a graph stand for, and the pictures that they open into."""

import pytest
from helpers import DATA, ROOT, module_of

import inspector
from inspector.files.dump_folder import SelectedFile
from inspector.render.html.graph import Graph
from inspector.session.document import Document, LoadOptions
from inspector.session.open import open_document
from inspector.views.graph import insides
from inspector.views.graph.boxes import Kind
from inspector.views.graph.diagram import of_model
from inspector.views.graph.elements import Tree
from inspector.views.pictures import default_picture

UNNAMED_LOSS = DATA / "graphs" / "unnamed_loss.hlo"


@pytest.fixture(scope="module")
def tiny_lm():
    return open_document(
        SelectedFile(str(next((ROOT / "sample_modules/tiny_lm").glob("*after_optimizations.txt")))), LoadOptions()
    )


def test_a_loss_that_names_no_pass_is_forward_and_no_part_of_the_update():
    document = Document(inspector.load(UNNAMED_LOSS))
    folded = of_model(document).folded
    held = {box.name: {item.inst.name for item in box.items} for box in folded.boxes}
    assert held["weight update"] == {"new_up", "new_down"}
    assert held["loss"] == {"powers", "shifted", "weighted", "loss"}
    assert [edge.source.name for edge in folded.edges if edge.target.kind is Kind.SCALAR_COLLECTIVES] == ["loss"]
    passes = {
        one.name: {step.site.instruction.name for step in one.steps} for one in Tree(document, True, {}).root.children
    }
    assert passes["update"] == {"new_up", "new_down"}
    assert {"shifted", "weighted"} <= passes["forward"]


def test_the_update_opens_on_the_optimizer_even_if_a_norm_moves_as_much(tmp_path):
    unnamed = 'sub" source_file="optimizer.py"'
    text = UNNAMED_LOSS.read_text().replace(unnamed, 'norm/sub" source_file="norm.py"', 1)
    path = tmp_path / "step.hlo"
    path.write_text(text.replace(unnamed, f"optimizer/{unnamed}"))
    [update] = (
        card for card in of_model(Document(inspector.load(path))).cards.values() if card.name == "weight update"
    )
    assert (update.source, len(update.members)) == ("optimizer.py:1", 2)


def test_an_inside_shows_every_matmul_of_its_box_and_only_its_own_work(tiny_lm):
    diagram = of_model(tiny_lm)
    found = insides.insides_of(tiny_lm, diagram)
    for box in (box for box in diagram.folded.boxes if box.kind is Kind.MATMULS):
        drawn = {card.site.instruction for id, card in found[box].cards.items() if not id.startswith("from ")}
        held = {
            tiny_lm.index.callers(tiny_lm.index.parent[inst])[0]
            if tiny_lm.index.parent[inst] in tiny_lm.index.fused
            else inst
            for inst in drawn
        }
        assert {item.inst for item in box.items if item.matmul} <= held <= {item.inst for item in box.items}


def test_the_costliest_opens_first_and_a_box_beyond_the_budget_says_how_to_draw_it(tiny_lm, monkeypatch):
    monkeypatch.setattr(insides, "MAX_CARDS", 1)
    subjects = []
    _, inside = Graph(tiny_lm, of_model).states("m", "Model", lambda subject: subjects.append(subject) or "#p")
    assert inside.subject.name == "mlp/down" and "26% of flops" in inside.subject.notes[0]
    closed = next(one for one in subjects if one.name == "mlp/up" and "2 matmuls" in one.notes[0])
    assert "--scope layers/mlp/up " in closed.notes[-1]
    assert [member.source for member in closed.members] == ["tiny_lm.py:51"] * 2


def test_in_a_small_module_a_fusion_opens_but_a_reduction_does_not():
    callees = "body { p = f32[8] parameter(0)  ROOT e = f32[8] exponential(p) }"
    body = """x = f32[8] parameter(0)  f = f32[8] fusion(x), kind=kLoop, calls=body
        z = f32[] constant(0)  r = f32[] reduce(f, z), dimensions={0}, to_apply=sum"""
    document = Document(module_of(body, callees=callees))
    [inside] = insides.insides_of(document, default_picture(document)).values()
    assert [card.name for card in inside.cards.values()] == ["parameter 0", "exponential"]
