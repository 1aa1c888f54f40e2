"""Plants faults at random in small jobs and fabrics, and checks `closlab explain` against the runs without them.

A trial is right if the planted fault is the first cause. Its share is set against the time won by removing the fault.
A draw whose fault costs under a fifth of the time is drawn again, with the same kind of fault.
"""

import argparse
import logging
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import closlab

Scenario = dict[str, Any]
Cause = dict[str, Any]

RANKS = 16  # of the 32 hosts; the others are for a pause storm
LEAST_COST = 0.2
SHARE_GOAL = 0.2
FAULT_KINDS = (
    "slow_link",
    "lossy_link",
    "failed_link",
    "slow_gpu",
    "pauses",
)  # which a sound run must not have

LEAVES = {"kind": "leaf-spine", "host_rate": "100Gbps"}
FABRICS: dict[str, Scenario] = {
    "leaf-spine": LEAVES | {"leaves": 8, "spines": 4, "hosts_per_leaf": 4},
    "fast spines": LEAVES | {"leaves": 4, "spines": 4, "hosts_per_leaf": 8, "fabric_rate": "200Gbps"},
    "servers": LEAVES | {"leaves": 4, "spines": 8, "hosts_per_leaf": 8, "server": {"gpus": 4}},
    "fat tree": {"kind": "fat-tree", "radix": 8, "pods": 2, "host_rate": "100Gbps"},
    "rails": {"kind": "rail", "radix": 8, "servers": 8, "server": {"gpus": 4}, "host_rate": "100Gbps"},
}
TRANSPORTS: dict[str, Scenario] = {
    "DCQCN, sprayed": {"switch": {"balance": "spray"}},
    "PFC alone, sprayed": {"switch": {"balance": "spray"}, "nic": {"congestion_control": "none"}},
    "DCQCN, go-back-N, dmodk": {"switch": {"balance": "dmodk"}, "nic": {"recovery": "go-back-n"}},
    "DCQCN, ECMP": {"switch": {"balance": "ecmp"}},
    "UET": {"nic": {"transport": "uet"}},
}
MODEL = {"parameters": "13M", "layers": 4, "hidden": 512, "sequence": 512}
EXPERTS = {
    "parameters": "30M",
    "layers": 2,
    "hidden": 512,
    "sequence": 512,
    "experts": 16,
    "active_experts": 2,
}
TRAINING = {
    "kind": "training",
    "model": MODEL,
    "gpu": {"tflops": 50},
    "tensor_parallel": 1,
    "micro_batches": 2,
}
JOBS: dict[str, Scenario] = {
    "data parallel": TRAINING,
    "tensor parallel": TRAINING | {"tensor_parallel": 4},
    "pipeline": TRAINING | {"pipeline_parallel": 2, "micro_batches": 8, "gpu": {"tflops": 100}},
    "FSDP": TRAINING | {"fsdp": True, "micro_batches": 1, "gpu": {"tflops": 20}},
    "experts": TRAINING | {"model": EXPERTS | {"expert_hidden": 512}, "expert_parallel": 8, "expert_skew": 1},
    "ring": {"kind": "collective", "size": "16MB", "iterations": 2},
    "tree": {"kind": "collective", "algorithm": "tree", "size": "16MB"},
    "halving-doubling": {"kind": "collective", "algorithm": "halving-doubling", "size": "32MB"},
    "all-to-all": {"kind": "collective", "op": "all-to-all", "size": "16MB", "iterations": 2},
    "permutation": {"kind": "permutation", "size": "16MB"},
}


class Planted(NamedTuple):
    scenario: Scenario
    description: str
    is_named_by: Callable[[Cause, closlab.Result], bool]


class Trial(NamedTuple):
    description: str
    is_first: bool
    share: float  # of the planted fault, wherever it stands
    won: float  # by removing it
    invented: list[str]  # the kinds of fault that the sound run was said to have

    @property
    def error(self) -> float:
        return self.share / self.won - 1


def busy_link(draws: random.Random, sound: closlab.Result) -> list[str]:
    """A link of the fabric that carries some of the job's data."""
    ports = [row for row in sound.ports if not any(row[end].startswith("server") for end in ("node", "peer"))]
    least = max(row["tx_bytes"] for row in ports) / 4
    row = draws.choice([row for row in ports if row["tx_bytes"] >= least])
    return [row["node"], row["peer"]]


def names(kind: str, nodes: list[str]) -> Callable[[Cause, closlab.Result], bool]:
    return lambda cause, run: cause["kind"] == kind and set(cause["nodes"]) == set(nodes)


def slow_link(draws: random.Random, scenario: Scenario, sound: closlab.Result) -> Planted:
    link, rate = busy_link(draws, sound), f"{draws.choice([10, 25, 40, 50])}Gbps"
    if draws.random() < 0.5:
        change = {"topology": scenario["topology"] | {"links": [{"between": link, "rate": rate}]}}
        return Planted(scenario | change, f"{'-'.join(link)} at {rate}", names("slow_link", link))
    at = f"{draws.uniform(0, sound.completion_us / 2):.0f}us"
    events = [{"at": at, "link": link, "set": {"rate": rate}}]
    return Planted(
        scenario | {"events": events}, f"{'-'.join(link)} at {rate} from {at}", names("slow_link", link)
    )


def lossy_link(draws: random.Random, scenario: Scenario, sound: closlab.Result) -> Planted:
    link, loss = busy_link(draws, sound), draws.choice([0.01, 0.02, 0.05, 0.1])
    change = {"topology": scenario["topology"] | {"links": [{"between": link, "loss": loss}]}}
    return Planted(scenario | change, f"{'-'.join(link)} loses {loss:.1%}", names("lossy_link", link))


