"""What all the algorithms use to add one collective to a task graph.

An algorithm is a row of phases. Each takes a gate for every rank, which runs once an iteration when the rank has
what the phase starts from, and returns the gates of the next.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from closlab.topologies import Host, Topology
from closlab.workloads.collectives.shapes import Server, one_by_one, servers_of
from closlab.workloads.tasks import Task, TaskGraph

Gates = dict[Host, Task]
Awaited = dict[Host, list[Task]]


class Call(NamedTuple):
    """One collective in a task graph, as two tasks for each rank that run once an iteration.

    Make `begin` wait for whatever comes first. `end` is over when the rank has its result and all that it sent is
    acknowledged.
    """

    begin: Gates
    end: Gates


@dataclass
class Builder:
    """One collective while its tasks are being added."""

    graph: TaskGraph
    topology: Topology
    times: int
    channel: Hashable
    chunk_bytes: int | None = None
    one_ring: bool = False
    pxn: bool = True
    sent: Awaited = field(default_factory=dict)

    def servers(self, gates: Gates) -> list[Server]:
        """The ranks by server, as rings and trees see them."""
        return one_by_one(list(gates)) if self.one_ring else servers_of(self.topology, list(gates))

    def begin(self, ranks: Sequence[Host], launch_ps: int) -> Gates:
        """Adds the first gates, which take the launch's time. A lone rank has nothing to launch."""
        time_ps = launch_ps * self.times if len(ranks) > 1 else 0
        return {rank: self.graph.launch(rank, time_ps, self.times) for rank in ranks}

    def end(self, begin: Gates, last: Gates) -> Call:
        """Adds the last gates, for which each rank's next iteration waits."""
        end = self.gates(last, self.sent)
        for rank in begin if self.times > 1 else ():
            self.graph.wait(begin[rank], end[rank], lead=1)
        return Call(begin, end)

    def gates(self, before: Gates, awaited: Mapping[Host, Iterable[Task]]) -> Gates:
        """Adds each rank's next gate, which waits for its last gate and for one iteration's runs of these tasks."""
        graph, gates = self.graph, {}
        for rank, earlier in before.items():
            gates[rank] = gate = graph.delay(rank, times=self.times)
            for task in (earlier, *awaited.get(rank, ())):
                graph.wait(gate, task, need=graph.times(task) // self.times)
        return gates

    def send(self, gates: Gates, src: Host, dst: Host, size: int, runs: int = 1, lane: int = 0) -> Task:
        """Adds a task that sends `runs` messages an iteration, with `size` bytes among them.

        Each `lane` between two ranks is a connection of its own.
        """
        task = self.graph.send(src, dst, size * self.times, (), runs * self.times, (self.channel, lane))
        self.graph.wait(task, gates[src], per=runs)
        self.sent.setdefault(src, []).append(task)
        return task

    def pass_along(self, gates: Gates, path: Sequence[Host], size: int, runs: int, lane: int) -> list[Task]:
        """Adds a send for each link of a path. Each rank passes a message on as soon as it has arrived."""
        sends = [self.send(gates, src, dst, size, runs, lane) for src, dst in pairwise(path)]
        for earlier, later in pairwise(sends):
            self.graph.wait(later, earlier)
        return sends
