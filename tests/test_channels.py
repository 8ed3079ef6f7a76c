import pytest
from helpers import module_of, names, sample

import inspector


@pytest.mark.parametrize(("ids", "free"), [([], 1), ([0], 1), ([1, 7], 8)])
def test_the_next_id_is_past_all_that_are_used_anywhere(ids, free):
    uses = "".join(f"  r{n} = f32[] all-reduce(p), channel_id={n}, to_apply=sum" for n in ids)
    module = module_of(
        "x = f32[] parameter(0)  y = f32[] all-reduce(x), to_apply=sum",
        callees=f"uncalled {{ p = f32[] parameter(0){uses} }}",
    )
    assert inspector.next_channel_id(module) == free


@pytest.mark.parametrize(
    ("call", "groups", "pairs"),
    [
        ("all-reduce(x), replica_groups={{1,0}}, to_apply=sum", [(3, 4, 5, 0, 1, 2)], []),
        (
            "all-reduce(x), replica_groups={{0,4},{1,5},{3,2}}, use_global_device_ids=true, to_apply=sum",
            [(0, 4), (1, 5), (3, 2)],
            [],
        ),
        ("all-to-all(x), dimensions={0}, replica_groups={{2,1,0}}", [(2, 1, 0), (5, 4, 3)], []),
        ("collective-permute(x), source_target_pairs={{1,0},{2,1}}", [], [(1, 0), (2, 1), (4, 3), (5, 4)]),
    ],
)
def test_ids_expand_to_devices(call, groups, pairs):
    (channel,) = inspector.channels(
        module_of(f"x = f32[6] parameter(0)  r = f32[6] {call}, channel_id=1", "replica_count=2, num_partitions=3")
    )
    assert (channel.groups, channel.pairs) == (groups, pairs)


def test_without_a_channel_the_ids_are_replicas():
    module = module_of(
        "x = f32[6] parameter(0)  r = f32[6] all-reduce(x), replica_groups={{1,0}}, to_apply=sum",
        "replica_count=2, num_partitions=3",
    )
    assert inspector.collectives(module)[0].route.groups == [(3, 0), (4, 1), (5, 2)]


def test_a_send_is_paired_with_its_receive(cli):
    transfer = inspector.channels(inspector.load(sample("channels")))[0]
    assert (transfer.kind, transfer.shape.plain, transfer.pairs, transfer.clash) == (
        "send/recv",
        "f32[64,32]",
        [(0, 1)],
        None,
    )
    assert names(transfer.instructions) == ["receive", "transmit", "received", "transmitted"]
    assert "transmit → receive" in cli("channels", sample("channels")).out


def test_a_clash_is_reported_though_the_command_answers(cli):
    outcome = cli("channels", sample("broken_channels"), "--format", "json")
    assert (outcome.status, "has 1 error" in outcome.err, outcome.data["next_channel_id"]) == (0, True, 2)
    assert "different types" in outcome.data["channels"][0]["clash"]
