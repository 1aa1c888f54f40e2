"""Plays a run's task graphs again without packets. native/api.h describes what goes in and what comes out."""

from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from closlab.results.explain.network import Bundle, Network, Port
from closlab.results.explain.traffic import Connection, Traffic
from closlab.results.task_record import STRETCH_WORDS, TASK_WORDS, WAIT_WORDS
from closlab.support.memory import out_of_memory
from closlab.support.native import build_library, load_ffi, read_sources

NAME_BITS = 64
ALL_NAMES = 2**NAME_BITS - 1
MOST_PROJECTED = 3_000_000  # runs up to which a job that was cut short is played on
BINDING = 0.9  # a port with a smaller share of a connection's bytes is one of several that it could take


class Ends(NamedTuple):
    last_ps: float
    mean_ps: float


class Played(NamedTuple):
    ends: list[Ends]  # of each workload that has a graph
    saved_ps: "array[float]"  # by connection: how much less time its messages took than in the run


class Met(NamedTuple):
    lost_ps: float
    took_ps: float
    alone_ps: float
    wire_bytes: float
    from_ps: float
    to_ps: float


class HopMet(NamedTuple):
    busy: float  # the share of the connection's time in which the port was sending
    fair_ps: float  # the time that the connection needed for an equal share of the port
    sharers: float


class Elasticity(NamedTuple):
    sharing_cost: float
    kept: float


@dataclass(frozen=True, slots=True)
class Gpu:
    """One workload's use of a GPU. `index` is its number in a replay."""

    index: int
    workload: str
    host: str
    work_ps: float
    took_ps: float


@dataclass
class WhatIf:
    """How a replay differs from the run. Ports, connections and GPUs are named by their `index`."""

    rates: dict[int, float] = field(default_factory=dict)
    elastic: dict[int, Elasticity] = field(default_factory=dict)
    gpu_paces: dict[int, float] = field(default_factory=dict)
    gpu_use: Literal["shared", "apart", "unlimited"] = "shared"
    free_names: int = 0
    latency_is_free: bool = False


@cache
def _native() -> tuple[Any, Any]:
    sources = read_sources(Path(__file__).with_name("native"))
    ffi = load_ffi(sources["api.h"])
    return ffi, ffi.dlopen(str(build_library("replay", sources, ["replay.c"])))


@contextmanager
def replaying(network: Network, traffic: Traffic) -> Iterator["Replay"]:
    """Loads the graphs and plays them as measured. Raises `ValueError` if they are damaged."""
    ffi, lib = _native()
    handle = ffi.new("Replay **")
    try:
        yield Replay(network, traffic, handle)
    finally:
        lib.replay_free(handle[0])


