"""Why a workload never finished: a link that was down or lossy, a deadlock, or a program that dropped its packets."""

from collections import Counter
from math import inf
from typing import NamedTuple

from closlab.results.explain.network import HOST, INNER, Link, Network, Port
from closlab.results.explain.traffic import Traffic, Workload
from closlab.results.tables import Row


class Failure(NamedTuple):
    """What stopped a workload, and the best evidence of why."""

    event: Row | None  # `job failed` or the first `flow failed`; None if the run ended before either
    flows: list[Row]
    place: Link | Port | None  # a link that lost their frames, or a port that dropped them or was deadlocked
    deadlock: Row | None


def find_failure(workload: Workload, traffic: Traffic, network: Network, events: list[Row]) -> Failure | None:
    """Returns None if the workload finished, or was merely cut short."""
    unfinished = [row for row in workload.rows if not row["finished"]]
    failed = [row for row in unfinished if row["id"] in traffic.failed_flows]
    of_jobs = [event for event in events if event["event"] == "job failed"]
    failures = [
        *(event for event in of_jobs if event["detail"].startswith(f"{workload.name}: ")),
        *sorted((traffic.failed_flows[row["id"]] for row in failed), key=lambda event: event["time_us"]),
    ]
    place = _place(failed, traffic, network) if failures else None
    if isinstance(place, Link) and any(
        port.link is place for row in failed for port in traffic.route(row).ports
    ):
        return Failure(failures[0], failed, place, None)
    circle = next((port for port in network.ports.values() if port.deadlock), None)
    paused = (row for row in failed or unfinished if any(port.paused_ps for port in traffic.route(row).ports))
    if circle and circle.deadlock and (stuck := list(paused)):
        return Failure(failures[0] if failures else None, failed or stuck, circle, circle.deadlock)
    if failures:
        return Failure(failures[0], failed, place, None)
    return _cut_off(unfinished, network)


def _cut_off(unfinished: list[Row], network: Network) -> Failure | None:
    """A host whose links out of its server are down for good stops its flows long before they give up."""
    tiers, ports_of = network.tiers, network.ports_of
    gone = dict.fromkeys(link for link in network.links if link.down and link.down[1] == inf)
    for host in dict.fromkeys(end for link in gone for end in link.ends if tiers[end] == HOST):
        servers = [port.peer for port in ports_of[host] if port.link not in gone]
        if all(tiers[peer] == INNER for peer in servers):
            inside = {host, *(port.peer for server in servers for port in ports_of[server])}
            ends = ((row, {row["src"], row["dst"]}) for row in unfinished)
            has_way_out = any(tiers[node] > INNER for node in inside)
            if not has_way_out and (flows := [row for row, pair in ends if host in pair and pair - inside]):
                return Failure(
                    None, flows, next(port.link for port in ports_of[host] if port.link in gone), None
                )
    return None


def _place(flows: list[Row], traffic: Traffic, network: Network) -> Link | Port | None:
    """The place that the most of these flows pass, among those of the likeliest kind."""
    ports: Counter[Port] = Counter()
    for row in flows:
        route = traffic.route(row)
        ports.update({*route.ports, *(port for bundle in route.bundles for port in bundle.faulty)})
    ranked = sorted(ports, key=lambda port: (-ports[port], -port.link.lost_frames, port.index))
    links = [port.link for port in ranked]
    arrivals = [*map(network.reverse, ranked), *ranked]
    places: list[Link | Port] = [
        *(link for link in links if link.down),
        *(link for link in links if link.lost_frames),
        *(port for port in arrivals if port.program_drops),
        *(port for port in ranked if port.buffer_drops),
        *(link for link in network.links if link.down),
    ]
    return places[0] if places else None
