import random
from itertools import combinations, pairwise, product

import pytest
from helpers import module_of, names, sample

from inspector import Reachability


def graph_of(inputs):
    lines = (
        f'n{node} = () custom-call({", ".join(f"n{source}" for source in sources)}), custom_call_target="f"'
        for node, sources in inputs.items()
    )
    return Reachability(module_of("  ".join(lines)).entry)


def reached_from(inputs, start):
    found = {start}
    for _ in inputs:
        found |= {node for node, sources in inputs.items() if found.intersection(sources)}
    return found


@pytest.mark.parametrize("seed", range(40))
def test_against_brute_force_on_random_cyclic_graphs(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 9)
    inputs = {node: rng.choices(range(count), k=rng.randint(0, 2)) for node in range(count)}
    graph, reached = graph_of(inputs), {node: reached_from(inputs, node) for node in inputs}
    for a, b in product(inputs, repeat=2):
        path = [int(name[1:]) for name in names(graph.path(f"n{a}", f"n{b}"))]
        assert graph.reachable(f"n{a}", f"n{b}") == bool(path) == (b in reached[a])
        assert all(source in inputs[node] for source, node in pairwise(path))
    for a, b in combinations(inputs, 2):
        between = any(reached[other] & {a, b} for other in (reached[a] | reached[b]) - {a, b})
        assert graph.fusion_creates_cycle(f"n{a}", f"n{b}") == between


def test_every_member_of_a_cycle_reaches_every_other():
    graph = graph_of({0: [], 1: [3, 0], 2: [1, 1], 3: [2, 2], 4: [3, 3]})
    assert all(graph.reachable(f"n{a}", f"n{b}") for a, b in product((1, 2, 3), repeat=2))
    assert not graph.reachable("n4", "n1")


def test_the_graph_that_two_sweeps_get_wrong():
    assert graph_of({0: [1], 1: [0, 2], 2: [1]}).reachable("n0", "n2")


def test_channel_edges_are_followed_on_request(cli):
    answers = [
        cli("reach", sample("channels"), "transmit", "received", "--format", "json", *flags).data
        for flags in ([], ["--channel-edges"])
    ]
    assert [answer["reachable"] for answer in answers] == [False, True]


def test_all_reduces_that_share_an_id_act_as_one():
    reduce = "all-reduce({}), channel_id=1, to_apply=sum".format
    entry = module_of(
        f"x = f32[] parameter(0)  y = f32[] parameter(1)  p = f32[] {reduce('x')}"
        f"  q = f32[] {reduce('y')}  z = f32[] negate(q)"
    ).entry
    graph = Reachability(entry, channel_edges=True)
    assert [graph.reachable(*pair) for pair in ("xq", "pz", "pq")] == [True, True, False]


def test_the_command_gives_a_path_and_the_fusion_verdict(cli):
    data = cli("reach", sample("reachability"), "first", "apart", "--format", "json").data
    assert ([step["instruction"] for step in data["path"]], data["fusion_creates_cycle"]) == (
        ["first", "middle", "apart"],
        True,
    )
    assert cli("reach", sample("reachability"), "last", "first")[:1] == (0,)
