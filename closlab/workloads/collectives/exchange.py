"""Collectives in which ranks send each other their parts directly.

Between servers these take NCCL's rail-local paths (PXN). A part first crosses its own server to the rank on the
receiver's rail, and leaves by that rank's NIC. Without such a rank, it leaves by the sender's own.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil

from closlab.topologies import Host
from closlab.workloads.collectives.builder import Awaited, Builder, Gates
from closlab.workloads.collectives.chunks import SMALLEST_CHUNK
from closlab.workloads.collectives.shapes import servers_of
from closlab.workloads.tasks import MOST_QUEUE_PAIRS, TooLarge
from closlab.workloads.traffic import line_bps_of

MOST_CHUNKS = 16  # in which parts are relayed

Part = tuple[Host, Host, int]  # its sender, its receiver and its bytes
Sizes = Counter[tuple[Host, Host]]


def all_to_all(builder: Builder, gates: Gates, sizes_bytes: Mapping[Host, Sequence[int]]) -> Gates:
    """Every rank sends each other its part at once. `sizes_bytes` has what each sends to each, in order."""
    ranks = list(gates)
    if (pairs := len(ranks) * (len(ranks) - 1)) > MOST_QUEUE_PAIRS:
        raise TooLarge(f"a run has at most {MOST_QUEUE_PAIRS:,} queue pairs, and this needs {pairs:,}")
    return send_parts(builder, gates, _in_turn(ranks, [sizes_bytes[rank] for rank in ranks]))


def _in_turn(ranks: list[Host], rows: list[Sequence[int]]) -> Iterator[Part]:
    """Each rank starts with the next, so that none is everyone's first."""
    for step in range(1, len(ranks)):
        for place, src in enumerate(ranks):
            other = (place + step) % len(ranks)
            if size := rows[place][other]:
                yield src, ranks[other], size


def send_parts(builder: Builder, gates: Gates, parts: Iterable[Part]) -> Gates:
    """Adds the sends of these parts. A rank hands over what others relay for it before it sends anything else."""
    relays = _relays(builder, list(gates))
    direct: list[Part] = []
    handed: Sizes = Counter()  # from a sender to a relay
    carried: Sizes = Counter()  # from a relay to a receiver
    for src, dst, size in parts:
        if (relay := relays.get((src.server, dst.name), src)) is src:
            direct.append((src, dst, size))
        else:
            handed[src, relay] += size
            carried[relay, dst] += size
    graph, chunks = builder.graph, _chunks(builder, direct, handed, carried)
    gathered: Gates = {}  # runs when a relay has one more chunk from each of its senders
    for (src, relay), size in handed.items():
        if relay not in gathered:
            gathered[relay] = graph.delay(relay, times=chunks * builder.times)
        graph.wait(gathered[relay], builder.send(gates, src, relay, size, chunks))
    received: Awaited = {rank: [] for rank in gates}
    for src, dst, size in direct:
        received[dst].append(builder.send(gates, src, dst, size))
    for (relay, dst), size in carried.items():
        received[dst].append(task := builder.send(gates, relay, dst, size, chunks))
        graph.wait(task, gathered[relay])
    return builder.gates(gates, received)


def _relays(builder: Builder, ranks: list[Host]) -> dict[tuple[str | None, str], Host]:
    """By a server's name and a receiver's, the rank of that server by whose NIC the parts leave."""
    topology = builder.topology
    servers = [server for server in servers_of(topology, ranks) if server.can_relay] if builder.pxn else []
    return {
        (relay.server, dst.name): relay
        for server in servers
        if len(server.ranks) > 1
        for other in servers
        if other is not server
        for rail, dst in other.rails.items()
        if (relay := server.rails.get(rail)) and topology.has_path(relay, dst)
    }


def _chunks(builder: Builder, direct: list[Part], handed: Sizes, carried: Sizes) -> int:
    """The fewest chunks with which every relay has its first one by the time that it has sent its own parts."""
    if not handed:
        return 1
    topology = builder.topology
    own_s: dict[Host, float] = {}
    for src, dst, size in direct:
        if src.server != dst.server:
            own_s[src] = own_s.get(src, 0) + size / topology.host_link(src.name).rate_bps
    gathering_s: dict[Host, float] = {}
    for (src, relay), size in handed.items():
        gathering_s[relay] = gathering_s.get(relay, 0) + size / line_bps_of(topology, src, relay)
    wanted = max(
        ceil(s / own_s[relay]) if relay in own_s else MOST_CHUNKS for relay, s in gathering_s.items()
    )
    worthwhile = max(handed.values()) // SMALLEST_CHUNK
    return max(min(wanted, MOST_CHUNKS, worthwhile, *handed.values(), *carried.values()), 1)
