"""The bytes, the memory and the time of each kind of parallelism, against closed forms."""

from collections import Counter

import pytest
from pytest import approx

from tests.scenarios import leaf_spine, scenario, star, wire_us
from tests.traffic.test_job_defaults import jobs
from tests.traffic.test_training import (
    BATCH_US,
    FAST,
    HIDDEN,
    LAYERS,
    MODEL,
    PARAMETERS,
    TOKENS,
    job,
    training,
)

ACTIVATIONS = 2 * TOKENS * HIDDEN  # the bytes between two layers
STORED = 34 * TOKENS * HIDDEN  # for the backward pass, by each layer
EXPERTS, ACTIVE, INNER = 8, 2, 512
EXPERT = 3 * HIDDEN * INNER  # parameters
ROUTED = LAYERS * EXPERTS * EXPERT
COMMON = PARAMETERS - ROUTED
MIXTURE = MODEL | {"experts": EXPERTS, "active_experts": ACTIVE, "expert_hidden": INNER}


def flop_us(flop):
    return flop / 50e12 * 1e6


def delivered(result):
    """The bytes that arrived, by the numbers of their two hosts."""
    assert result.complete
    pairs = Counter()
    for row in result.flows:
        pairs[int(row["src"][1:]), int(row["dst"][1:])] += row["delivered_bytes"]
    return pairs


def planned_bytes(gpus, workload):
    """The bytes that a job will send, by the kind of group that sends them."""
    (planned,) = jobs(star(gpus), workload)
    sent = Counter()
    for (_, _, channel), size in zip(planned.graph.connections, planned.graph.connection_bytes, strict=True):
        while isinstance(channel, tuple):
            channel = channel[0]
        sent[channel] += size
    return sent


def memory(group):
    return {part: gigabytes * 1e9 for part, gigabytes in group["memory_gb"].items() if part != "total"}


def test_fsdp_gathers_twice_and_scatters_once_for_each_micro_batch_and_shards_all_state(run):
    d, m = 4, 2
    group = job(run, star(d, **FAST), training(data=d, batches=m, fsdp=True))
    assert group["bytes"] == m * 3 * (d - 1) * 2 * PARAMETERS
    assert memory(group) == approx(
        {
            "weights": 2 * PARAMETERS / d,
            "gradients": 2 * PARAMETERS / d,
            "optimiser": 12 * PARAMETERS / d,
            "activations": LAYERS * STORED,
            "gathered": 2 * (2 + 2) * PARAMETERS / LAYERS,
        },
        abs=1000,
    )


