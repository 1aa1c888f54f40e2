"""The collective algorithms, as parts of a task graph.

An algorithm is a row of phases. Each takes a gate for every rank, which runs once an iteration when the rank has
what the phase starts from, and returns the gates of the next.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from closlab.scenario.workloads.collective import ALGORITHMS, CHUNK_BYTES, Algorithm, Op
from closlab.settings.base import SettingError
from closlab.topologies import Host, Topology
from closlab.workloads.collectives.shapes import Parents, rail_rings, two_trees
from closlab.workloads.tasks import MOST_QUEUE_PAIRS, Sum, Task, TaskGraph, TooLarge
from closlab.workloads.traffic import equal_parts

Ranks = Sequence[Host]
Gates = dict[Host, Task]


class Call(NamedTuple):
    """One collective in a task graph, as two tasks for each rank that run once an iteration.

    Make `begin` wait for whatever comes first. `end` is over when the rank has its result and all that it sent is
    acknowledged.
    """

    begin: Gates
    end: Gates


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
    ranks: Ranks,
    size_bytes: int,
    algorithm: Algorithm | None = None,
    *,
    times: int = 1,
    channel: Hashable = 0,
    launch_ps: int = 0,
    chunk_bytes: int = CHUNK_BYTES,
    one_ring: bool = False,
) -> Call:
    """Adds `times` iterations of a collective, one after the other.

    The first rank is a broadcast's root, or the parameter server.

    Calls with the same `channel` share their connections. Raises `SettingError` if the algorithm doesn't fit.
    """
    phases = _Phases(graph, topology, times, channel, chunk_bytes, one_ring)
    begin = phases.begin(ranks, launch_ps)
    last = phases.run(op, algorithm or ALGORITHMS[op][0], begin, size_bytes) if len(ranks) > 1 else begin
    return phases.end(begin, last)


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
    phases = _Phases(graph, topology, times, channel, CHUNK_BYTES, one_ring=False)
    begin = phases.begin(list(sizes_bytes), launch_ps)
    return phases.end(begin, phases.all_to_all(begin, sizes_bytes))


def returned(sizes_bytes: Mapping[Host, Sequence[int]]) -> dict[Host, Sequence[int]]:
    """The exchange in which every part goes back to its sender, as the experts' combine follows their dispatch."""
    return dict(zip(sizes_bytes, zip(*sizes_bytes.values(), strict=True), strict=True))


