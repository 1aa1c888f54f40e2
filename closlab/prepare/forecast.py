"""A forecast of a workload's bytes and of its length in scenario time. No figure of a result depends on it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from closlab.prepare.setup import Setup
from closlab.settings.quantities import PS_PER_S
from closlab.topologies import Host
from closlab.topologies.kinship import MOST_KEPT
from closlab.workloads import Flow
from closlab.workloads.tasks import COMPUTE, SEND, TaskGraph

MOST_TASKS_FOLLOWED = 100_000  # finding the critical path of a larger job would take seconds

_PAYLOAD_SHARE = 0.98  # of a link's rate, at the default MTU


class Schedule(NamedTuple):
    """How long the flows with a size and the jobs should take, from the workload's start."""

    end_ps: float
    waiting_ps: float  # the part that passes however fast the network is: late starts, pacing and computing
    sending_ps: float  # for which the busiest port sends


class _Bottleneck(NamedTuple):
    """Ports that flows share: those of a host, or a switch's uplinks, in one direction."""

    name: Hashable
    byte_ps: float


class Work:
    """The forecast for one run. The parts that cost more than one pass over the flows are worked out on first use."""

    def __init__(self, setup: Setup, dilation: float | None = None) -> None:
        self._setup = setup
        self._topology = setup.blueprint.topology
        self._dilation = dilation or 1
        self._bottlenecks = lru_cache(MOST_KEPT)(self._find_bottlenecks)
        self.stop_ps = setup.blueprint.scenario.stop_ps
        self.sized_bytes = setup.flows.known_bytes
        # Flows that send for a time are known by their start and end, with the bytes that they should move.
        self._timed: dict[tuple[int, int], float] = defaultdict(float)
        if any(not flow.known_bytes for flow in setup.flows.examples):
            self._add_timed_flows()

    def timed_bytes(self, until_ps: float) -> float:
        """The bytes that the flows with a duration, the streams and iperf3 should have sent by this time."""
        return sum(
            size * min(max(until_ps - start_ps, 0) / max(end_ps - start_ps, 1), 1)
            for (start_ps, end_ps), size in self._timed.items()
        )

    @cached_property
    def timed_end_ps(self) -> int:
        """When the last of the flows with a duration, the streams and the runs of iperf3 should end."""
        return max((end_ps for _, end_ps in self._timed), default=0)

    @cached_property
    def schedule(self) -> Schedule:
        """The expected length, which is the longest of any bottleneck's work, GPU's work and job's critical path."""
        waiting_ps = end_ps = 0.0
        free_ps: dict[_Bottleneck, float] = defaultdict(float)
        busy_ps: dict[_Bottleneck, float] = defaultdict(float)
        for flow in (flow for flow in self._setup.flows.by_start() if flow.known_bytes):
            waiting_ps = max(waiting_ps, flow.start_ps + flow.paced_ps)
            for bottleneck in self._bottlenecks(flow.src, flow.dst):
                sending_ps = flow.known_bytes * bottleneck.byte_ps
                free_ps[bottleneck] = max(free_ps[bottleneck], flow.start_ps) + sending_ps
                busy_ps[bottleneck] += sending_ps
        starts_ps = {workload.name: workload.start_ps for workload in self._setup.blueprint.scenario.workload}
        computing_ps: Counter[Host] = Counter()
        speeds = self._setup.blueprint.gpu_speeds
        for name, job in self._setup.jobs.items():
            computing_ps.update(dict(job.graph.computing_ps()))
            own_ps = max((computing_ps[gpu] / speeds.get(gpu.name, 1) for gpu in job.graph.gpus), default=0)
            latest_task_ps = max(job.graph.tasks[4::5], default=0)
            waiting_ps = max(waiting_ps, starts_ps[name] + max(own_ps, latest_task_ps, job.least_ps))
            if len(job.graph) <= MOST_TASKS_FOLLOWED:
                byte_ps = [self._bottlenecks(src, dst)[0].byte_ps for src, dst, _ in job.graph.connections]
                with suppress(CycleError):  # such a job never finishes, which the run itself reports
                    end_ps = max(end_ps, starts_ps[name] + _critical_path_ps(job.graph, byte_ps, speeds))
        sending_ps = max(busy_ps.values(), default=0)
        end_ps = max(end_ps, waiting_ps, *free_ps.values())
        return Schedule(end_ps, max(waiting_ps, end_ps - sending_ps), sending_ps)

    @cached_property
    def _uplinks_bps(self) -> dict[str, int]:
        topology = self._topology
        return {
            name: sum(topology.link_of(port).rate_bps for port in topology.fabric_ports(name))
            for name in topology.switches
        }

    def _timed_flows(self) -> Iterator[Flow]:
        return (flow for flow in self._setup.flows if not flow.known_bytes)

    def _add_timed_flows(self) -> None:
        sharing = Counter(
            each for flow in self._timed_flows() for each in self._bottlenecks(flow.src, flow.dst)
        )
        for flow in self._timed_flows():
            fair_byte_ps = max(each.byte_ps * sharing[each] for each in self._bottlenecks(flow.src, flow.dst))
            size, lasts_ps = flow.forecast(fair_byte_ps, self._dilation)
            self._timed[flow.start_ps, flow.start_ps + round(lasts_ps)] += size

    def _find_bottlenecks(self, src: Host, dst: Host) -> tuple[_Bottleneck, ...]:
        """The bottlenecks that a flow passes, with the sender's own ports first."""
        return (*self._on_one_side("out", src, dst), *self._on_one_side("in", dst, src))

    def _on_one_side(self, direction: str, host: Host, other: Host) -> list[_Bottleneck]:
        """A host's ports toward another, and the uplinks of its switch if the other is behind a different one."""
        topology = self._topology
        ports = topology.ports_toward(host, other)
        rate_bps = sum(topology.link_of(port).rate_bps for port in ports)
        found = [_Bottleneck((direction, host.name, ports[0].number), _byte_ps(rate_bps))]
        switch = ports[0].peer
        if len(ports) == 1 and all(port.peer != switch for port in topology.ports_toward(other, host)):
            uplinks_bps = self._uplinks_bps.get(switch)
            found += [_Bottleneck((direction, switch), _byte_ps(uplinks_bps))] if uplinks_bps else []
        return found


