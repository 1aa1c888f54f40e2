"""Tells an incast from the sharing that a balanced exchange has by design.

In a tree or an all-to-all, every rank receives from several others, but no more than it has to send. Its own link
would hold it up just as long if nothing converged, so that time is sending, and no cause.
"""

from collections import defaultdict
from functools import cache
from statistics import median_high

from closlab.results.columns import job_mark
from closlab.results.explain.network import Network, Port
from closlab.results.explain.traffic import Traffic, Workload

MOSTLY_OWN = 0.9  # a workload with more of the bytes on a host's link doesn't share it with others
HEAVY_RECEIVER = 1.25  # times the load on the link of the median sender


class FanIn:
    def __init__(self, network: Network, traffic: Traffic) -> None:
        self._tiers, self._users = network.tiers, traffic.users
        self._bytes_at, self._usual_load_ps = cache(self._count_bytes), cache(self._median_load_ps)

    def is_own(self, port: Port, workload: Workload) -> bool:
        """Whether nearly all that a port carried is this workload's."""
        sizes = self._bytes_at(port)
        return sizes.get(workload, 0) > MOSTLY_OWN * sum(sizes.values())

    def is_incast(self, port: Port, workload: Workload) -> bool:
        """Whether the traffic that shared a receiver's port is an incast to this workload."""
        if len({each.row["src"] for each in self._users[port]}) == 1:
            return False
        # Flows that come and go, and a user's own graph, may converge on each host in turn.
        may_take_turns = workload.by_mean or (workload.is_job and not job_mark(workload.summary))
        if may_take_turns or not self.is_own(port, workload):
            return True
        usual_ps = self._usual_load_ps(workload, self._tiers[port.node])
        return self._load_ps(port, workload) > HEAVY_RECEIVER * usual_ps

    def _count_bytes(self, port: Port) -> dict[Workload, float]:
        sizes: dict[Workload, float] = defaultdict(float)
        for each in self._users[port]:
            sizes[each.workload] += max(each.count("delivered_bytes"), 1) * each.route.ports[port]
        return sizes

    def _load_ps(self, port: Port, workload: Workload) -> float:
        return self._bytes_at(port)[workload] / port.usual_rate

    def _median_load_ps(self, workload: Workload, tier: int) -> float:
        """Of the links by which a workload leaves its hosts for one tier."""
        ports = {port for each in workload.connections for port in each.route.ports if port.leaves_host}
        return median_high(
            [self._load_ps(port, workload) for port in ports if self._tiers[port.peer] == tier] or [0]
        )
