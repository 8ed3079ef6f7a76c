import pytest

from inspector.api.modules import parse
from inspector.text.metadata import source_line
from tests.stacks import with_stacks

SCRIPT = "run.py:99 <module>"


def lines(*operations):
    """Each operation is a name and a stack. Only those say what it does."""
    rows = [
        f"v{at} = f32[] negate(x), @{{jit(f)/{name} | {SCRIPT} > {stack}}}"
        for at, (name, stack) in enumerate(operations)
    ]
    module = parse(with_stacks("ENTRY main {\nx = f32[] parameter(0)\n" + "\n".join(rows) + "\n}"))
    return [str(source_line(module, inst)).rpartition("/")[2] for inst in module.entry.instructions[1:]]


def called_twice(*inside):
    return [(name, f"m.py:{line} net > {stack}") for line in (20, 21) for name, stack in inside]


@pytest.mark.parametrize(
    "inside",
    [
        [("dot_general", "m.py:2 project")],
        [("sharding_constraint", "m.py:2 pin")],
        [("convert_element_type", "m.py:1 dense"), ("dot_general", "m.py:2 dense"), ("add", "m.py:3 dense")],
        [("dot_general", "m.py:5 Dense.__call__ > m.py:2 _multiply")],
    ],
)
def test_a_shared_helper_gives_way_to_its_caller(inside):
    assert lines(*called_twice(*inside)) == ["m.py:20"] * len(inside) + ["m.py:21"] * len(inside)


@pytest.mark.parametrize(
    "inside",
    [
        [("dot_general", "m.py:2:4 mlp"), ("dot_general", "m.py:2:9 mlp")],
        [("dot_general", "m.py:2:4 layer"), ("tanh", "m.py:2:9 layer")],
        [("up/dot_general", "m.py:2 up")],
    ],
)
def test_a_block_is_no_helper_however_often_it_is_called(inside):
    assert set(lines(*called_twice(*inside), ("exp", "m.py:22 net"))[:-1]) == {"m.py:2"}


def test_a_function_with_one_caller_keeps_its_line():
    assert lines(("dot_general", "m.py:20 net > m.py:2 head"), ("tanh", "m.py:21 net")) == ["m.py:2", "m.py:21"]


def test_two_calls_on_one_line_are_two_calls():
    stacks = [f"m.py:{place} net > m.py:2 pin" for place in ("20:1", "20:8", "21")]
    assert lines(*(("sharding_constraint", stack) for stack in stacks)) == ["m.py:20", "m.py:20", "m.py:21"]


def test_an_installed_model_has_its_own_lines_under_the_users_loss():
    model = "run.py:5 loss > site-packages/zoo/net.py"
    found = lines(("dot_general", f"{model}:7 apply"), ("dot_general", f"{model}:8 apply"), ("log", "run.py:6 loss"))
    assert found == ["net.py:7", "net.py:8", "run.py:6"]


def test_one_installed_layer_in_the_users_model_is_at_the_users_line():
    layer = "m.py:5 net > site-packages/zoo/norm.py"
    found = lines(("mul", f"{layer}:7 norm"), ("rsqrt", f"{layer}:8 norm"), ("dot_general", "m.py:6 net"))
    assert found == ["m.py:5", "m.py:5", "m.py:6"]


def test_a_model_of_library_layers_alone_is_at_their_lines():
    keras = "site-packages/keras/src"
    matmul = f"{keras}/ops/numpy.py:1 matmul"
    layers = [f"{keras}/layers/{name}.py:3 {name.title()}.call > {matmul}" for name in ("dense", "embedding")]
    assert lines(*(("dot_general", stack) for stack in layers)) == ["dense.py:3", "embedding.py:3"]


def test_a_container_of_layers_is_no_source():
    run = "site-packages/zoo/net.py:7 Net.__call__ > site-packages/zoo/lists.py:3 Chain.__call__"
    helper = "site-packages/zoo/axes.py:9 mapped"
    layers = [f"{run} > site-packages/zoo/nn.py:{at} {name}.__call__ > {helper}" for at, name in enumerate("ABC", 1)]
    found = lines(*(("vmap()/tanh", stack) for stack in layers), ("exp", "run.py:5 loss"))
    assert found[:3] == ["nn.py:1", "nn.py:2", "nn.py:3"]


def test_a_librarys_ready_made_network_is_the_model():
    net = "run.py:5 forward > site-packages/haiku/_src/nets/resnet.py"
    layer = "site-packages/haiku/_src/conv.py:2 Conv.__call__"
    found = lines(*(("conv_general_dilated", f"{net}:{at} ResNet.__call__ > {layer}") for at in (7, 8)))
    assert found == ["resnet.py:7", "resnet.py:8"]


def inlined(call, first_call, inside=""):
    """The stack of an operation of a jitted function, which JAX traced at `first_call`."""
    return " > ".join(filter(None, [call, first_call, inside]))


@pytest.mark.parametrize("around", ["m.py:30 step", "m.py:30 step > m.py:40 body"])
def test_a_function_that_was_traced_once_is_at_the_line_of_each_call(around):
    first, second = (f"{around} > m.py:{line} net" for line in (20, 21))
    loop = ("while", inlined("m.py:30 step", "m.py:30 step"))
    found = lines(("lt", inlined(first, first)), ("lt", inlined(second, first)), ("dot_general", first), loop)
    assert found[:3] == ["m.py:20", "m.py:21", "m.py:20"]


def test_a_jitted_block_keeps_its_own_lines_at_each_call():
    first, second = (f"m.py:30 step > m.py:{line} net" for line in (20, 21))
    inside = [("dot_general", "m.py:2 block"), ("tanh", "m.py:3 block")]
    operations = [(name, inlined(call, first, line)) for call in (first, second) for name, line in inside]
    assert lines(*operations) == ["m.py:2", "m.py:3"] * 2
