import pytest
from helpers import module_of, rules_of, text_of

import inspector

START = "x = f32[4] parameter(0)  t = token[] after-all()  "


def transfers(order, pairs):
    route = f"channel_id=1, frontend_attributes={{_xla_send_recv_source_target_pairs={pairs}}}"
    steps = {
        "s": f"s = (f32[4], u32[], token[]) send(x, t), {route}",
        "S": "sd = token[] send-done(s), channel_id=1",
        "r": f"r = (f32[4], u32[], token[]) recv(t), {route}",
        "R": "rd = (f32[4], token[]) recv-done(r), channel_id=1",
    }
    return START + "  ".join(steps[step] for step in order)


@pytest.mark.parametrize(
    ("order", "pairs", "expected"),
    [
        ("rRsS", "{{0,1},{1,0}}", ["deadlock"]),
        ("sSrR", "{{0,1},{1,0}}", ["deadlock-risk"]),
        ("rsRS", "{{0,1},{1,0}}", []),
        ("rRsS", "{{0,1}}", []),
        ("rR", "{{0,1}}", ["deadlock"]),
    ],
)
def test_rings_of_transfers(order, pairs, expected):
    module = module_of(transfers(order, pairs), "is_scheduled=true, num_partitions=2")
    assert [d.rule for d in inspector.verify_module(module)] == expected


def reduction(name, operand="p", shape="f32[4]", groups="{{0,1}}"):
    return (
        f"{name} = {shape} all-reduce({operand}), channel_id=1,"
        f" replica_groups={groups}, use_global_device_ids=true, to_apply=sum"
    )


BY_DEVICE = "id = u32[] partition-id()  zero = u32[] constant(0)  choice = pred[] compare(id, zero), direction=EQ"


@pytest.mark.parametrize(
    ("choice", "other", "errors"),
    [
        (BY_DEVICE, "q = f32[4] negate(p)", ["deadlock"]),
        (BY_DEVICE, reduction("q"), []),
        ("choice = pred[] parameter(1)", "q = f32[4] negate(p)", []),
    ],
    ids=["one branch", "both branches", "decided by data"],
)
def test_a_collective_in_a_branch(choice, other, errors):
    branches = f"yes {{ p = f32[4] parameter(0)  {reduction('q')} }}\nno {{ p = f32[4] parameter(0)  {other} }}"
    body = (
        f"x = f32[4] parameter(0)  {choice}  ROOT r = f32[4] conditional(choice,"
        " x, x), true_computation=yes, false_computation=no"
    )
    assert rules_of(module_of(body, "num_partitions=2", branches)) == errors


@pytest.mark.parametrize(
    ("second", "status"),
    [
        (f"{reduction('a', 'x')}  {reduction('b', 'y', 'f32[8]')}", 0),
        (f"{reduction('b', 'y', 'f32[8]')}  {reduction('a', 'x')}", 1),
        (reduction("a", "x"), 1),
    ],
    ids=["alike", "other order", "one missing"],
)
def test_ranks(cli, saved, second, status):
    bodies = (f"{reduction('a', 'x')}  {reduction('b', 'y', 'f32[8]')}", second)
    texts = [
        text_of(f"x = f32[4] parameter(0)  y = f32[8] parameter(1)  {body}", "is_scheduled=true, num_partitions=2")
        for body in bodies
    ]
    outcome = cli("verify", "--ranks", *(saved(text, f"rank{rank}.hlo") for rank, text in enumerate(texts)))
    assert (outcome.status, "rank-mismatch" in outcome.out) == (status, bool(status))