@dataclass
class _Phases:
    graph: TaskGraph
    topology: Topology
    times: int
    channel: Hashable
    chunk_bytes: int
    one_ring: bool
    sent: dict[Host, list[Task]] = field(default_factory=dict)

    def begin(self, ranks: Ranks, launch_ps: int) -> Gates:
        time_ps = launch_ps * self.times if len(ranks) > 1 else 0
        return {rank: self.graph.launch(rank, time_ps, self.times) for rank in ranks}

    def end(self, begin: Gates, last: Gates) -> Call:
        end = self.gates(last, self.sent)
        for rank in begin if self.times > 1 else ():
            self.graph.wait(begin[rank], end[rank], lead=1)
        return Call(begin, end)

    def run(self, op: Op, algorithm: Algorithm, gates: Gates, size: int) -> Gates:
        ranks = list(gates)
        if op == "broadcast":
            return self._broadcast(algorithm, gates, size)
        if algorithm == "ring":
            return self._rings(gates, size, (2 if op == "all-reduce" else 1) * (len(ranks) - 1))
        if algorithm == "direct":
            return self._direct(self._direct(gates, size) if op == "all-reduce" else gates, size)
        if algorithm == "halving-doubling":
            return self._folded(gates, size) if op == "all-reduce" else self._exchanges(gates, size, op)
        if algorithm == "in-network":
            return self._in_network(gates, size)
        if algorithm == "hierarchical":
            return self._hierarchical(gates, size)
        trees = two_trees(ranks) if algorithm == "tree" else [dict.fromkeys(ranks[1:], ranks[0])]
        return self._trees(gates, trees, size, reduces=True)

    def gates(self, before: Gates, awaited: dict[Host, list[Task]]) -> Gates:
        """Adds each rank's next gate, which waits for its last gate and for one iteration's runs of these tasks."""
        graph, gates = self.graph, {}
        for rank, earlier in before.items():
            gates[rank] = graph.delay(rank, times=self.times)
            for task in (earlier, *awaited.get(rank, ())):
                graph.wait(gates[rank], task, need=graph.times(task) // self.times)
        return gates

    def _send(self, gates: Gates, src: Host, dst: Host, size: int, runs: int = 1, lane: int = 0) -> Task:
        """Adds a task that sends `runs` messages an iteration, with `size` bytes among them."""
        task = self.graph.send(src, dst, size * self.times, (), runs * self.times, (self.channel, lane))
        self.graph.wait(task, gates[src], per=runs)
        self.sent.setdefault(src, []).append(task)
        return task

    def _rings(self, gates: Gates, size: int, steps: int) -> Gates:
        """Adds the steps of a ring. In each, a rank passes one part on, once it has that of the step before."""
        rings = [list(gates)] if self.one_ring else rail_rings(self.topology, list(gates))
        if self.topology.is_wired_per_job and len(gates) > 2:  # half of a leaf's circuits lead each way
            rings += [ring[::-1] for ring in rings]
        received: dict[Host, list[Task]] = {rank: [] for rank in gates}
        for lane, (ring, share) in enumerate(zip(rings, equal_parts(size, len(rings)), strict=True)):
            links = zip(ring, [*ring[1:], ring[0]], equal_parts(share * steps, len(ring)), strict=True)
            sends = [self._send(gates, src, dst, part, steps, lane) for src, dst, part in links]
            for place, rank in enumerate(ring):
                self.graph.wait(sends[place], sends[place - 1], lead=1)
                received[rank].append(sends[place - 1])
        return self.gates(gates, received)

    def _in_network(self, gates: Gates, size: int) -> Gates:
        """Adds an all-reduce in the switches.

        They know a chunk only by its place, so every rank makes a channel's calls in the same order.
        """
        graph, channel = self.graph, Sum(tuple(gates), self.channel)
        sums = [graph.send(rank, rank, size * self.times, (), self.times, channel) for rank in gates]
        for task, gate in zip(sums, gates.values(), strict=True):
            graph.wait(task, gate)
        for task, earlier in zip(sums, graph.last_sums.get(channel, ()), strict=False):
            graph.wait(task, earlier, graph.times(earlier), self.times)
        graph.last_sums[channel] = sums
        return self.gates(gates, {rank: [task] for rank, task in zip(gates, sums, strict=True)})

    def _direct(self, gates: Gates, size: int) -> Gates:
        parts = [max(part, 1) for part in equal_parts(size, len(gates))]
        return self.all_to_all(gates, dict.fromkeys(gates, parts))

    def all_to_all(self, gates: Gates, parts: Mapping[Host, Sequence[int]]) -> Gates:
        """Every rank sends each other its part at once, starting with the next, so that none is everyone's first."""
        ranks = list(gates)
        if (pairs := len(ranks) * (len(ranks) - 1)) > MOST_QUEUE_PAIRS:
            raise TooLarge(f"a run has at most {MOST_QUEUE_PAIRS:,} queue pairs, and this needs {pairs:,}")
        received: dict[Host, list[Task]] = {rank: [] for rank in ranks}
        for step in range(1, len(ranks)):
            for place, src in enumerate(ranks):
                other = (place + step) % len(ranks)
                if size := parts[src][other]:
                    received[ranks[other]].append(self._send(gates, src, ranks[other], size))
        return self.gates(gates, received)

    def _exchanges(self, gates: Gates, size: int, op: Op) -> Gates:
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
                dst: [self._send(gates, ranks[place ^ distance], dst, parts[place])]
                for place, dst in enumerate(ranks)
            }
            gates = self.gates(gates, received)
        return gates

    def _folded(self, gates: Gates, size: int) -> Gates:
        """Adds an all-reduce by halving and doubling for any number of ranks.

        Ranks beyond a power of two give a neighbour their array first, and get the result from it last.
        """
        ranks = list(gates)
        extra = len(ranks) - (1 << len(ranks).bit_length() - 1)
        pairs = dict(zip(ranks[1 : 2 * extra : 2], ranks[: 2 * extra : 2], strict=True))
        inner = self.gates(
            {rank: gate for rank, gate in gates.items() if rank not in pairs},
            {dst: [self._send(gates, src, dst, size)] for src, dst in pairs.items()},
        )
        inner = self._exchanges(self._exchanges(inner, size, "reduce-scatter"), size, "all-gather")
        return self.gates(
            gates | inner, {dst: [self._send(inner, src, dst, size)] for dst, src in pairs.items()}
        )

    def _hierarchical(self, gates: Gates, size: int) -> Gates:
        """Reduce-scatter within each server, all-reduce among the i-th GPUs of all, all-gather within each."""
        homes: dict[str, list[Host]] = {}
        for rank in gates:
            homes.setdefault(rank.home, []).append(rank)
        groups = list(homes.values())
        if len(set(map(len, groups))) > 1:
            kind = "server" if groups[0][0].server else "leaf"
            raise SettingError(f"hierarchical needs the same number of ranks on each {kind}")
        rails = list(zip(*groups, strict=True))
        within = [(group, size, 1) for group in groups]
        across = [(rail, part, 2) for rail, part in zip(rails, equal_parts(size, len(rails)), strict=True)]
        for ranks, part, rounds in [*within, *across, *within]:
            if len(ranks) > 1:
                gates = gates | self._rings({r: gates[r] for r in ranks}, part, rounds * (len(ranks) - 1))
        return gates

    def _broadcast(self, algorithm: Algorithm, gates: Gates, size: int) -> Gates:
        root, *others = gates
        if algorithm == "tree":
            trees = [{rank: tree.get(rank, root) for rank in others} for tree in two_trees(others)]
        elif algorithm == "ring":
            trees = [dict(zip(others, gates, strict=False))]
        else:
            trees = [dict.fromkeys(others, root)]
        return self._trees(gates, trees, size, reduces=False)

    def _trees(self, gates: Gates, trees: list[Parents], size: int, reduces: bool) -> Gates:
        """Adds trees that each carry an equal share, a chunk at a time: up if it `reduces`, and then down."""
        received: dict[Host, list[Task]] = {rank: [] for rank in gates}
        for lane, (parents, share) in enumerate(zip(trees, equal_parts(size, len(trees)), strict=True)):
            chunks = max(-(-share // self.chunk_bytes), 1)
            from_below: dict[Host, list[Task]] = {rank: [] for rank in gates}
            up, down = {}, {}
            for rank, parent in parents.items():
                if reduces:
                    up[rank] = self._send(gates, rank, parent, share, chunks, lane)
                    from_below[parent].append(up[rank])
                down[rank] = self._send(gates, parent, rank, share, chunks, lane)
                received[rank].append(down[rank])
            (root,) = (rank for rank in gates if rank not in parents)
            summed = self.graph.delay(root, times=chunks * self.times)
            for task in from_below[root]:
                self.graph.wait(summed, task)
            self.graph.wait(summed, gates[root], per=chunks)
            received[root].append(summed)
            for rank, parent in parents.items():
                for task in from_below[rank]:
                    self.graph.wait(up[rank], task)
                self.graph.wait(down[rank], down.get(parent, summed))
        return self.gates(gates, received)
