"""Collectives that pass chunks up and down trees.

As in NCCL, each channel has a chain through every server, and two binary trees that join the chains' first GPUs.
A chain's chunks take the two trees in turn.
"""

from dataclasses import dataclass

from closlab.topologies import Host
from closlab.workloads.collectives.builder import Awaited, Builder, Gates
from closlab.workloads.collectives.chunks import chunk_count
from closlab.workloads.collectives.shapes import Parents, chains, two_trees
from closlab.workloads.tasks import Task
from closlab.workloads.traffic import equal_parts

SLOTS = 8  # as in NCCL, so many chunks of a connection may be on their way at once


def reduce_by_trees(builder: Builder, gates: Gates, size: int) -> Gates:
    """Adds an all-reduce, in which the sums go up the chains and trees, and the results come down again."""
    received: Awaited = {rank: [] for rank in gates}
    channels = chains(builder.servers(gates), size)
    for lane, (rows, share) in enumerate(zip(channels, equal_parts(size, len(channels)), strict=True)):
        chunks = chunk_count(-(-share // 2), 2 * _depth(rows), builder.chunk_bytes)
        channel = _Channel(builder, gates, received, share, chunks, lane)
        heads = [row[0] for row in rows]
        sums = {row[0]: channel.chain(row[::-1])[-1] for row in rows if len(row) > 1}
        results = [
            channel.tree(turn, parents, heads, sums, reduces=True)
            for turn, parents in enumerate(two_trees(heads))
        ]
        channel.hand_down(rows, results)
    return builder.gates(gates, received)


def broadcast_by_trees(builder: Builder, gates: Gates, size: int) -> Gates:
    """Adds a broadcast from the first rank. In its server, each chain begins with it and then has its NIC's GPU."""
    received: Awaited = {rank: [] for rank in gates}
    channels, root = chains(builder.servers(gates), size), next(iter(gates))
    for lane, (rows, share) in enumerate(zip(channels, equal_parts(size, len(channels)), strict=True)):
        chunks = chunk_count(-(-share // 2), _depth(rows), builder.chunk_bytes)
        channel = _Channel(builder, gates, received, share, chunks, lane)
        source, *others = heads = [row[0] for row in rows]
        at_home = channel.chain([root, *(rank for rank in rows[0] if rank != root)])
        supplied = {} if source == root else {source: at_home[0]}
        trees = [{head: tree.get(head, source) for head in others} for tree in two_trees(others)]
        results = [
            channel.tree(turn, parents, heads, supplied, reduces=False) for turn, parents in enumerate(trees)
        ]
        channel.hand_down(rows[1:], results)
    return builder.gates(gates, received)


def parameter_server(builder: Builder, gates: Gates, size: int) -> Gates:
    """Adds an all-reduce in which the first rank sums everyone's chunks, and answers each at once."""
    received: Awaited = {rank: [] for rank in gates}
    root, *others = gates
    chunks = chunk_count(size, 2, builder.chunk_bytes)
    channel = _Channel(builder, gates, received, size, chunks, lane=0, trees=1)
    channel.tree(0, dict.fromkeys(others, root), list(gates), {}, reduces=True)
    return builder.gates(gates, received)


def _depth(rows: list[list[Host]]) -> int:
    """The hops from the root of a channel to its farthest rank."""
    return max(map(len, rows)) - 1 + (len(rows) - 1).bit_length()


@dataclass
class _Channel:
    builder: Builder
    gates: Gates
    received: Awaited  # what each rank must have before its collective is over
    share: int  # of the array, in bytes
    chunks: int  # of each of its trees
    lane: int
    trees: int = 2

    def chain(self, row: list[Host]) -> list[Task]:
        """Adds the sends that pass the whole share from the first rank of a row to the last."""
        sends = self.builder.pass_along(self.gates, row, self.share, self.trees * self.chunks, self.lane)
        for rank, task in zip(row[1:], sends, strict=True):
            self.received[rank].append(task)
        return sends

    def tree(self, turn: int, parents: Parents, heads: list[Host], supplied: Gates, reduces: bool) -> Gates:
        """Adds one tree, and returns the task that brings each head its results.

        `supplied` has the send by which a head gets its own chunks from its chain.
        """
        builder, graph = self.builder, self.builder.graph
        share, lane = equal_parts(self.share, self.trees)[turn], self.trees * self.lane + turn
        (root,) = (head for head in heads if head not in parents)
        onward = {root: graph.delay(root, times=self.chunks * builder.times)}
        graph.wait(onward[root], self.gates[root], per=self.chunks)
        results = dict(onward)
        for head, parent in parents.items():
            if reduces:
                onward[head] = self._edge(head, parent, share, lane)
            results[head] = self._edge(parent, head, share, lane)
        for head, parent in parents.items():
            if reduces:
                graph.wait(onward[parent], onward[head])
            graph.wait(results[head], results[parent])
        for head, task in supplied.items():
            graph.wait(onward[head], task, need=self.trees, lead=self.trees - 1 - turn)
        for head, task in results.items():
            self.received[head].append(task)
        return results

    def hand_down(self, rows: list[list[Host]], results: list[Gates]) -> None:
        """Adds the chains by which each head passes on what its trees have brought it."""
        for row in rows:
            for first in self.chain(row)[:1]:
                for brought in results:
                    self.builder.graph.wait(first, brought[row[0]], per=self.trees)

    def _edge(self, src: Host, dst: Host, size: int, lane: int) -> Task:
        """Adds a send along a tree. With no limit, the leaves would send everything at once and swamp their parents."""
        task = self.builder.send(self.gates, src, dst, size, self.chunks, lane)
        self.builder.graph.wait(task, task, lead=SLOTS)
        return task
