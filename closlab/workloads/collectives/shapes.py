"""The rings and trees that collectives lay over their ranks.

As in NCCL, a collective that spans servers runs on several *channels*, each with its share of the array and its own
NIC in every server. A GPU's *rail* is its place in its server.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from closlab.topologies import Host, Topology
from closlab.workloads.collectives.chunks import channel_count

Parents = dict[Host, Host]  # of every rank but the root
Hop = tuple[Host, ...]  # a rank, perhaps a GPU of its server that only relays, and the next rank
Crossing = tuple[Host, Host]  # the GPU by which a ring leaves a server, and that by which it enters the next


class Server(NamedTuple):
    """The ranks that a collective has in one server. A host that is in no server counts as one."""

    ranks: list[Host]
    rails: dict[int, Host]  # those ranks by which a channel may enter or leave
    can_relay: bool  # each of those has a NIC of its own


def servers_of(topology: Topology, ranks: Sequence[Host]) -> list[Server]:
    """Groups the ranks by server, in the order in which the servers first appear."""
    groups: dict[str, list[Host]] = {}
    for rank in ranks:
        groups.setdefault(rank.server or rank.name, []).append(rank)
    return [_server(topology, group) for group in groups.values()]


def one_by_one(ranks: Sequence[Host]) -> list[Server]:
    """The ranks as if none shared a server, which gives one channel in their order."""
    return [Server([rank], {0: rank}, can_relay=False) for rank in ranks]


def _server(topology: Topology, ranks: list[Host]) -> Server:
    if not (name := ranks[0].server):
        return one_by_one(ranks)[0]
    gpus = topology.servers[name]
    with_nics = [rank for rank in ranks if topology.outer_ports(rank.name)[0].peer not in topology.servers]
    # The inner switch hashes connections onto shared NICs, so to use several it needs one from every GPU.
    sharing = ranks if with_nics or len(topology.fabric_ports(name)) > 1 else ranks[:1]
    return Server(ranks, {gpus.index(rank.name): rank for rank in with_nics or sharing}, bool(with_nics))


def _channels(servers: Sequence[Server], size_bytes: int) -> int:
    offered = min(len(server.rails) for server in servers) if len(servers) > 1 else 1
    return channel_count(size_bytes, offered)


def rings(servers: Sequence[Server], size_bytes: int) -> list[list[Hop]]:
    """A ring for each channel, which visits all the ranks of one server before it goes to the next.

    It enters a server on the rail by which it left the one before, wherever both have a rank there.
    """
    if len(servers) == 1 or all(len(server.ranks) == 1 for server in servers):
        ranks = [rank for server in servers for rank in server.ranks]
        return [list(zip(ranks, [*ranks[1:], ranks[0]], strict=True))]
    found = []
    for crossings in zip(*_crossings(servers, _channels(servers, size_bytes)), strict=True):
        hops: list[Hop] = []
        for server, (_, entry), way_out in zip(
            servers, crossings, [*crossings[1:], crossings[0]], strict=True
        ):
            hops += _through(server, entry, *way_out)
        found.append(hops)
    return found


def _through(server: Server, entry: Host, exit_: Host, following: Host) -> list[Hop]:
    """A ring's hops from a server's `entry` to the next server. If it must leave by the same GPU, that one relays.

    It goes round the server's ranks, the long way to `exit_`. So a GPU has the same neighbours in all channels, and
    their messages queue at their sender, not in the inner switch.
    """
    place = server.ranks.index(entry)
    others = server.ranks[place + 1 :] + server.ranks[:place]
    if exit_ in others[: len(others) // 2]:
        others.reverse()
    order = [entry, *(rank for rank in others if rank is not exit_)]
    if exit_ is not entry:
        order.append(exit_)
    relay = [exit_] if order[-1] is not exit_ and server.can_relay else []
    return [*pairwise(order), (order[-1], *relay, following)]


def _crossings(servers: Sequence[Server], channels: int) -> list[list[Crossing]]:
    """For each server, how each channel gets there from the one before.

    No two channels share a NIC, and where possible none leaves a server by the GPU at which it entered.
    """
    found: list[list[Crossing]] = []
    for place, server in enumerate(servers):
        pairs = _pairs(servers[place - 1], server, channels)
        choices = [(pairs[turn:] + pairs[:turn])[:channels] for turn in range(len(pairs))]
        earlier, later = found[-1] if found else [], found[0] if place == len(servers) - 1 else []
        relays = [
            _relays(servers[place - 1], earlier, each) + _relays(server, each, later) for each in choices
        ]
        found.append(choices[relays.index(min(relays))])
    return found


def _pairs(earlier: Server, later: Server, channels: int) -> list[Crossing]:
    """The rails that two servers have in common, and as many pairs of other GPUs as the channels then lack."""
    pairs = [(rank, later.rails[rail]) for rail, rank in earlier.rails.items() if rail in later.rails]
    leaving = (rank for rail, rank in earlier.rails.items() if rail not in later.rails)
    entering = (rank for rail, rank in later.rails.items() if rail not in earlier.rails)
    return pairs + list(zip(leaving, entering, strict=False))[: max(channels - len(pairs), 0)]


def _relays(server: Server, ways_in: list[Crossing], ways_out: list[Crossing]) -> int:
    """How many channels would have to come back to their first GPU in order to leave this server."""
    returning = (entry is exit_ for (_, entry), (exit_, _) in zip(ways_in, ways_out, strict=False))
    return sum(returning) if len(server.ranks) > 1 else 0


def chains(servers: Sequence[Server], size_bytes: int) -> list[list[list[Host]]]:
    """For each channel of a tree, each server's ranks in a row. The first of a row has the channel's NIC."""
    counts = Counter(rail for server in servers for rail in server.rails)
    rails = [rail for rail, _ in counts.most_common(_channels(servers, size_bytes))]
    by_server = []
    for server in servers:
        spare = (rank for rail, rank in server.rails.items() if rail not in rails)
        places = (server.ranks.index(server.rails.get(rail) or next(spare)) for rail in rails)
        by_server.append([server.ranks[place:] + server.ranks[:place] for place in places])
    return [list(channel) for channel in zip(*by_server, strict=True)]


def two_trees(ranks: Sequence[Host]) -> list[Parents]:
    """Two binary trees in which almost every rank is a leaf once (Sanders, Speck and Träff, 2009)."""
    other = [*ranks[1:], ranks[0]] if len(ranks) % 2 else ranks[::-1]
    return [_binary_tree(ranks), _binary_tree(other)]


def _binary_tree(ranks: Sequence[Host]) -> Parents:
    """A binary tree whose leaves are the ranks at odd places. The first rank is its root, and has one child."""
    parents = {}
    unbuilt = [(0, 1, len(ranks))]  # a parent, and a range of places to hang below it
    while unbuilt:
        parent, first, end = unbuilt.pop()
        if first < end:
            top = max(range(first, end), key=lambda place: place & -place)
            parents[ranks[top]] = ranks[parent]
            unbuilt += [(top, first, top), (top, top + 1, end)]
    return parents
