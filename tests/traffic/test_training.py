"""Training steps and inference requests, against the arithmetic of the models."""

import pytest

from closlab.errors import InputError
from tests.scenarios import leaf_spine, lone_flow_us, scenario, star, wire_us

GPU = {"tflops": 100, "efficiency": 0.5, "launch": "0us"}
PARAMETERS, TOKENS, HIDDEN, LAYERS = 8_000_000, 512, 64, 8
MODEL = {"parameters": PARAMETERS, "layers": LAYERS, "hidden": HIDDEN, "sequence": TOKENS}
ATTENTION_FLOP = 2 * 2 * HIDDEN * (TOKENS / 2) * LAYERS  # two products with each earlier token
BATCH_US = 3 * (2 * PARAMETERS + ATTENTION_FLOP) * TOKENS / 50e12 * 1e6  # on one GPU
FAST = {"rate": "10000Gbps", "delay": "1ns"}


def training(tensor=1, pipeline=1, data=1, batches=1, **more):
    degrees = {"tensor_parallel": tensor, "pipeline_parallel": pipeline, "data_parallel": data}
    return {
        "kind": "training",
        "name": "job",
        "model": MODEL,
        "gpu": GPU,
        "micro_batches": batches,
        **degrees,
        **more,
    }


def job(run, topology, workload, **more):
    result = run(scenario(topology, workload, **more))
    assert result.complete
    return result.groups["job"]


def test_one_gpu_computes_six_flop_a_parameter_and_token_and_its_attention(run):
    group = job(run, star(1), training(batches=3, steps=2))
    assert group["step_time_us"] == group["compute_us"] == pytest.approx(3 * BATCH_US)
    assert (group["gpu_utilisation"], group["exposed_communication_us"]) == pytest.approx((1, 0), abs=1e-3)
    assert group["tokens_per_s"] == pytest.approx(TOKENS / BATCH_US * 1e6)


@pytest.mark.parametrize(("p", "m"), [(2, 1), (2, 6), (4, 4), (4, 13), (8, 3), (8, 32)])
def test_the_bubble_is_p_less_one_over_m_plus_p_less_one(run, p, m):
    group = job(run, star(p, **FAST), training(pipeline=p, batches=m))
    assert group["pipeline_bubble"] == pytest.approx((p - 1) / (m + p - 1), abs=0.002)
    assert 1 - group["gpu_utilisation"] == pytest.approx((p - 1) / (m + p - 1), abs=0.002)
    assert group["step_time_us"] == pytest.approx((m + p - 1) * BATCH_US / p, rel=0.002)


def test_each_kind_of_parallelism_moves_its_bytes(run):
    t, p, d, m, activations = 2, 2, 3, 4, 2 * TOKENS * HIDDEN
    result = run(scenario(leaf_spine(3, 2, 4, server={"gpus": 2}), training(t, p, d, m)))
    sent = {"tensor": 0, "data": 0, "pipeline": 0}
    for row in result.flows:
        a, b = (int(row[end][1:]) for end in ("src", "dst"))
        sent["tensor" if a // t == b // t else "data" if a // (t * d) == b // (t * d) else "pipeline"] += row[
            "delivered_bytes"
        ]
    assert sent == {
        "tensor": d * m * LAYERS * 4 * 2 * (t - 1) * activations,
        "data": 2 * (d - 1) * 2 * PARAMETERS,
        "pipeline": d * m * 2 * (p - 1) * activations,
    }


