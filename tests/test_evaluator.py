import numpy as np
import pytest
from helpers import module_of, sample

import inspector
from inspector.evaluate.interpreter import Deadlock, Machine
from inspector.ir import limits
from inspector.ir.errors import LimitError

BRANCHES = (
    "twice { p = s32[] parameter(0)  ROOT r = s32[] add(p,"
    " p) }\nminus { p = s32[] parameter(0)  ROOT r = s32[] negate(p) }"
)
GRID = "x = s32[2,3] constant({{1,2,3},{4,5,6}})  "


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = s32[3] constant({-7,7,1})  b = s32[3] constant({2,-2,0})  r = s32[3] divide(a, b)", [-3, -3, -1]),
        ("a = s32[2] constant({-7,7})  b = s32[2] constant({2,0})  r = s32[2] remainder(a, b)", [-1, 7]),
        ("a = s8[2] constant({-8,1})  b = s8[2] constant({1,9})  r = s8[2] shift-right-logical(a, b)", [124, 0]),
        ("a = f32[4] constant({1e10,-1e10,nan,-1.9})  r = s8[4] convert(a)", [127, -128, 0, -1]),
        ("a = f32[] constant(257)  b = bf16[] convert(a)  r = f32[] convert(b)", 256),
        ("a = f32[] constant(1)  r = u32[] bitcast-convert(a)", 0x3F800000),
        ("a = f32[2] constant({2.5,-0.5})  r = f32[2] round-nearest-afz(a)", [3, -1]),
        (
            GRID + "z = s32[] constant(0)  r = s32[2,5] pad(x, z), padding=0_0x-1_1_1",
            [[0, 2, 0, 3, 0], [0, 5, 0, 6, 0]],
        ),
        (GRID + "i = s32[] constant(9)  r = s32[1,2] dynamic-slice(x, i, i), dynamic_slice_sizes={1,2}", [[5, 6]]),
        (GRID + "r = s32[2,2] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}", [[14, 32], [32, 77]]),
        (
            "x = f32[1,4,1] constant({{{1},{2},{3},{4}}})  k = f32[3,1,1] constant({{{1}},{{10}},{{100}}})"
            "  c = f32[1,4,1] convolution(x, k), window={size=3 pad=1_1},"
            " dim_labels=b0f_0io->b0f  r = f32[4] reshape(c)",
            [210, 321, 432, 43],
        ),
        (
            "x = f32[3] constant({0,0,0})  i = s32[4] constant({2,0,2,7})  u ="
            " f32[4] constant({1,2,3,4})  r = f32[3] scatter(x, i, u),"
            " update_window_dims={}, inserted_window_dims={0},"
            " scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
            [2, 0, 4],
        ),
        ("i = s32[] constant(5)  r = s32[] conditional(i, i, i), branch_computations={twice, minus}", -5),
        (
            "p = pred[] constant(true)  i = s32[] constant(5)  r = s32[] conditional(p,"
            " i, i), true_computation=twice, false_computation=minus",
            10,
        ),
    ],
)
def test_values(body, expected):
    assert Machine(module_of(body, callees=BRANCHES)).run([]).tolist() == expected


def test_devices_share_only_messages():
    result = inspector.partition_module(inspector.load(sample("halo_convolution")))
    inputs = [np.ones(parameter.shape.dims, np.float32) for parameter in result.module.entry.parameters]
    lost = inspector.parse(result.text.replace("channel_id=2", "channel_id=9", 2))
    with pytest.raises(Deadlock, match="device 1"):
        Machine(lost).run(inputs)


def test_endless_loops_and_huge_arrays_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "EVALUATOR_LOOP_STEPS", 10)
    forever = "forever { p = s32[] parameter(0)  ROOT t = pred[] constant(true) }\n" + BRANCHES
    for body in (
        "i = s32[] constant(1)  r = s32[] while(i), condition=forever, body=minus",
        "r = f32[1000000,1000000] iota(), iota_dimension=0",
    ):
        with pytest.raises(LimitError):
            Machine(module_of(body, callees=forever)).run([])
