"""The `collective` workload."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from closlab.scenario.workloads.plain import Common, Hosts
from closlab.settings.base import LONGEST_TIME_PS, Auto, Count, Name, PositiveSize, SettingError, Time, Word

Op = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast"]
Algorithm = Literal[
    "ring", "tree", "halving-doubling", "hierarchical", "parameter-server", "direct", "in-network"
]

LAUNCH_PS = 33 * 10**6  # of a collective in a job; benchmarks/hardware.py fits it to one measurement of H800s

# The first is the default.
ALGORITHMS: dict[Op, tuple[Algorithm, ...]] = {
    "all-reduce": (
        "ring",
        "tree",
        "halving-doubling",
        "hierarchical",
        "parameter-server",
        "direct",
        "in-network",
    ),
    "all-gather": ("ring", "halving-doubling", "direct"),
    "reduce-scatter": ("ring", "halving-doubling", "direct"),
    "all-to-all": ("direct",),
    "broadcast": ("ring", "tree", "direct"),
}


class Collective(Common):
    kind: Literal["collective"] = "collective"
    op: Word[Op] = "all-reduce"
    algorithm: Auto[Word[Algorithm]] = None  # ring; for all-to-all, direct
    size_bytes: PositiveSize  # of the whole array; for all-to-all, of each rank's
    hosts: Auto[Hosts] = None  # the ranks, in order; all
    groups: Auto[Word[Literal["rail", "server"]]] = None  # one collective on each of those, side by side
    root: Auto[Name] = None  # of a broadcast, or the parameter server: the first of the hosts
    one_ring: bool = False  # one ring or pair of trees, in the order of the hosts, whatever their servers
    pxn: bool = True  # with `direct`, a part leaves its server by the NIC on the receiver's rail
    iterations: Annotated[Count, Field(le=100_000)] = 1
    chunk_bytes: Auto[PositiveSize] = None  # what a tree, a broadcast or a parameter server passes on at once
    launch_ps: Time = 0  # what each iteration takes before a rank sends anything

    @model_validator(mode="after")
    def _has_algorithm(self) -> "Collective":
        if self.algorithm and self.algorithm not in ALGORITHMS[self.op]:
            raise SettingError(f"for {self.op}, choose from {', '.join(ALGORITHMS[self.op])}", "algorithm")
        return self

    @model_validator(mode="after")
    def _launches_fit(self) -> "Collective":
        if self.launch_ps * self.iterations > LONGEST_TIME_PS:
            raise SettingError("the launches of all the `iterations` would take more than a day", "launch")
        return self