def slow_gpu(draws: random.Random, scenario: Scenario, sound: closlab.Result) -> Planted:
    host, speed = draws.choice(scenario["workload"][0]["hosts"]), round(draws.uniform(0.2, 0.7), 2)
    return Planted(
        scenario | {"gpus": {host: {"speed": speed}}}, f"{host} at {speed:.0%}", names("slow_gpu", [host])
    )


def hash_collision(draws: random.Random, scenario: Scenario, sound: closlab.Result) -> Planted:
    """ECMP takes the place of spraying. The link that is named must have carried more than its switch's others."""

    def is_named_by(cause: Cause, run: closlab.Result) -> bool:
        if cause["kind"] != "collision":
            return False
        return bool(run.port(*cause["nodes"])["tx_bytes"] > 1.1 * sound.port(*cause["nodes"])["tx_bytes"])

    return Planted(scenario | {"switch": {"balance": "ecmp"}}, "ECMP for spraying", is_named_by)


def pause_storm(draws: random.Random, scenario: Scenario, sound: closlab.Result) -> Planted:
    """Hosts outside the job send to one of their own, with no congestion control.

    The port that is named must have carried most of that, and must not itself have been paused for long.
    """
    job = scenario["workload"][0]
    spare = [host for number in range(2 * RANKS) if (host := f"h{number}") not in job["hosts"]]
    dst, *senders = draws.sample(spare, draws.randint(5, 12))
    storm = {
        "name": "storm",
        "kind": "incast",
        "dst": dst,
        "senders": senders,
        "size": round(draws.uniform(1, 3) * sound.completion_us * 12_500 / len(senders)),
        "nic": {"congestion_control": "none"},
    }

    def is_named_by(cause: Cause, run: closlab.Result) -> bool:
        if cause["kind"] != "pauses":
            return False
        port, before = run.port(*cause["nodes"]), sound.port(*cause["nodes"])
        is_in_the_storm = port["tx_bytes"] - before["tx_bytes"] > run.groups["storm"]["bytes"] / 2
        return bool(is_in_the_storm and port["paused_us"] < run.groups["storm"]["completion_us"] / 4)

    return Planted(scenario | {"workload": [job, storm]}, f"{len(senders)} hosts send to {dst}", is_named_by)


FAULTS = (slow_link, lossy_link, slow_gpu, hash_collision, pause_storm)


def draw_scenario(draws: random.Random, fault: Callable[..., Planted]) -> tuple[str, Scenario]:
    """A sound scenario in which this kind of fault can happen. The job has half the servers, or half the hosts."""
    jobs = [name for name, job in JOBS.items() if fault is not slow_gpu or job["kind"] == "training"]
    transports = [
        name
        for name in TRANSPORTS
        if (fault is not hash_collision or "sprayed" in name) and (fault is not pause_storm or name != "UET")
    ]
    fabric, transport, job = draws.choice(list(FABRICS)), draws.choice(transports), draws.choice(jobs)
    size = 4 if "server" in FABRICS[fabric] else 2
    firsts = sorted(draws.sample(range(0, 2 * RANKS, size), RANKS // size))
    hosts = [f"h{first + place}" for first in firsts for place in range(size)]
    scenario = {
        "topology": FABRICS[fabric],
        **TRANSPORTS[transport],
        "workload": [JOBS[job] | {"name": "job", "hosts": hosts}],
        "seed": draws.randrange(10**6),
    }
    if fault is pause_storm:  # so that queues pause before the storm has ended
        scenario["switch"] = scenario["switch"] | {"buffer": "4MiB"}
    return f"{job}; {fabric}; {transport}", scenario


def trial(seed: int, out: Path) -> Trial:
    """The seed's remainder by 5 is the kind of fault, and the seed draws all else."""
    draws, fault = random.Random(seed), FAULTS[seed % len(FAULTS)]
    while True:
        description, scenario = draw_scenario(draws, fault)
        sound = closlab.run(scenario, "virtual", out=out, report=False)
        planted = fault(draws, scenario, sound)
        faulty = closlab.run(planted.scenario, "virtual", out=out, report=False)
        if faulty.complete:
            won = 1 - sound.groups["job"]["completion_us"] / faulty.groups["job"]["completion_us"]
            if won >= LEAST_COST:
                return judge(f"{planted.description}; {description}", planted, faulty, sound, won)


def judge(
    description: str, planted: Planted, faulty: closlab.Result, sound: closlab.Result, won: float
) -> Trial:
    causes = closlab.explain(faulty, "job")["causes"]
    named = [cause for cause in causes if planted.is_named_by(cause, faulty)]
    invented = [cause["kind"] for cause in closlab.explain(sound)["causes"] if cause["kind"] in FAULT_KINDS]
    return Trial(
        description, bool(named) and named[0] is causes[0], named[0]["share"] if named else 0, won, invented
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    trials = []
    print("seed  first   share     won   error  fault; job; fabric; transport")
    for seed in range(arguments.first, arguments.first + arguments.trials):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(each := trial(seed, Path(folder)))
        first = "yes" if each.is_first else "NO"
        print(
            f"{seed:<6}{first:<5}{each.share:8.1%}{each.won:8.1%}{each.error:+8.1%}  {each.description}",
            flush=True,
        )
    errors = [abs(each.error) for each in trials]
    print(f"first in {sum(each.is_first for each in trials)} of {len(trials)}")
    print(f"within {SHARE_GOAL:.0%} in {sum(error <= SHARE_GOAL for error in errors)}", end="; ")
    print(f"mean error {fmean(errors):.1%}, largest {max(errors):.1%}")
    print(f"sound runs that were given a fault: {sum(bool(each.invented) for each in trials)}")


if __name__ == "__main__":
    main()
