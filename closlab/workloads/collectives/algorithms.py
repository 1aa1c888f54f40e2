"""The collective operations, as parts of a task graph: how to add one, and which algorithm carries it out."""

from collections.abc import Hashable, Mapping, Sequence

from closlab.scenario.workloads.collective import ALGORITHMS, Algorithm, Op
from closlab.settings.base import SettingError
from closlab.topologies import Host, Topology
from closlab.workloads.collectives.builder import Builder, Call, Gates
from closlab.workloads.collectives.exchange import all_to_all, send_parts
from closlab.workloads.collectives.rings import broadcast_round, go_round, hierarchical
from closlab.workloads.collectives.trees import broadcast_by_trees, parameter_server, reduce_by_trees
from closlab.workloads.tasks import Sum, TaskGraph
from closlab.workloads.traffic import equal_parts

__all__ = ["Call", "add_collective", "add_exchange", "bus_factor", "least_connections", "returned"]


def bus_factor(op: Op, ranks: int) -> float:
    """The ratio of bus bandwidth to algorithm bandwidth, as nccl-tests defines them."""
    return 1.0 if op == "broadcast" else (2 if op == "all-reduce" else 1) * (ranks - 1) / ranks


def least_connections(op: Op, algorithm: Algorithm | None, ranks: int) -> int:
    """The fewest connections that one collective needs. It is known without building the collective."""
    is_mesh = (algorithm or ALGORITHMS[op][0]) == "direct" and op != "broadcast"
    return ranks * (ranks - 1) if is_mesh else ranks - 1


def add_collective(
    graph: TaskGraph,
    topology: Topology,
    op: Op,
    ranks: Sequence[Host],
    size_bytes: int,
    algorithm: Algorithm | None = None,
    *,
    times: int = 1,
    channel: Hashable = 0,
    launch_ps: int = 0,
    chunk_bytes: int | None = None,
    one_ring: bool = False,
    pxn: bool = True,
) -> Call:
    """Adds `times` iterations of a collective, one after the other.

    The first rank is a broadcast's root, or the parameter server.

    Calls with the same `channel` share their connections. Raises `SettingError` if the algorithm doesn't fit.
    """
    builder = Builder(graph, topology, times, channel, chunk_bytes, one_ring, pxn)
    begin = builder.begin(ranks, launch_ps)
    last = _run(builder, op, algorithm or ALGORITHMS[op][0], begin, size_bytes) if len(ranks) > 1 else begin
    return builder.end(begin, last)


def add_exchange(
    graph: TaskGraph,
    topology: Topology,
    sizes_bytes: Mapping[Host, Sequence[int]],
    channel: Hashable = 0,
    *,
    times: int = 1,
    launch_ps: int = 0,
    pxn: bool = True,
) -> Call:
    """Adds an all-to-all with parts of any size. `sizes_bytes` has what each rank sends to each, in order."""
    builder = Builder(graph, topology, times, channel, pxn=pxn)
    begin = builder.begin(list(sizes_bytes), launch_ps)
    return builder.end(begin, all_to_all(builder, begin, sizes_bytes))


def returned(sizes_bytes: Mapping[Host, Sequence[int]]) -> dict[Host, Sequence[int]]:
    """The exchange in which every part goes back to its sender, as the experts' combine follows their dispatch."""
    return dict(zip(sizes_bytes, zip(*sizes_bytes.values(), strict=True), strict=True))


def _run(builder: Builder, op: Op, algorithm: Algorithm, gates: Gates, size: int) -> Gates:
    if op == "broadcast":
        by_algorithm = {"ring": broadcast_round, "tree": broadcast_by_trees, "direct": _to_each}
        return by_algorithm[algorithm](builder, gates, size)
    if algorithm == "ring":
        return go_round(builder, gates, size, 2 if op == "all-reduce" else 1)
    if algorithm == "direct":
        return _direct(builder, _direct(builder, gates, size) if op == "all-reduce" else gates, size)
    if op != "all-reduce":
        return _exchanges(builder, gates, size, op)
    by_algorithm = {
        "tree": reduce_by_trees,
        "halving-doubling": _folded,
        "hierarchical": hierarchical,
        "parameter-server": parameter_server,
        "in-network": _in_network,
    }
    return by_algorithm[algorithm](builder, gates, size)


def _direct(builder: Builder, gates: Gates, size: int) -> Gates:
    parts = [max(part, 1) for part in equal_parts(size, len(gates))]
    return all_to_all(builder, gates, dict.fromkeys(gates, parts))


def _to_each(builder: Builder, gates: Gates, size: int) -> Gates:
    root, *others = gates
    return send_parts(builder, gates, [(root, rank, size) for rank in others])


def _in_network(builder: Builder, gates: Gates, size: int) -> Gates:
    """Adds an all-reduce in the switches.

    They know a chunk only by its place, so every rank makes a channel's calls in the same order.
    """
    graph, channel = builder.graph, Sum(tuple(gates), builder.channel)
    sums = [graph.send(rank, rank, size * builder.times, (), builder.times, channel) for rank in gates]
    for task, gate in zip(sums, gates.values(), strict=True):
        graph.wait(task, gate)
    for task, earlier in zip(sums, graph.last_sums.get(channel, ()), strict=False):
        graph.wait(task, earlier, graph.times(earlier), builder.times)
    graph.last_sums[channel] = sums
    return builder.gates(gates, {rank: [task] for rank, task in zip(gates, sums, strict=True)})


def _exchanges(builder: Builder, gates: Gates, size: int, op: Op) -> Gates:
    """Adds recursive halving or doubling.

    Halving goes from neighbours, with half of the array, to the farthest ranks. Doubling goes the other way.
    """
    ranks = list(gates)
    if len(ranks) & (len(ranks) - 1):
        raise SettingError(f"{op} by halving-doubling needs a power of two of ranks, not {len(ranks)}")
    halving = [1 << power for power in range(len(ranks).bit_length() - 1)]
    for distance in halving if op == "reduce-scatter" else reversed(halving):
        parts = equal_parts(size * len(ranks) // (2 * distance), len(ranks))
        received = {
            dst: [builder.send(gates, ranks[place ^ distance], dst, parts[place])]
            for place, dst in enumerate(ranks)
        }
        gates = builder.gates(gates, received)
    return gates


def _folded(builder: Builder, gates: Gates, size: int) -> Gates:
    """Adds an all-reduce by halving and doubling for any number of ranks.

    Ranks beyond a power of two give a neighbour their array first, and get the result from it last.
    """
    ranks = list(gates)
    extra = len(ranks) - (1 << len(ranks).bit_length() - 1)
    pairs = dict(zip(ranks[1 : 2 * extra : 2], ranks[: 2 * extra : 2], strict=True))
    inner = builder.gates(
        {rank: gate for rank, gate in gates.items() if rank not in pairs},
        {dst: [builder.send(gates, src, dst, size)] for src, dst in pairs.items()},
    )
    inner = _exchanges(builder, _exchanges(builder, inner, size, "reduce-scatter"), size, "all-gather")
    return builder.gates(
        gates | inner, {dst: [builder.send(inner, src, dst, size)] for dst, src in pairs.items()}
    )