def test_overlap_hides_gradients_behind_the_backward_pass(run):
    ring_us = wire_us(2 * 3 * 2 * PARAMETERS // 4, 800)
    assert ring_us < 2 / 3 * BATCH_US
    after, beside = (
        job(run, star(4, "800Gbps", delay="1ns"), training(data=4, overlap=on, buckets=8))
        for on in (False, True)
    )
    assert after["exposed_communication_us"] == pytest.approx(ring_us, rel=0.03)
    assert beside["exposed_communication_us"] == pytest.approx(ring_us / 8, rel=0.05)  # the last bucket's


def test_a_scaled_step_is_the_full_one_within_its_stated_error(run):
    full, scaled = (job(run, star(8), training(1, 2, 4, 8, scale=scale)) for scale in (1, 16))
    assert scaled["bytes"] == pytest.approx(full["bytes"] / 16, rel=0.001)
    error = 1 - full["step_time_us"] / scaled["step_time_us"]
    assert 0 < error < 2 * scaled["scale_error"] < 1


def test_a_scaled_job_that_meets_congestion_control_says_so(run):
    topology = leaf_spine(2, 1, 4, fabric_rate="25Gbps")
    result = run(scenario(topology, training(data=8, scale=4, algorithm="direct")))
    assert result.totals["cnps"] and result.groups["job"]["scale_error"] is None
    assert any("timers aren't scaled" in text for text in result.warnings)


def test_calculated_tensor_traffic_takes_as_long_as_its_packets(run):
    topology = star(4, server={"gpus": 4, "rate": "400Gbps"})
    sent, calculated = (
        job(run, topology, training(4, tensor_traffic=way)) for way in ("packets", "calculated")
    )
    assert calculated["flows"] == 0 < sent["flows"]
    assert calculated["exposed_communication_us"] == pytest.approx(sent["exposed_communication_us"], rel=0.03)


@pytest.mark.parametrize(
    ("server", "settings"),
    [
        ({"gpus": 4}, {"switch": {"latency": "2us"}}),
        ({"gpus": 4}, {"nodes": {"server*": {"latency": "2us"}}}),
        ("none", {"nodes": {"leaf0": {"latency": "2us"}}}),
        ("none", {"switch": {"forwarding": "cut-through"}}),
    ],
)
def test_calculated_tensor_traffic_follows_the_switch_that_it_crosses(run, server, settings):
    sent, calculated = (
        job(run, star(4, server=server), training(4, tensor_traffic=way), **settings)
        for way in ("packets", "calculated")
    )
    assert calculated["exposed_communication_us"] == pytest.approx(sent["exposed_communication_us"], rel=0.02)


@pytest.mark.parametrize(("peer", "is_missed"), [("server0", True), ("leaf0", False)])
def test_calculated_tensor_traffic_warns_of_faults_that_it_misses(run, peer, is_missed):
    workload, server, link = training(4, tensor_traffic="calculated"), {"gpus": 4}, ["h1", peer]
    failed = scenario(star(4, server=server), workload, events=[{"at": "1us", "fail": link}])
    lossy = scenario(star(4, server=server, links=[{"between": link, "loss": 0.1}]), workload)
    for each in failed, lossy:
        assert any("tensor_traffic: packets" in text for text in run(each).warnings) == is_missed


def test_a_model_that_does_not_fit_is_refused_with_a_count_that_does(run):
    def on(servers):
        return scenario(
            {"kind": "rail", "servers": servers},
            {"kind": "training", "name": "job", "model": "gpt-3", "budget": "100MB"},
        )

    with pytest.raises(InputError, match=r"doesn't fit.* It needs 48 GPUs"):
        run(on(5))
    memory = run(on(6)).groups["job"]["memory_gb"]
    assert memory["weights"] * 48 == pytest.approx(350) and memory["optimiser"] * 48 == pytest.approx(2100)
    assert memory["total"] < 80


def test_jobs_that_share_a_fabric_share_a_scale(run):
    def both(**more):
        big = {**MODEL, "parameters": 4 * PARAMETERS}
        jobs = [
            training(data=2, hosts=["h0", "h2"], **more),
            training(data=2, hosts=["h1", "h3"], name="big", model=big, budget="16MB"),
        ]
        return run(scenario(leaf_spine(2, 1, 2), *jobs, nic={"congestion_control": "none"}))

    auto, stated, apart = both(budget="16MB"), both(scale=8), both(scale=2)
    assert auto.groups["job"]["scale"] == auto.groups["big"]["scale"] == 8
    assert auto.groups == stated.groups
    warned = [any("beside a job at scale 8" in text for text in each.warnings) for each in (auto, apart)]
    assert warned == [False, True]


def test_two_jobs_slow_each_other_only_where_they_share_a_link(run):
    jobs = [
        training(data=2, hosts=["h0", "h2"], overlap=False),
        training(data=2, hosts=["h1", "h3"], overlap=False, name="other"),
    ]
    settings = {"switch": {"balance": "dmodk"}, "nic": {"congestion_control": "none"}}
    apart, shared = (
        run(scenario(leaf_spine(2, spines, 2), *jobs, **settings)).groups["job"] for spines in (2, 1)
    )
    assert shared["exposed_communication_us"] / apart["exposed_communication_us"] == pytest.approx(
        2, rel=0.04
    )


def test_a_lone_request_takes_two_messages_and_its_service(run):
    requests = {
        "kind": "inference",
        "name": "job",
        "requests": 1,
        "request": 4096,
        "response": 4096,
        "service": "7us",
    }
    one_way_us = lone_flow_us(4096, 100, 2) - 2 * (1 + 86 * 8 / 100e3)
    assert job(run, star(2), requests)["latency_us"]["max"] == pytest.approx(2 * one_way_us + 7, abs=1e-3)


def test_requests_queue_for_the_gpu_as_in_m_d_1(run):
    requests = {
        "kind": "inference",
        "name": "job",
        "requests": 20_000,
        "requests_per_s": 50_000,
        "request": 4,
        "response": 4,
    }
    mean_us = job(run, star(2, **FAST), requests)["latency_us"]["mean"]
    assert mean_us == pytest.approx(10 + 0.5 * 10 / (2 * (1 - 0.5)), rel=0.03)


def test_training_delays_requests_unless_they_have_a_class_of_their_own(run):
    shared, urgent = (
        run("inference", overrides=changes).groups["requests"]["latency_us"]["p99"]
        for changes in ({}, {"workload.requests.class": "urgent"})
    )
    assert shared > 2 * urgent
