"""Every kind of workload over Ultra Ethernet, beside a RoCEv2 incast."""

import pytest

from tests.scenarios import leaf_spine, scenario
from tests.traffic.samples import COLLECTIVE, MATRIX, node, trace

JOB = "def build(job):\n    job.send('h0', 'h2', 1, after=job.send('h2', 'h0', '1MB'))\n"
ARRIVALS = {"load": "40%", "duration": "50us"}
WORKLOADS = [
    {"kind": "permutation", "size": "100KB", "qps": 2},
    {"kind": "poisson", "cdf": "storage", "verb": "read", **ARRIVALS},
    {"kind": "uniform", "size": "16KB", "verb": "send", **ARRIVALS},
    {"kind": "recurring-incast", "size": "50KB", **ARRIVALS},
    {"kind": "file", "path": "flows.cm", "start_unit": "us"},
    {"kind": "collective", "size": "400KB"},
    {
        "kind": "training",
        "model": {"kind": "custom", "parameters": "200K", "layers": 2, "sequence": 64},
        "pipeline_parallel": 2,
    },
    {"kind": "inference", "requests": 20},
    {"kind": "chakra", "path": "step"},
    {"kind": "graph", "function": "job.py:build"},
]


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload["kind"])
def test_it_delivers_what_rocev2_does_and_only_rocev2_is_paused(run, tmp_path, monkeypatch, workload):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flows.cm").write_text(MATRIX)
    (tmp_path / "job.py").write_text(
        "def build(job):\n    job.send('h0', 'h2', 1, after=job.send('h2', 'h0', '1MB'))\n"
    )
    for rank in range(4):
        (tmp_path / f"step.{rank}.et").write_bytes(
            trace([node(0, COLLECTIVE, comm_type=0, comm_size=400_000)])
        )
    incast = {"name": "roce", "kind": "incast", "size": "300KB", "nic": {"congestion_control": "none"}}
    nics = {}, {"transport": "uet"}, {"transport": "uet", "congestion_control": "rccc"}
    roce, *others = (
        run(scenario(leaf_spine(), {"name": "it", **workload, "nic": nic}, incast, switch={"buffer": "1MB"}))
        for nic in nics
    )
    for result in others:
        assert result.complete and not result.totals["drops"]
        assert result.groups["it"]["delivered_bytes"] == roce.groups["it"]["delivered_bytes"] > 0
        assert (
            sum(row["tx_bytes"] for row in result.queues if row["queue"] == 4)
            > result.groups["it"]["delivered_bytes"]
        )
        assert {row["queue"] for row in result.queues if row["pause_frames"]} == {3}
