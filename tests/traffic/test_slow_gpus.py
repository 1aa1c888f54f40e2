"""The `gpus` key slows a host's GPU for every kind of job."""

import pytest

from closlab.errors import InputError
from tests.scenarios import scenario, star
from tests.traffic.samples import COMPUTE, node, trace
from tests.traffic.test_training import BATCH_US, FAST, training


def test_one_slow_replica_holds_up_the_step_and_is_not_counted_as_communication(run):
    job = training(data=4, batches=2, overlap=False)
    healthy = run(scenario(star(4), job)).groups["job"]
    slow = run(scenario(star(4), job, gpus={"h2": {"speed": "25%"}})).groups["job"]
    assert slow["gpu_wait_us"] == pytest.approx(3 * 2 * BATCH_US)
    assert slow["compute_us"] == healthy["compute_us"]
    assert slow["exposed_communication_us"] == pytest.approx(healthy["exposed_communication_us"], rel=0.05)


def test_traces_requests_and_graphs_are_slowed_on_the_named_hosts_only(run, tmp_path):
    (tmp_path / "step.0.et").write_bytes(trace([node(0, COMPUTE, us=600)]))
    (tmp_path / "job.py").write_text("def build(job):\n    job.compute(job.hosts[0], '100us')\n")
    workloads = [
        {"kind": "chakra", "path": str(tmp_path / "step"), "hosts": "h0"},
        {"kind": "inference", "requests": 1, "servers": "h1", "clients": "h4"},
        {"kind": "graph", "name": "slow", "function": f"{tmp_path}/job.py:build", "hosts": "h2"},
        {"kind": "graph", "name": "healthy", "function": f"{tmp_path}/job.py:build", "hosts": "h3"},
    ]
    gpus = {"h0-h1": {"speed": 0.5}, "h2": {"speed": 0.8}}
    result = run(scenario(star(5, **FAST), *workloads, gpus=gpus | {"h4": {"speed": 0.1}}))
    assert result.warnings == ["`gpus` slows h4, where no job computes"]
    groups = result.groups
    assert groups["chakra"]["step_time_us"] == pytest.approx(1200)
    assert groups["inference"]["latency_us"]["max"] == pytest.approx(20, abs=0.1)
    assert [groups[name]["completion_us"] for name in ("slow", "healthy")] == pytest.approx([125, 100])


@pytest.mark.parametrize(
    ("gpus", "message"),
    [
        ({"h9": {"speed": 0.5}}, "h9"),
        ({"h0-h9": {"speed": 0.5}}, "there are only h0 to h1"),
        ({"h0": {"speed": 0}}, "speed"),
        ({"h0": {"speed": 2}}, "speed"),
    ],
)
def test_a_wrong_gpu_is_refused(run, gpus, message):
    with pytest.raises(InputError, match=message):
        run(scenario(star(2), training(), gpus=gpus))
