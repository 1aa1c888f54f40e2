"""The task graphs of collectives on servers: their bytes against closed forms, their paths, and what waits for what."""

from collections import Counter, defaultdict
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from closlab.scenario.loader import load_scenario
from closlab.workloads.collectives.algorithms import add_collective, add_exchange, returned
from closlab.workloads.tasks import TaskGraph
from tests.scenarios import leaf_spine, scenario

SIZE = 9 * 5 * 2**21  # which every number of ranks and channels here divides
FABRICS = {
    "rails": {"kind": "rail", "servers": 5},
    "leaves": leaf_spine(5, 2, 8, server={"gpus": 8}),
    "shared-nics": leaf_spine(5, 2, 8, server={"gpus": 8, "nics": 2}),
    "no-servers": leaf_spine(5, 2, 8),
}
NCCL = [
    *((op, "ring") for op in ("all-reduce", "all-gather", "reduce-scatter", "broadcast")),
    *((op, "tree") for op in ("all-reduce", "broadcast")),
    *((op, "direct") for op in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast")),
]


@cache
def fabric(name):
    return load_scenario(scenario(FABRICS[name], {"kind": "collective", "size": 1})).scenario.topology.build()


def build(numbers, op, algorithm, size=SIZE, on="rails", **more):
    graph, ranks = TaskGraph(), [fabric(on).hosts[f"h{number}"] for number in numbers]
    return graph, add_collective(graph, fabric(on), op, ranks, size, algorithm, **more)


def gpus(servers, rails):
    return [8 * server + rail for server in range(servers) for rail in rails]


def sent(graph):
    """The bytes from each GPU to each other, by their numbers."""
    found = Counter()
    for (src, dst, _), size in zip(graph.connections, graph.connection_bytes, strict=True):
        found[int(src.name[1:]), int(dst.name[1:])] += size
    return found


def by_nic(graph, end=0):
    """The bytes that each NIC sends, or with `end` 1 receives."""
    found = Counter()
    for pair, size in sent(graph).items():
        if pair[0] // 8 != pair[1] // 8:
            found[pair[end]] += size
    return found


def across_rails(graph):
    return sum(
        size for (src, dst), size in sent(graph).items() if src // 8 != dst // 8 and src % 8 != dst % 8
    )


def runs_done(graph, held=None):
    """How many runs of each task the waits allow, if the task `held` never starts. Messages take no time."""
    waits, watchers = defaultdict(list), defaultdict(set)
    for first in range(0, len(graph.waits), 6):
        task, on, *rule = graph.waits[first : first + 5]
        waits[task].append((on, rule))
        watchers[on].add(task)
    done, woken = [0] * len(graph), set(range(len(graph)))
    while woken:
        task = woken.pop()
        while task != held and done[task] < graph.times(task):
            if any(done[on] < graph.needed(*rule, done[task]) for on, rule in waits[task]):
                break
            done[task] += 1
            woken |= watchers[task]
    return done


@pytest.mark.parametrize("on", ["rails", "leaves"])
@pytest.mark.parametrize(("servers", "rails"), [(4, range(8)), (5, range(8)), (2, [1, 2, 5]), (4, [0, 4])])
def test_rings_and_trees_load_every_nic_alike_and_keep_to_the_rails(on, servers, rails):
    ranks, channels = gpus(servers, rails), len(rails)
    count, share = len(ranks), SIZE // channels
    for op, rounds in ("all-reduce", 2), ("all-gather", 1), ("reduce-scatter", 1):
        ring, _ = build(ranks, op, "ring", on=on)
        assert sum(ring.connection_bytes) == rounds * (count - 1) * SIZE and not across_rails(ring)
        assert by_nic(ring) == by_nic(ring, 1) == dict.fromkeys(ranks, rounds * (count - 1) * share // count)
    for op, rounds in ("all-reduce", 2), ("broadcast", 1):
        tree, _ = build(ranks, op, "tree", on=on)
        assert sum(tree.connection_bytes) == rounds * (count - 1) * SIZE and not across_rails(tree)
        assert sum(by_nic(tree).values()) == rounds * (servers - 1) * SIZE
        assert (
            max(by_nic(tree).values()) <= rounds * share and max(by_nic(tree, 1).values()) <= rounds * share
        )
    chain, _ = build(ranks, "broadcast", "ring", on=on)
    assert sum(chain.connection_bytes) == (count - 1) * SIZE and not across_rails(chain)
    assert by_nic(chain, 1).items() >= dict.fromkeys(ranks[channels:], share).items()


def test_a_ring_that_must_leave_by_its_first_gpu_relays_through_it():
    """Two rings can't alternate between two rails over an odd number of servers."""
    graph, _ = build(gpus(3, [0, 1]), "all-gather", "ring")
    assert not across_rails(graph) and set(by_nic(graph).values()) == {5 * SIZE // 12}
    assert sum(graph.connection_bytes) == 5 * SIZE + 2 * 5 * SIZE // 12


@pytest.mark.parametrize("algorithm", ["ring", "tree"])
def test_the_server_with_the_fewest_ranks_sets_the_channels_whatever_the_order(algorithm):
    ranks = [0, 8, 1, 9, 2, 10, 3, 11, 4, 5, 6, 7, 21, 22, 16, 17, 18, 19]
    graph, _ = build(ranks, "all-reduce", algorithm)
    assert Counter(nic // 8 for nic in by_nic(graph)) == {0: 4, 1: 4, 2: 4} and not across_rails(graph)
    assert sum(graph.connection_bytes) == pytest.approx(2 * 17 * SIZE, abs=20)
    apart, _ = build([0, 1, 2, 12, 13, 14], "all-reduce", algorithm)
    assert len(by_nic(apart)) == 6 and len(set(by_nic(apart).values())) == 1


def test_a_small_array_takes_fewer_channels():
    for size, nics in (1000, 2), (100_000, 6), (10**6, 16):
        assert len(by_nic(build(range(16), "all-reduce", "ring", size)[0])) == nics


def test_an_all_to_all_changes_rails_inside_the_senders_server():
    part = SIZE // 32
    graph, _ = build(range(32), "all-to-all", None)
    inside = {(src, dst): 4 * part for src in range(32) for dst in range(32) if src // 8 == dst // 8}
    outside = {(src, dst): 8 * part for src in range(32) for dst in range(32) if src % 8 == dst % 8}
    assert sent(graph) == {(src, dst): size for (src, dst), size in (inside | outside).items() if src != dst}
    for more in {"pxn": False}, {"on": "shared-nics"}, {"on": "no-servers"}:
        direct = sent(build(range(32), "all-to-all", None, **more)[0])
        assert len(direct) == 32 * 31 and set(direct.values()) == {part}


def test_a_dispatch_and_its_combine_carry_each_pairs_own_size():
    """h0 relays for h1 to h8, and h8 for h10 to h0. Neither server has a rank on the other's second rail."""
    ranks = [fabric("rails").hosts[name] for name in ("h0", "h1", "h8", "h10")]
    rows = [[9, 1, 20, 300], [0, 9, 4000, 0], [5, 60, 9, 700], [8000, 0, 0, 9]]
    sizes = dict(zip(ranks, rows, strict=True))
    there, back = TaskGraph(), TaskGraph()
    add_exchange(there, fabric("rails"), sizes, times=3)
    add_exchange(back, fabric("rails"), returned(sizes))
    once = {(0, 1): 1, (0, 8): 4020, (0, 10): 300, (1, 0): 4000, (8, 0): 8005, (8, 1): 60, (8, 10): 700}
    assert sent(there) == {pair: 3 * size for pair, size in (once | {(10, 8): 8000}).items()}
    assert sent(back) == {
        (1, 0): 1 + 60,
        (0, 8): 5 + 60,
        (0, 10): 8000,
        (8, 0): 20 + 300,
        (8, 1): 4000,
        (10, 8): 700 + 300,
    }


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    numbers=st.lists(st.integers(0, 39), min_size=2, max_size=14, unique=True),
    how=st.sampled_from([*NCCL, ("all-reduce", "parameter-server"), ("all-reduce", "halving-doubling")]),
    size=st.sampled_from([1, 7, 70_001, 1_000_003]),
    on=st.sampled_from(list(FABRICS)),
    late=st.integers(0, 13),
)
@example(gpus(3, [0, 1]), ("all-gather", "ring"), 1_000_003, "rails", 3)
@example(gpus(3, [0, 1, 2]), ("all-reduce", "tree"), 1_000_003, "rails", 5)
@example(gpus(3, [1, 0]), ("broadcast", "tree"), 1_000_003, "rails", 0)
@example(list(range(8)), ("all-gather", "ring"), 1_000_003, "rails", 2)
def test_any_layout_ends_and_no_rank_has_its_result_before_all_have_begun(numbers, how, size, on, late):
    graph, call = build(numbers, *how, size, on, times=2)
    assert runs_done(graph) == [graph.times(task) for task in range(len(graph))]
    held = list(call.begin.values())[0 if how[0] == "broadcast" else late % len(numbers)]
    done = runs_done(graph, held)
    assert not any(done[end] for end in call.end.values())


@pytest.mark.parametrize(("op", "algorithm"), NCCL)
def test_a_huge_array_has_few_messages_and_large_ones(op, algorithm):
    graph, _ = build(range(32), op, algorithm, 10**12)
    assert len(graph) < 50 * 32 and max(times for _, times in graph.messages()) < 5000
    graph, _ = build(range(32), op, algorithm, 2**30)
    assert min(size for size, _ in graph.messages()) >= 32 * 4096  # or fast-forward would play them
