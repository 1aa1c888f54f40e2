"""Which ports a flow took: those that sampled it, and what follows from the wiring where no port did."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from closlab.results.explain.network import INNER, Bundle, Network, Port

WHOLE = 0.6  # with this share of a flow's samples, a hop is taken to have had all its bytes


@dataclass(slots=True)
class Route:
    """The ports and bundles that carried a flow, each with its share of the bytes."""

    ports: dict[Port, float]
    bundles: dict[Bundle, float]
    line_rate: float  # what its two hosts' links would allow if neither were slow
    built_rate: float  # and what its way allowed as built


class Router:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._neighbours = cache(lambda node: {port.peer for port in network.ports_of[node]})

    def route(self, src: str, dst: str, samples: Mapping[Port, int], is_sprayed: bool) -> Route:
        """Of a sprayed flow's ports, and of those that no sample tells, it has only a bundle's notable ones."""
        network = self._network
        first = _shares({port: count for port, count in samples.items() if port.leaves_host})
        last = _shares({port: count for port, count in samples.items() if port.reaches_host})
        first = first or _shares(dict.fromkeys(self._ports_toward(src, dst), 1))
        last = last or _shares(dict.fromkeys(map(network.reverse, self._ports_toward(dst, src)), 1))
        ports, bundles = first | last, {}
        sampled: dict[Bundle, dict[Port, int]] = defaultdict(dict)
        leaving: Counter[str] = Counter()
        for port, count in samples.items():
            leaving[port.node] += count
            if port.bundle:
                sampled[port.bundle][port] = count
        most = max(leaving.values(), default=0)
        is_one_path = len(leaving) == len(samples) and not is_sprayed
        for bundle, counts in sampled.items():
            share = sum(counts.values()) / most
            bundles[bundle] = 1 if is_one_path or share >= WHOLE else share
        for bundle, share in self._unsampled_bundles(first, last, sampled):
            bundles[bundle] = share
        for bundle, share in bundles.items():
            members = _shares(sampled[bundle]) if bundle in sampled and not is_sprayed else bundle.notable
            ports |= {port: share * part for port, part in members.items()}
        line_rate = min(sum(port.usual_rate for port in end) for end in (first, last))
        built = [
            sum(port.link.built_gbps for port in group)
            for group in (first, last, *(b.ports for b in bundles))
        ]
        return Route(ports, bundles, line_rate, min(built) / 8000 or line_rate)

    def _ports_toward(self, host: str, other: str) -> list[Port]:
        """A host's ports that lead to another: straight there, or inside their server, or else out of it."""
        ports, tiers = self._network.ports_of[host], self._network.tiers
        if len(ports) == 1:
            return ports
        near = self._neighbours(other) if other != host else set()
        return (
            [port for port in ports if port.peer == other]
            or [port for port in ports if tiers[port.peer] == INNER and port.peer in near]
            or [port for port in ports if tiers[port.peer] > INNER]
            or ports
        )

    def _unsampled_bundles(
        self, first: dict[Port, float], last: dict[Port, float], sampled: Mapping[Bundle, object]
    ) -> list[tuple[Bundle, float]]:
        """The ways out of the first switch and into the last, if those differ and no sample shows them."""
        starts = {port.peer: share for port, share in first.items()}
        ends = {port.node: share for port, share in last.items()}
        if starts.keys() & ends.keys():
            return []
        found = []
        for switches, leads_out in (starts, True), (ends, False):
            for switch, share in switches.items():
                bundles = self._network.bundles_of.get((switch, leads_out), [])
                if len(bundles) == 1 and bundles[0] not in sampled:
                    found.append((bundles[0], share))
        return found


def _shares(counts: Mapping[Port, int]) -> dict[Port, float]:
    total = sum(counts.values())
    return {port: count / total for port, count in counts.items()}
