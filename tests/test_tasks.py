import pytest
from helpers import module_of, sample

import inspector

UPDATE = (
    "update { p = f32[4096,512] parameter(0)  u = f32[1,512] parameter(1)  i = s32[]"
    " constant(0)  ROOT d = f32[4096,512] dynamic-update-slice(p, u, i, i) }"
)
PRODUCT = (
    "product { p = f32[900,2] parameter(0)  q = f32[2,900] parameter(1)  ROOT d = f32[900,900] dot(p,"
    " q), lhs_contracting_dims={1}, rhs_contracting_dims={0} }"
)


def splits(module, tasks=10, cores=16):
    return {
        one.instruction: one.partitions
        for one in inspector.assign_tasks(module, max_parallelism=tasks, host_cores=cores)
        if one.partitions
    }


@pytest.mark.parametrize(
    ("body", "callees"),
    [
        (
            "p = f32[900,2] parameter(0)  q = f32[2,900] parameter(1)  ROOT d = f32[900,900] dot(p,"
            " q), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
            "",
        ),
        (
            "p = f32[900,2] parameter(0)  q = f32[2,900] parameter(1)  ROOT f ="
            " f32[900,900] fusion(p, q), kind=kOutput, calls=product",
            PRODUCT,
        ),
        (
            "low = f32[] constant(0)  high = f32[] constant(1)  ROOT r ="
            " f32[2000000,2] rng(low, high), distribution=rng_uniform",
            "",
        ),
        (
            "token = token[] after-all()  in = (u32[9000000,2], token[]) infeed(token)"
            "  data = u32[9000000,2] get-tuple-element(in), index=0"
            "  ROOT out = token[] outfeed(data, token)",
            "",
        ),
        (
            "p = f32[4096,512] parameter(0)  u = f32[1,512] parameter(1)  ROOT f"
            " = f32[4096,512] fusion(p, u), kind=kLoop, calls=update",
            UPDATE,
        ),
    ],
    ids=["dot", "fused dot", "rng", "infeed and outfeed", "in place"],
)
def test_what_is_left_alone_and_why(body, callees):
    module = module_of(body, callees=callees)
    assert splits(module) == {}
    assert all(one.reason for one in inspector.assign_tasks(module))


@pytest.mark.parametrize(
    ("body", "partitions"),
    [
        ("x = f32[1024,1024] parameter(0)  ROOT r = f32[1024,1024] add(x, x)", (4,)),
        ("x = f32[256,256] parameter(0)  ROOT r = f32[256,256] add(x, x)", (3,)),
        (
            "x = f32[256,256] parameter(0)  z = f32[] constant(0)  ROOT r = f32[256,256]"
            " reduce-window(x, z), window={size=5x5 pad=2_2x2_2}, to_apply=sum",
            (10,),
        ),
        (
            "x = f32[1,8,64,64] parameter(0)  k = f32[8,8,3,3] parameter(1)"
            "  ROOT r = f32[1,8,64,64] convolution(x, k), window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01",
            (1, 5, 2),
        ),
    ],
)
def test_partitions_are_xlas(body, partitions):
    assert splits(module_of(body)) == {"r": partitions}


def test_the_command(cli):
    data = cli("tasks", sample("cpu_tasks"), "--host-cores", 4, "--format", "json").data
    assert (
        data["changed"],
        {one["instruction"]: one["tasks"] for one in data["instructions"] if one["partitions"]},
    ) == (True, {"residual": 2, "activated": 2})
