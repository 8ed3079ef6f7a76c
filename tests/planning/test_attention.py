import json

import pytest

import inspector


def gemm(shape, workspace, operands, summed):
    numbers = {"lhs_contracting_dimensions": ["2"], "rhs_contracting_dimensions": [str(summed)]}
    numbers |= {"lhs_batch_dimensions": ["0"], "rhs_batch_dimensions": ["0"]}
    config = json.dumps({"gemm_backend_config": {"dot_dimension_numbers": numbers}})
    call = f'custom-call({operands}), custom_call_target="__cublas$gemm", backend_config={config}'
    return f"({shape}, s8[{workspace}]) {call}"


@pytest.mark.filterwarnings("ignore::inspector.HloWarning")
@pytest.mark.parametrize("workspace", [1 << 10, 32 * 512 * 512, 1 << 25], ids=["smaller", "as large", "larger"])
def test_a_librarys_workspace_is_not_taken_for_the_scores(workspace):
    scores = "f32[32,512,512]"
    module = inspector.parse(f"""HloModule m, is_scheduled=true
    add {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT sum = f32[] add(a, b) }}
    ENTRY main {{
      x = f32[32,512,64] parameter(0)
      first = {gemm(scores, workspace, "x, x", 2)}
      scores = {scores} get-tuple-element(first), index=0
      e = {scores} exponential(scores)
      zero = f32[] constant(0)
      sums = f32[32,512] reduce(e, zero), dimensions={{2}}, to_apply=add
      wide = {scores} broadcast(sums), dimensions={{0,1}}
      p = {scores} divide(e, wide)
      second = {gemm("f32[32,512,64]", workspace, "p, x", 1)}
      ROOT y = f32[32,512,64] get-tuple-element(second), index=0
    }}""")
    (advice,) = [one for one in inspector.advise(module, chip="h100") if one.rule == "unfused-attention"]
    assert f"scores of {scores} " in advice.message
