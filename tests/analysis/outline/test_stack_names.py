import re

import pytest

import inspector
from inspector.api.arguments import document_of
from inspector.program.scopes import place_of
from tests.stacks import with_stacks

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")

DOT = "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
STEP = "m.py:99 <module> > m.py:90 step"
MODEL = f"{STEP} > m.py:80 loss > m.py:70 Model.__call__"
LAYERS = {"attn.qkv": "m.py:60 Block.__call__ > m.py:40 Attention.__call__"} | {
    f"mlp.{name}": f"m.py:61 Block.__call__ > m.py:{line} Mlp.__call__" for name, line in (("up", 50), ("down", 51))
}


def unrolled(
    layers,
    scope=lambda number: "",
    weight="model.blocks[{}].{}.value",
    stack=lambda frames: f"{MODEL} > {frames} > m.py:2 matmul",
):
    rows = ['v0 = f32[8,8] parameter(0), metadata={op_name="x"}']
    weights = [(number, path, frames) for number in range(layers) for path, frames in LAYERS.items()]
    for at, (number, path, frames) in enumerate(weights, 1):
        name = f"jit(step)/{scope(number)}dot_general"
        rows.append(f'w{at} = f32[8,8] parameter({at}), metadata={{op_name="{weight.format(number, path)}"}}')
        rows.append(f"v{at} = f32[8,8] dot(v{at - 1}, w{at}), {DOT}, @{{{name} | {stack(frames)}}}")
    update = f"{STEP} > site-packages/optax/_src/update.py:4 apply_updates"
    rows.append(f"ROOT new = f32[8,8] add(w1, v{len(weights)}), @{{jit(step)/add | {update}}}")
    text = with_stacks("ENTRY main {\n" + "\n".join(rows) + "\n}")
    # On a GPU, no two instructions have the same metadata.
    return inspector.parse(re.sub(" stack_frame_id", lambda at: f' scheduling_name="n{at.start()}"{at[0]}', text))


def parts(module):
    return {part.path: part.repeats for part in inspector.outline(module).root.walk() if part.is_scope}


def test_parts_are_named_for_classes_and_matmuls_for_their_weights():
    assert parts(unrolled(3)) == {"Attention": 3, "Mlp": 3, "Mlp/up": 1, "Mlp/down": 1, "optimizer": 1}


def test_weights_that_are_only_numbered_name_nothing_and_layers_are_still_counted():
    assert parts(unrolled(3, weight="args[0].states[{}]")) == {"Attention": 3, "Mlp": 3, "optimizer": 1}


@pytest.mark.parametrize(("inner", "name"), [("", "Attention"), ("1/4/", "Attention_1")])
def test_scopes_that_are_only_numbers_are_layers_around_the_classes(inner, name):
    found = parts(unrolled(3, scope=lambda number: f"{number}/{inner}"))
    assert (found["layer_{0-2}"], found[f"layer_{{0-2}}/{name}"]) == (3, 1)


def test_the_field_that_holds_every_weight_names_none():
    assert "Mlp/up" in parts(unrolled(2, weight="model.blocks[{}].{}.value.data_array"))


def test_equinoxs_own_scopes_do_not_hide_the_users_classes():
    linear = "site-packages/equinox/nn/_linear.py:97 Linear.__call__"
    assert "Mlp/up" in parts(
        unrolled(2, scope=lambda number: "eqx.nn.Linear/", stack=lambda frames: f"{MODEL} > {frames} > {linear}")
    )


def test_the_users_scopes_stand():
    assert set(parts(unrolled(2, scope=lambda number: "trunk/"))) == {"trunk"}


def test_with_one_function_for_everything_the_weights_paths_name_the_parts():
    module = unrolled(3, stack=lambda frames: f"{STEP} > {frames.rpartition(' > ')[2].split()[0]} forward")
    assert parts(module) == {"attn": 3, "attn/qkv": 1, "mlp": 3, "mlp/up": 1, "mlp/down": 1}


@pytest.mark.parametrize("callers", ["", f"{MODEL} > m.py:90 step > m.py:80 loss > m.py:70 Model.__call__ > "])
def test_a_loops_body_has_one_scope_before_and_after_inlining(callers):
    body = f"{callers}m.py:69 Model.__call__.<locals>.body > {LAYERS['mlp.up']}"
    text = f"""
    body {{
      x = f32[8,8] parameter(0)
      ROOT y = f32[8,8] dot(x, x), {DOT}, @{{jit(step)/while/body/dot_general | {body}}}
    }}
    more {{
      state = f32[8,8] parameter(0)
      ROOT yes = pred[] constant(true)
    }}
    ENTRY main {{
      a = f32[8,8] parameter(0)
      ROOT loop = f32[8,8] while(a), condition=more, body=body, @{{jit(step)/while | {MODEL}}}
    }}"""
    module = inspector.parse(with_stacks(text))
    assert place_of(document_of(module).index, module.computations[0].root).path == "Block/Mlp"