def test_fsdp_exposes_only_its_first_gather_and_last_scatter_unless_overlap_is_off(run):
    one_us = wire_us(2 * PARAMETERS // LAYERS // 2, 800)  # half a layer goes each way
    assert one_us < BATCH_US / 3 / LAYERS
    beside, between = (
        job(run, star(2, "800Gbps", delay="1ns"), training(data=2, fsdp=True, overlap=on, steps=2))
        for on in (True, False)
    )
    assert beside["exposed_communication_us"] == approx(2 * one_us, rel=0.03)
    assert between["exposed_communication_us"] == approx(3 * LAYERS * one_us, rel=0.03)


def test_context_parallelism_moves_keys_and_values_and_divides_time_and_activations(run):
    c, model = 4, MODEL | {"heads": 8, "kv_heads": 2}
    group = job(run, star(c, **FAST), training(context_parallel=c, model=model))
    keys_and_values = 2 * ACTIVATIONS * 2 // 8
    assert group["bytes"] == LAYERS * 3 * (c - 1) * keys_and_values + 2 * (c - 1) * 2 * PARAMETERS
    assert group["compute_us"] == approx(BATCH_US / c)
    assert group["tokens_per_s"] == approx(TOKENS / group["step_time_us"] * 1e6)
    assert memory(group)["activations"] == approx(LAYERS * STORED / c, abs=1000)
    assert memory(group)["weights"] == 2 * PARAMETERS


@pytest.mark.parametrize(("recompute", "layers"), [(False, 0), ("25%", 2), (True, 8)])
def test_recomputation_repeats_forward_passes_and_keeps_only_their_inputs(run, recompute, layers):
    t, m = 2, 3
    group = job(run, star(t, **FAST), training(t, batches=m, recompute=recompute))
    assert group["compute_us"] == approx(m * BATCH_US / t * (1 + layers / LAYERS / 3))
    assert group["bytes"] == m * (4 * LAYERS + 2 * layers) * 2 * (t - 1) * ACTIVATIONS
    kept = (LAYERS - layers) * STORED + layers * ACTIVATIONS + (STORED if layers else 0)
    assert memory(group)["activations"] == approx(kept / t, abs=1000)


@pytest.mark.parametrize(("p", "v", "m"), [(2, 2, 4), (2, 4, 2), (4, 2, 4), (4, 2, 12)])
def test_interleaving_divides_the_bubble_and_multiplies_the_messages(run, p, v, m):
    """The closed forms are those of Narayanan et al. (arXiv 2104.04473) and Korthikanti et al. (2205.05198)."""
    group = job(run, star(p, **FAST), training(pipeline=p, batches=m, interleave=v))
    assert group["step_time_us"] == approx((m + (p - 1) / v) * BATCH_US / p, rel=0.002)
    assert group["pipeline_bubble"] == approx((p - 1) / (v * m + p - 1), abs=0.002)
    assert group["exposed_communication_us"] < 0.002 * group["step_time_us"]
    assert group["bytes"] == m * 2 * (p * v - 1) * ACTIVATIONS
    layers = min(LAYERS * (1 + (p - 1) / (p * v)), m * LAYERS / p)
    assert memory(group)["activations"] == approx(layers * STORED, abs=1000)


def test_a_tensor_group_across_servers_runs_at_the_speed_of_their_nics(run):
    inside, across = (
        run(scenario(leaf_spine(1, 0, 4, server={"gpus": gpus}), training(4))) for gpus in (4, 2)
    )
    # Half of a ring's hops go from one server to the other.
    ring = LAYERS * 4 * 2 * 3 * ACTIVATIONS
    assert sum(size for (a, b), size in delivered(across).items() if a // 2 != b // 2) == ring / 2
    assert sum(delivered(inside).values()) == ring
    slow_us, fast_us = (each.groups["job"]["exposed_communication_us"] for each in (across, inside))
    assert slow_us > wire_us(ring // 2 // 4, 100) > fast_us


def test_each_collective_that_the_gpu_waits_for_costs_one_launch(run):
    free, preset, written = (
        job(run, star(2), training(2, gpu={"tflops": 100, "launch": "3us"}, **launch))
        for launch in ({"launch": 0}, {}, {"launch": "7us"})
    )
    added_us = [
        each["exposed_communication_us"] - free["exposed_communication_us"] for each in (preset, written)
    ]
    assert added_us == approx([4 * LAYERS * 3, 4 * LAYERS * 7], rel=0.01)


def test_experts_get_their_tokens_and_reduce_their_gradients_in_their_own_groups(run):
    e, d, m = 2, 4, 3
    workload = training(data=d, batches=m, model=MIXTURE, expert_parallel=e, expert_skew=1)
    result = run(scenario(star(d, **FAST), workload))
    tokens = m * LAYERS * 4 * ACTIVE * ACTIVATIONS // e  # out and back, forward and backward
    common = 2 * (d - 1) * 2 * COMMON // d  # on each hop of the ring of all replicas
    experts = 2 * ROUTED // e  # in a ring of two
    expected = Counter()
    for gpu in range(d):
        expected[gpu, gpu ^ 1] += tokens
        expected[gpu, (gpu + 1) % d] += common
        expected[gpu, gpu ^ 2] += experts
    assert delivered(result) == approx(expected, rel=1e-5)
    group = result.groups["job"]
    idle = LAYERS * (EXPERTS - ACTIVE) * EXPERT
    assert group["compute_us"] == approx(m * (BATCH_US - flop_us(6 * idle * TOKENS)))
    assert group["parallelism"] == {"tensor": 1, "pipeline": 1, "data": d, "expert": e}
    assert memory(group)["weights"] == approx(2 * (COMMON + ROUTED / e), abs=1000)
    stored = TOKENS * (18 * HIDDEN + ACTIVE * 2 * (HIDDEN + 3 * INNER))
    assert memory(group)["activations"] == approx(LAYERS * stored, abs=1000)


def test_the_busiest_expert_is_drawn_from_the_seed_and_every_layer_waits_for_it(run):
    skew, model = 3, MIXTURE | {"parameters": ROUTED + 8000}
    workload = training(data=8, model=model, expert_parallel=8, expert_skew=skew)
    busiest = set()
    for seed in 1, 2, 3:
        result = run(scenario(star(8, **FAST), workload, seed=seed))
        pairs, group = delivered(result), result.groups["job"]
        # Two GPUs exchange what each sends to the other's expert, so the sums tell the loads.
        exchanged = [sum(pairs[other, gpu] for other in range(8)) for gpu in range(8)]
        unit = LAYERS * 2 * ACTIVE * ACTIVATIONS / 8
        assert sum(exchanged) == approx(8 * 7 * 2 * unit, rel=0.01)
        assert max(exchanged) == approx((7 * skew + 8 - skew) * unit, rel=0.01)
        busiest.add(exchanged.index(max(exchanged)))
        waiting_us = (skew - 1) * flop_us(6 * LAYERS * ACTIVE * EXPERT * TOKENS)
        rest_us = group["step_time_us"] - group["compute_us"] - group["exposed_communication_us"]
        assert [rest_us, group["expert_wait_us"]] == approx([waiting_us] * 2)
        assert 0 < group["exposed_communication_us"] < 0.05 * group["step_time_us"]
    assert len(busiest) > 1


@pytest.mark.parametrize("precision", ["bf16", "fp8"])
def test_all_kinds_together_send_the_sum_of_their_closed_forms(precision):
    t, c, e, d, p, v, m, dense = 2, 2, 2, 4, 2, 2, 4, 1
    model = MIXTURE | {"heads": 4, "dense_layers": dense}
    keys = {"context_parallel": c, "expert_parallel": e, "interleave": v, "fsdp": True, "recompute": True}
    sent = planned_bytes(t * c * d * p, training(t, p, d, m, model=model, precision=precision, **keys))
    sparse, out = LAYERS - dense, 1 if precision == "fp8" else 2
    routed, passes = sparse * EXPERTS * EXPERT, 3 * d * m
    assert sent == approx(
        {
            "tensor": passes * (2 * dense + (1 + ACTIVE) * sparse) * 2 * (t - 1) * ACTIVATIONS,
            "context": d * m * LAYERS * 4 * (c - 1) * 2 * ACTIVATIONS,
            "expert": passes * sparse * (out + 2) * ACTIVE * TOKENS * HIDDEN * (e - 1) / e,
            "pipeline": d * m * 2 * (p * v - 1) * ACTIVATIONS,
            "data": m * (2 * out + 2) * (c * d - 1) * (PARAMETERS - routed),
            "expert data": m * (2 * out + 2) * (c * d // e - 1) * routed,
        },
        rel=1e-4,
    )


@pytest.mark.parametrize("efficiency", [0.25, 1])
def test_fp8_saves_half_of_what_the_weights_products_take_at_the_peak(run, efficiency):
    gpu = {"tflops": 50, "efficiency": efficiency}
    group = job(run, star(1), training(precision="fp8", gpu=gpu))
    assert group["step_time_us"] == approx(BATCH_US / efficiency - flop_us(6 * PARAMETERS * TOKENS) / 2)


@pytest.mark.parametrize(("overlap", "scale"), [(True, 8), (True, 128), (False, 128)])
def test_the_stated_error_of_a_scaled_fsdp_step_leaves_out_what_computing_hides(run, overlap, scale):
    full, scaled = (
        job(run, star(4, "3200Gbps"), training(data=4, batches=2, fsdp=True, overlap=overlap, scale=each))
        for each in (1, scale)
    )
    assert scaled["scale_error"] == approx(1 - full["step_time_us"] / scaled["step_time_us"], rel=0.4)


def test_a_skewed_exchange_in_a_server_takes_as_long_as_the_busiest_gpus_link(run):
    model = MIXTURE | {"layers": 1, "parameters": EXPERTS * EXPERT + 1000, "sequence": 2**15}
    even, skewed = (
        job(run, {"kind": "rail", "servers": 1}, training(data=8, model=model, expert_skew=skew))
        for skew in (1, 2)
    )
    added_bytes = 4 * ACTIVE * 2 * 2**15 * HIDDEN * 7 // 8  # into that GPU and out of it, in both passes
    added_us = skewed["exposed_communication_us"] - even["exposed_communication_us"]
    assert added_us == approx(wire_us(added_bytes, 3600), rel=0.1)


@pytest.mark.parametrize(
    "keys",
    [
        {"fsdp": True, "interleave": 2, "recompute": "50%"},
        {"sharded_optimiser": True, "context_parallel": 2, "tensor_parallel": 1},
        {"fsdp": True, "overlap": False, "algorithm": "direct", "expert_parallel": 1},
        {"interleave": 3, "tensor_traffic": "calculated", "algorithm": "tree"},
    ],
)
def test_uneven_layouts_of_every_kind_finish_in_no_less_than_their_ideal_time(run, keys):
    model = MIXTURE | {
        "parameters": "1M",
        "layers": 7,
        "dense_layers": 2,
        "expert_hidden": 32,
        "sequence": 32,
    }
    workload = training(2, 2, 4, 2, model=model, steps=2, gpu={"tflops": 0.1, "launch": "0us"}) | keys
    group = job(run, star(16, **FAST), workload)
    assert 0 < group["exposed_communication_us"] < 0.01 * group["step_time_us"]


def test_fsdp_over_whole_servers_builds_no_queue_inside_them_and_so_is_skipped(run):
    model = {"parameters": "100M", "layers": 1, "sequence": 16}
    workload = training(data=16, model=model, fsdp=True)
    result = run(scenario({"kind": "rail", "servers": 2}, workload, fast_forward="always"))
    assert max(row["max_queue_bytes"] for row in result.ports) < 50_000
    assert result.totals["fast_forwarded"] > 0.9