class Replay:
    """`measured` is the replay that changes nothing, and `runs` tells a replay's cost."""

    def __init__(self, network: Network, traffic: Traffic, handle: Any) -> None:
        self._ffi, self._lib = _native()
        self._traffic, self._buffers = traffic, list[Any]()
        self._rates = array("d", [port.rate for port in network.ports.values()])
        self._rates.extend(bundle.rate for bundle in network.bundles)
        self._gpus = [
            (each.name, host) for each in traffic.replayed if each.graph for host in each.graph.gpus
        ]
        self._first_hops, hops, connections = array("Q"), array("d"), array("d")
        for each in traffic.connections:
            self._first_hops.append(len(hops) // 3)
            for port, share in each.route.ports.items():
                hops.extend((port.index, share, share >= BINDING or not port.bundle or bool(port.link.slow)))
            for bundle, share in each.route.bundles.items():
                hops.extend((bundle.index, share, True))
            count = len(each.route.ports) + len(each.route.bundles)
            connections.extend(
                (count, each.wire_ratio, each.load_ratio, each.byte_ps, each.guessed_byte_ps, each.one_way_ps)
            )
        first_places = {host: place for place, (_, host) in reversed(list(enumerate(self._gpus)))}
        config = {
            "graphs": self._keep(self._ffi.new("Graph[]", list(self._graphs()))),
            "connections": self._view("Connection", connections),
            "hops": self._view("Hop", hops),
            "gpu_hosts": self._view("double", array("d", [first_places[host] for _, host in self._gpus])),
            "graph_count": len(traffic.replayed),
            "connection_count": len(traffic.connections),
            "hop_count": len(hops) // 3,
            "gpu_count": len(self._gpus),
            "port_count": len(self._rates),
        }
        self._check(self._lib.replay_new(self._ffi.new("ReplayConfig *", config), handle))
        self._handle = handle[0]
        planned_runs = self._lib.replay_runs(self._handle)
        if planned_runs > MOST_PROJECTED and any(each.time_us is None for each in traffic.replayed):
            self._play(WhatIf(), self._lib.replay_shorten, network.end_ps, MOST_PROJECTED)
        self.runs: int = self._lib.replay_runs(self._handle)
        self.is_shortened = self.runs < planned_runs
        self._met, self._hops_met = _zeros(6 * len(traffic.connections)), _zeros(2 * len(hops) // 3)
        gpus_met = _zeros(2 * len(self._gpus))
        watch = (
            self._view("Met", self._met),
            self._view("HopMet", self._hops_met),
            self._view("GpuMet", gpus_met),
        )
        self.measured = self._play(WhatIf(), self._lib.replay_play, self._ffi.new("Watch *", watch))
        self.gpus = [
            Gpu(place, *gpu, *gpus_met[2 * place : 2 * place + 2]) for place, gpu in enumerate(self._gpus)
        ]

    def play(self, what_if: WhatIf) -> Played:
        return self._play(what_if, self._lib.replay_play, self._ffi.NULL)

    def met(self, connection: Connection) -> Met:
        return Met(*self._met[6 * connection.index : 6 * connection.index + 6])

    def hops_met(self, connection: Connection, met: Met) -> dict[Port | Bundle, HopMet]:
        """What a connection that lost time met at each of its ports and bundles."""
        hops: list[Port | Bundle] = [*connection.route.ports, *connection.route.bundles]
        found = {}
        for place, hop in enumerate(hops, self._first_hops[connection.index]):
            rate, sharers = self._rates[hop.index], self._hops_met[2 * place + 1] / met.took_ps
            busy_ps = self._hops_met[2 * place] / rate
            found[hop] = HopMet(busy_ps / met.took_ps, min(met.wire_bytes * sharers / rate, busy_ps), sharers)
        return found

    def _graphs(self) -> Iterator[dict[str, Any]]:
        connections = gpus = 0
        for workload in self._traffic.replayed:
            graph = workload.graph
            assert graph
            if not len(graph.tasks) / TASK_WORDS == len(graph.task_names) == len(graph.stretch_counts):
                self._check(self._lib.DAMAGED)
            yield {
                "tasks": self._view("StoredTask", graph.tasks),
                "waits": self._view("StoredWait", graph.waits),
                "tables": self._view("uint32_t", graph.tables),
                "task_names": self._view("uint32_t", graph.task_names),
                "stretch_counts": self._view("uint32_t", graph.stretch_counts),
                "stretches": self._view("Stretch", graph.stretches),
                "task_count": len(graph.stretch_counts),
                "wait_count": len(graph.waits) // WAIT_WORDS,
                "table_count": len(graph.tables),
                "stretch_count": len(graph.stretches) // STRETCH_WORDS,
                "first_connection": connections,
                "connections": len(workload.connections),
                "first_gpu": gpus,
                "gpus": len(graph.gpus),
                "start_ps": graph.start_ps,
            }
            connections += len(workload.connections)
            gpus += len(graph.gpus)

    def _play(self, what_if: WhatIf, function: Any, *arguments: Any) -> Played:
        ffi = self._ffi
        rates = _changed(self._rates[:], what_if.rates)
        elastic = _zeros(2 * len(self._traffic.connections))
        for index, each in what_if.elastic.items():
            elastic[2 * index], elastic[2 * index + 1] = each
        paces = _changed(_zeros(len(self._gpus)), what_if.gpu_paces)
        views = list(map(ffi.from_buffer, ("double[]", "Elasticity[]", "double[]"), (rates, elastic, paces)))
        gpu_use = getattr(self._lib, f"GPUS_{what_if.gpu_use.upper()}")
        saved_ps = _zeros(len(self._traffic.connections))
        saved = ffi.from_buffer("double[]", saved_ps)
        changes = ffi.new("WhatIf *", (*views, gpu_use, what_if.free_names, what_if.latency_is_free, saved))
        ends = ffi.new("Ends[]", len(self._traffic.replayed))
        self._check(function(self._handle, changes, *arguments, ends))
        return Played([Ends(each.last_ps, each.mean_ps) for each in ends], saved_ps)

    def _view(self, kind: str, values: "array[Any]") -> Any:
        return self._keep(self._ffi.from_buffer(f"{kind}[]", values))

    def _keep(self, buffer: Any) -> Any:
        self._buffers.append(buffer)
        return buffer

    def _check(self, verdict: int) -> None:
        if verdict == self._lib.NO_MEMORY:
            raise out_of_memory("the explanation")
        if verdict == self._lib.DAMAGED:
            raise ValueError("the task graph can't be played")


def _zeros(count: int) -> "array[float]":
    return array("d", [0]) * count


def _changed(values: "array[float]", changes: Mapping[int, float]) -> "array[float]":
    for index, value in changes.items():
        values[index] = value
    return values