def _byte_ps(rate_bps: int) -> float:
    return 8 * PS_PER_S / rate_bps / _PAYLOAD_SHARE


def _tasks(graph: TaskGraph) -> Iterator[tuple[int, ...]]:
    """Each task's kind, subject, amount, number of runs and earliest start."""
    return zip(*(graph.tasks[field::5] for field in range(5)), strict=True)


def _critical_path_ps(graph: TaskGraph, byte_ps: list[float], speeds: dict[str, float]) -> float:
    """The job's length if nothing competed for a link. A task's runs are taken to be evenly spaced.

    Tasks are taken in an order in which they can begin, which leaves out a wait that closes a ring.
    """
    waits: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    order: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(len(graph)), ()))
    for task, on, need, per, lead in zip(*(graph.waits[field::6] for field in range(5)), strict=True):
        waits[task].append((on, need, per, lead))
        if graph.needed(need, per, lead, 0) > 0:
            order.add(task, on)
    ends_ps: dict[int, tuple[float, float]] = {}  # of each task's first run and its last

    def when_over_ps(task: int, runs: int) -> float:
        if runs < 1 or task not in ends_ps:
            return 0
        first_ps, last_ps = ends_ps[task]
        return first_ps + (last_ps - first_ps) * (runs - 1) / max(graph.times(task) - 1, 1)

    tasks = list(_tasks(graph))
    gpu_free_ps: dict[int, float] = {}  # if each GPU never rested after its first task began
    for task in order.static_order():
        kind, subject, amount, times, start_ps = tasks[task]
        if kind == COMPUTE:
            amount = round(amount / speeds.get(graph.hosts[task].name, 1))
        run_ps = amount * (byte_ps[subject] if kind == SEND else 1) / times
        first_ps = last_ps = float(start_ps)
        for on, need, per, lead in waits.get(task, ()):
            first_ps = max(first_ps, when_over_ps(on, graph.needed(need, per, lead, 0)))
            last_ps = max(last_ps, when_over_ps(on, graph.needed(need, per, lead, times - 1)))
        end_ps = max(first_ps + times * run_ps, last_ps + run_ps)
        if kind == COMPUTE:
            gpu_free_ps[subject] = gpu_free_ps.get(subject, first_ps) + amount
            end_ps = max(end_ps, gpu_free_ps[subject])
        ends_ps[task] = first_ps + run_ps, end_ps
    return max((last_ps for _, last_ps in ends_ps.values()), default=0)
