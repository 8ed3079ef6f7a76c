"""A slip in a call is named or forgiven, and what qualifies an answer is a warning."""

import inspect
import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy
import pytest
from helpers import ROOT, module_of, sample

import inspector

pytestmark = pytest.mark.filterwarnings("ignore::inspector.HloWarning")

DUMP = ROOT / "sample_modules" / "tiny_lm"
STEP = inspector.load(sample("train_step"))
FUNCTIONS = [one for name in inspector.__all__ if inspect.isfunction(one := getattr(inspector, name))]
REQUIRED = {"module": STEP, "old": STEP, "new": STEP, "instruction": "x", "sharding": None, "budget": {}, "text": ""}
REQUIRED["source"] = STEP


@pytest.mark.parametrize("function", [*FUNCTIONS, inspector.AliasConfig.of, inspector.DonorConfig.of])
def test_every_argument_of_a_wrong_type_is_named(function):
    parameters = inspect.signature(function).parameters
    given = {name: REQUIRED.get(name) for name, one in parameters.items() if one.default is one.empty}
    for name in parameters:
        message = "cannot load a float" if name in ("source", "against") else f"`{name}` of"
        with pytest.raises(inspector.HloError, match=message):
            function(**given | {name: 1.5})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: inspector.cost("step.hlo"), "must be Module, not 'step.hlo'; inspector.load gives one"),
        (lambda: inspector.Reachability(STEP), "`entry`"),
        (lambda: inspector.with_sharding(STEP, "x", "{replicated}"), "parse_sharding"),
        (lambda: inspector.shardings(STEP, shapes="whole"), "'global' or 'local'"),
        (lambda: inspector.cost(STEP, mesh={"data": "8"}), "whole number"),
        (lambda: inspector.cost(STEP, mesh=numpy.arange(8)), "whole number"),
        (lambda: inspector.verify_module(STEP, devices=0), "0 devices"),
        (lambda: inspector.advise(STEP, ignore=[3]), "no rule 3"),
        (lambda: inspector.load(STEP, stage="before_optimizations"), "dump folder"),
    ],
)
def test_a_slip_is_explained(call, message):
    with pytest.raises(inspector.HloError, match=message):
        call()


def test_what_is_plainly_meant_works():
    assert inspector.load(DUMP, module=1).name == inspector.load(DUMP, module=numpy.int64(1)).name == "jit_train_step"
    broken = inspector.load(sample("broken_cycle"))
    assert "cycle" not in [one.rule for one in inspector.verify_module(broken, ignore="cycle")]
    assert "forced-reshard" not in [one.rule for one in inspector.advise(inspector.load(DUMP), ignore="forced-reshard")]
    assert inspector.collectives(STEP, mesh=SimpleNamespace(shape={"data": 2, "model": 4}), axis="model")
    assert [one.rule for one in inspector.verify_module(STEP, budget={"collectives": {"all": {"count": 0}}})] == [
        "budget"
    ]


@pytest.mark.parametrize("function", [inspector.cost, inspector.outline, inspector.memory])
def test_each_caveat_is_a_warning_at_the_callers_line(function):
    module = module_of('x = f32[8] parameter(0)  ROOT y = f32[8] custom-call(x), custom_call_target="mine"')
    with pytest.warns(inspector.HloWarning) as caught:
        found = function(module)
    assert [(str(one.message), one.filename) for one in caught] == [(caveat, __file__) for caveat in found.caveats]


def test_advice_warns_of_a_rule_that_could_not_run():
    alone = inspector.parse(next(DUMP.glob("*after_optimizations.txt")).read_text())
    with pytest.warns(inspector.HloWarning, match="forced-reshard"):
        inspector.advise(alone)


AN_MLP = """
import jax, numpy, pytest, inspector
jax.config.update("jax_num_cpu_devices", 8)
mesh = jax.sharding.Mesh(numpy.array(jax.devices()).reshape(2, 4), ("data", "model"))
on = lambda *spec: jax.NamedSharding(mesh, jax.P(*spec))
array = lambda shape, *spec: jax.ShapeDtypeStruct(shape, "float32", sharding=on(*spec))
arguments = (array((1024, 4096), None, "model"), array((4096, 1024), "model")), array((16384, 1024), "data")

def step(axis):
    def loss(w, x):
        hidden = jax.lax.with_sharding_constraint(jax.nn.relu(x @ w[0]), on("data", axis))
        return ((hidden @ w[1]) ** 2).sum()
    return jax.grad(loss)

check_constraints(step("model"), *arguments)
with pytest.raises(AssertionError):
    check_constraints(step(None), *arguments)
with pytest.warns(inspector.HloWarning, match="forced-reshard"):
    inspector.advise(inspector.load(jax.jit(step(None)).lower(*arguments).compile()), mesh=mesh)
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_the_manuals_check_fails_on_a_wrong_constraint():
    manual = (ROOT / "docs/python.md").read_text()
    check = manual[manual.index("def check_constraints") :].partition("```")[0]
    done = subprocess.run([sys.executable, "-c", check + AN_MLP], env=os.environ | {"JAX_PLATFORMS": "cpu"})
    assert done.returncode == 0
