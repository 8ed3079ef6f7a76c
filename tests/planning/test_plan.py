import shlex

import pytest
from planning.models import mlp, sharded

import inspector
from inspector.api.arguments import document_of
from inspector.planning.globs import as_globs
from inspector.planning.model import model_of
from inspector.planning.roles import roles_of

LARGE = {"batch": 1024, "width": 65536, "hidden": 131072}  # 128 GiB of weights and momentum


def index_of(text):
    return document_of(inspector.parse(text)).index


@pytest.mark.parametrize("is_sharded", [True, False])
def test_roles_are_told_from_the_dataflow(is_sharded):
    index = index_of(mlp(is_sharded=is_sharded))
    roles, (up, *_, x) = roles_of(index), model_of(index).arguments
    assert {one.name for one in roles.weights} == {"params['up']", "params['down']"}
    assert {one.name for one in roles.optimizer_state} == {"momentum['up']", "momentum['down']"}
    assert (roles.batch_dim(x.value), roles.batch_dim(up.value)) == (0, None)
    assert roles.tensor_sizes(4) == {roles.sizes_of(up.value)[1]}


def test_shardings_are_written_as_few_globs():
    arguments = model_of(index_of(mlp())).arguments
    split = (("data",),)
    assert as_globs({"params['up']": split, "momentum['up']": split}, arguments) == {"*['up']": split}
    assert as_globs({"momentum['up']": (), "momentum['down']": ()}, arguments) == {"momentum*": ()}
    assert as_globs({"params['up']": ()}, arguments) == {"params*['up']": ()}


def test_plans_are_fastest_first_and_what_if_gives_the_same_figures():
    plans = inspector.plan(mlp(batch=8192), chip="h100", devices=16, top=4).plans
    assert [plan.devices for plan in plans] == [16] * 4
    assert [plan.seconds for plan in plans] == sorted(plan.seconds for plan in plans)
    for plan in plans:
        again = inspector.what_if(mlp(batch=8192), chip="h100", **plan.change).changed
        assert (again.seconds, again.peak_bytes, again.mesh) == (plan.seconds, plan.peak_bytes, plan.mesh)
        assert plan.change["donate"] == ["params*", "momentum*"]


def test_the_best_is_no_slower_than_any_mesh_with_the_own_shardings():
    text = mlp(batch=8192)
    best = inspector.plan(text, chip="h100", devices=32).plans[0]
    meshes = [{"data": 32 // size, "model": size} for size in (1, 2, 4, 8, 16, 32)]
    assert best.seconds <= min(inspector.what_if(text, chip="h100", mesh=mesh).changed.seconds for mesh in meshes)


def test_a_module_without_shardings_gets_data_parallel_and_fsdp_plans():
    answer = inspector.plan(mlp(batch=2**17, is_sharded=False), chip="h100", devices=8, top=20)
    on_data = {plan.description: plan for plan in answer.plans if plan.mesh == {"data": 8}}
    assert on_data.keys() == {"data parallel", "ZeRO-1", "FSDP"}
    weights = {name: plan.argument_bytes - 2**17 * 4096 // 8 for name, plan in on_data.items()}
    assert weights == {"data parallel": 64 * 2**20, "ZeRO-1": 36 * 2**20, "FSDP": 8 * 2**20}
    assert on_data["data parallel"].matmul_flops == 5 * 2 * 2**17 * 1024 * 4096 // 8


def test_a_plan_that_does_not_fit_is_not_listed_and_the_reason_is_given():
    answer = inspector.plan(mlp(**LARGE), chip="h100", devices=8)
    assert all(plan.fits for plan in answer.plans)
    reasons = {other.description: other.reason for other in answer.others}
    assert "past the chip's 79.1 GiB, and its arguments alone take 128" in reasons["data parallel"]


def test_if_nothing_fits_the_closest_is_named(cli, saved):
    outcome = cli("plan", saved(mlp(**LARGE)), "--chip=tpu-v5e", "--devices=4")
    assert outcome.status == 0
    assert " fits on 4 devices of tpu-v5e. The closest is " in outcome.out


def test_the_largest_batch_fits_and_a_larger_one_is_not_sure_to():
    answer = inspector.plan(mlp(), chip="h100", largest=512)
    best = answer.plans[0]
    assert best.fits
    assert best.change["resize"] == {"512": answer.largest}
    assert not inspector.plan(mlp(), chip="h100", resize={512: answer.largest // 800 * 808}).plans[0].fits


def test_the_printed_flags_make_the_plan(cli, saved):
    path = saved(mlp(is_sharded=False))
    arguments = ["plan", path, "--chip=h100", "--devices=16"]
    lines = cli(*arguments).out.splitlines()
    flags = shlex.split(lines[lines.index("Plan 1 as flags of what-if") + 1])
    changed = cli("what-if", path, "--chip=h100", *flags, "--format=json").data["changed"]
    assert changed.items() <= cli(*arguments, "--format=json").data["plans"][0].items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give --chip"),
        (["--chip=h100", "--devices=7"], "no plan works on 7 devices: dimension 0 of x is 512"),
        (["--chip=h100", "--largest=9"], "no argument has a dimension of 9"),
        (["--chip=h100", "--largest=512", "--resize=512=8"], "cannot be both given and searched for"),
    ],
)
def test_a_search_that_cannot_work_is_refused_with_its_cause(cli, saved, flags, message):
    outcome = cli("plan", saved(mlp()), *flags)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_small_argument_that_does_not_divide_among_more_devices_is_replicated():
    table = "table = f32[2,16] parameter(5), " + sharded("data", None) + ', metadata={op_name="table"}'
    text = mlp(batch=8192).replace("      h = ", f"      {table}\n      h = ")
    plans = inspector.plan(text, chip="h100", devices=64, top=20).plans
    on_data = [plan for plan in plans if plan.mesh["data"] == 64]
    assert on_data and all(plan.change["shard"]["table"] == [] for plan in on_data)
