"""The trails that a report shows: each leads from a full link, pause by pause, to a victim if there is one.

A victim is a flow that was slowed, and that a pause held up whose cause is not on its own way.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any

from closlab.results.report.pauses.chains import Chain, Chains
from closlab.results.report.pauses.routes import Sightings, read_sightings, route_of
from closlab.results.report.pauses.traffic import Lane, Queue, Traffic
from closlab.results.tables import Row, table_rows

MOST_VICTIMS = 4
MOST_WITHOUT_VICTIM = 3
MOST_SUSPECTS = 40  # flows whose routes are worked out
MOST_SUSPECTS_A_RECEIVER = 2  # or an incast's own flows would take all the places
MOST_FOLLOWED = 200  # of the queues that were paused longest
LEAST_SLOWDOWN = 1.1
LEAST_PAUSED = 0.05  # of a victim's time
FULL = 0.9  # of a link's rate

_FLOW_COLUMNS = ("id", "group", "src", "dst", "finished", "start_us", "fct_us", "slowdown")

Trail = dict[str, Any]


def add_trails(runs: Sequence[tuple[Path, dict[str, Any]]]) -> None:
    """Gives each run's detail its `trails`.

    In a comparison, a run without victims also gets the first victim of the others, as `elsewhere`.
    """
    first: tuple[Row, int] | None = None
    for folder, detail in runs:
        was_paused = any(paused_us for *_, paused_us, _ in detail["ports"])
        detail["trails"] = _Pauses(folder, detail).trails() if was_paused else []
        if not first and (victim := _victim_of(detail)):
            first = victim, detail["variant"]
    for folder, detail in runs:
        if first and not _victim_of(detail) and (same := _Pauses(folder, detail).same_flow(first[0])):
            detail["elsewhere"] = same | {"variant": first[1]}


def _victim_of(detail: dict[str, Any]) -> Row | None:
    return detail["trails"][0]["victim"] if detail["trails"] else None


class _Pauses:
    def __init__(self, folder: Path, detail: dict[str, Any]) -> None:
        self._folder, self._traffic = folder, Traffic(folder, detail)

    def trails(self) -> list[Trail]:
        """Returns the trails to the worst victims, and then the longest chain from each of some other full links."""
        suspects, receivers = self._read_flows()
        chains = Chains(self._traffic, receivers)
        seen = read_sightings(self._folder, [flow["id"] for flow in suspects])
        trails: list[Trail] = []
        explained = set()
        for flow in suspects:
            if len(trails) < MOST_VICTIMS and (found := self._to_victim(flow, seen[flow["id"]], chains)):
                trails.append(found[1])
                explained.add(_origin(found[0]))
        longest: dict[object, Chain] = {}
        for queue in sorted(self._paused_us, key=self._paused_us.__getitem__, reverse=True)[:MOST_FOLLOWED]:
            chain = chains.behind(queue, self._traffic.frames)
            if len(chain.paused) > len(longest.setdefault(_origin(chain), chain).paused):
                longest[_origin(chain)] = chain
        others = [chain for origin, chain in longest.items() if origin not in explained]
        return trails + [self._trail(chain, self._traffic.frames) for chain in others[:MOST_WITHOUT_VICTIM]]

    def same_flow(self, wanted: Row) -> Row | None:
        """Returns a flow of another variant as it went in this run, if this run has it."""
        keys = ("id", "group", "src", "dst")
        flow = next((row for row in self._flows() if all(row[key] == wanted[key] for key in keys)), None)
        if not flow:
            return None
        route = self._route(flow, read_sightings(self._folder, [flow["id"]])[flow["id"]])
        return _with_route(flow, route) | {"is_held": bool(self._first_held(flow, route, self._life(flow)))}

    @cached_property
    def _paused_us(self) -> dict[Queue, float]:
        traffic = self._traffic
        totals = {queue: traffic.paused_us(queue, traffic.frames) for queue in traffic.data_queues}
        return {queue: total_us for queue, total_us in totals.items() if total_us}

    def _flows(self) -> Iterator[Row]:
        return table_rows(self._folder / "flows.csv", _FLOW_COLUMNS)

    def _read_flows(self) -> tuple[list[Row], dict[str, set[str]]]:
        """Returns the flows that are the likeliest victims, and the hosts that each host sent to."""
        paused_nodes = {queue.lane.node for queue in self._paused_us}

        def suffering(flow: Row) -> tuple[bool, float]:
            lost_us = inf if flow["fct_us"] is None else flow["fct_us"] * (1 - 1 / (flow["slowdown"] or inf))
            return flow["src"] in paused_nodes, lost_us

        receivers: dict[str, set[str]] = defaultdict(set)
        worst: dict[str, list[tuple[tuple[bool, float], Row]]] = defaultdict(list)
        names = {host: host for host in self._traffic.hosts}  # so that a million flows share their strings
        for flow in self._flows():
            receivers[flow["src"]].add(names.get(flow["dst"], ""))
            if (flow["slowdown"] or inf) >= LEAST_SLOWDOWN:
                kept = worst[flow["dst"]]
                kept.append((suffering(flow), flow))
                kept.sort(key=lambda each: each[0], reverse=True)
                del kept[MOST_SUSPECTS_A_RECEIVER:]
        suspects = sorted((flow for kept in worst.values() for _, flow in kept), key=suffering, reverse=True)
        return suspects[:MOST_SUSPECTS], receivers

    def _life(self, flow: Row) -> range:
        return self._traffic.between(flow["start_us"], flow["start_us"] + (flow["fct_us"] or inf))

    def _route(self, flow: Row, seen: Sightings) -> list[list[Lane]]:
        return route_of(flow["src"], flow["dst"], seen, self._traffic, self._life(flow))

    def _to_victim(self, flow: Row, seen: Sightings, chains: Chains) -> tuple[Chain, Trail] | None:
        """Returns the chain that held a flow up, if it was a victim whichever of its possible ways it took."""
        traffic, life, route = self._traffic, self._life(flow), self._route(flow, seen)
        if any(all(fmean(traffic.loads(lane, life)) >= FULL for lane in hop) for hop in route):
            return None  # it had a full link of its own
        held = self._first_held(flow, route, life)
        chain = held and chains.behind(held, life)
        if not chain or not chain.root or any(chain.root.lane in hop for hop in route):
            return None
        return chain, self._trail(chain, life) | {"victim": _with_route(flow, route)}

    def _first_held(self, flow: Row, route: list[list[Lane]], life: range) -> Queue | None:
        """Returns the paused queue that is nearest to a flow's sender, in a class in which that host sent."""
        traffic = self._traffic
        least_us = LEAST_PAUSED * sum(traffic.spans_us[frame] for frame in life)
        classes = [
            queue.number
            for queue in traffic.queues_at[flow["src"]]
            if any(traffic.series(queue, metric)[frame] for metric in ("rate", "paused") for frame in life)
        ]
        for hop in route:
            for number in classes:
                paused_us = {
                    Queue(lane, number): traffic.paused_us(Queue(lane, number), life) for lane in hop
                }
                if min(paused_us.values()) > least_us:
                    return max(paused_us, key=paused_us.__getitem__)
        return None

    def _trail(self, chain: Chain, frames: range) -> Trail:
        """`at_us` is the moment at which the chain is plainest to see."""
        traffic = self._traffic
        shares = [traffic.series(queue, "paused") for queue in chain.paused]
        plainest = max(frames, key=lambda frame: (min(each[frame] for each in shares), shares[-1][frame]))
        root, steps, earliest = None, [], 0
        if chain.root:
            is_full = [load >= FULL for load in traffic.loads(chain.root.lane, traffic.frames)]
            full = _onset(is_full, [frame for frame in frames if shares[0][frame]], 0)
            root = _place(chain.root) | {"by_us": None, "peak_bytes": traffic.peak_bytes[chain.root]}
            if full is not None:
                root["by_us"], earliest = traffic.ends_us[full], full
        for queue, share in zip(chain.paused, shares, strict=True):
            # A pause from before the step that leads to it had some other cause.
            onset = _onset(share, frames, earliest)
            earliest = earliest if onset is None else onset
            by_us = None if onset is None else traffic.ends_us[onset]
            steps.append(_place(queue) | {"by_us": by_us, "paused_us": round(self._paused_us[queue], 3)})
        return {
            "root": root,
            "steps": steps,
            "is_circle": chain.is_circle,
            "at_us": traffic.ends_us[plainest],
            "victim": None,
        }


def _onset(values: Sequence[float], frames: Sequence[int], earliest: int) -> int | None:
    """Returns the frame, from `earliest` on, that began the first stretch of nonzero values to reach into `frames`."""
    frame = next((frame for frame in frames if frame >= earliest and values[frame]), None)
    while frame and frame > earliest and values[frame - 1]:
        frame -= 1
    return frame


def _origin(chain: Chain) -> object:
    """Returns what chains with the same cause have in common."""
    if chain.is_circle:
        return frozenset(chain.paused)
    return chain.root.lane if chain.root else chain.paused[0].lane.peer


def _place(queue: Queue) -> Row:
    return {"node": queue.lane.node, "port": queue.lane.port, "queue": queue.number}


def _with_route(flow: Row, route: list[list[Lane]]) -> Row:
    return flow | {"route": [[[lane.node, lane.port] for lane in hop] for hop in route]}
