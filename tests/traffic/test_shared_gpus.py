"""Jobs that share a GPU take turns on it."""

import pytest

from tests.scenarios import scenario, star, wire_us
from tests.traffic.samples import COMPUTE, node, trace
from tests.traffic.test_training import BATCH_US, FAST, LAYERS, PARAMETERS, training


def test_two_jobs_on_the_same_gpus_each_get_half(run):
    result = run(
        scenario(star(2), *(training(data=2, batches=16, name=name, overlap=False) for name in "ab"))
    )
    assert sum(group["gpu_utilisation"] for group in result.groups.values()) <= 1
    for group in result.groups.values():
        assert group["compute_us"] == pytest.approx(16 * BATCH_US)
        assert group["gpu_wait_us"] == pytest.approx(16 * BATCH_US, rel=0.01)
        # Both reduce their gradients at the end, over the same links.
        assert group["exposed_communication_us"] == pytest.approx(wire_us(2 * 2 * PARAMETERS, 100), rel=0.05)
    assert not result.warnings


def test_jobs_on_different_gpus_do_not_wait(run):
    result = run(scenario(star(2), training(name="a", hosts="h1"), training(name="b", hosts="h0")))
    for group in result.groups.values():
        assert (group["step_time_us"], group["gpu_wait_us"]) == pytest.approx((BATCH_US, 0))


def test_waiting_for_a_gpu_is_not_counted_as_communication(run):
    result = run(scenario(star(4, **FAST), *(training(pipeline=4, batches=8, name=name) for name in "ab")))
    alone_us = (8 + 3) * BATCH_US / 4
    assert max(group["step_time_us"] for group in result.groups.values()) >= 2 * 8 * BATCH_US / 4
    for group in result.groups.values():
        assert group["exposed_communication_us"] < 0.002 * group["step_time_us"]
        assert group["gpu_wait_us"] == pytest.approx(group["step_time_us"] - alone_us, rel=0.01)
        assert 0 < group["pipeline_bubble"] < 3 / (8 + 3)  # each job fills some of the other's


def test_calculated_all_reduces_still_count_as_communication(run):
    job = training(4, tensor_traffic="calculated", batches=4)
    alone = run(scenario(star(4), job)).groups["job"]
    shared = run(scenario(star(4), job, training(name="other", batches=2))).groups["job"]
    assert 0 < shared["gpu_wait_us"] < 2 * BATCH_US  # the other job also computes during the all-reduces
    assert shared["exposed_communication_us"] == pytest.approx(alone["exposed_communication_us"])


def test_a_trace_a_request_and_a_training_job_queue_in_the_order_of_arrival(run, tmp_path):
    (tmp_path / "step.0.et").write_bytes(trace([node(0, COMPUTE, us=600), node(1, COMPUTE, us=400)]))
    replay = {"kind": "chakra", "path": str(tmp_path / "step"), "start": "1us"}
    request = {"kind": "inference", "requests": 1, "requests_per_s": 1e12, "servers": "h0", "start": "2us"}
    groups = run(scenario(star(2, **FAST), training(), replay, request)).groups
    layer_us = BATCH_US / 3 / LAYERS
    assert groups["chakra"]["step_time_us"] == pytest.approx(layer_us - 1 + 1000)
    assert groups["chakra"]["gpu_wait_us"] == pytest.approx(layer_us - 1)
    assert groups["inference"]["latency_us"]["max"] == pytest.approx(layer_us - 2 + 1000 + 10, abs=0.1)
    assert groups["job"]["gpu_wait_us"] == pytest.approx(1000 + 10)
    assert groups["chakra"]["exposed_communication_us"] == groups["job"]["exposed_communication_us"] == 0
