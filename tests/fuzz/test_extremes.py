"""Extreme values in a scenario are refused by their key. extremes.py also runs those that are accepted."""

import re

import pytest

from closlab.errors import InputError
from tests.fuzz.extremes import NONSENSE, numeric_keys, refusal
from tests.scenarios import flow, leaf_spine, scenario, star
from tests.traffic.planning import planned
from tests.traffic.samples import COMPUTE, node, trace

STREAM = {"kind": "scapy", "src": "h0", "dst": "h2"}
MODEL = {"kind": "training", "model": {"parameters": "1M", "sequence": 16}}


def test_no_key_takes_nan_infinity_or_a_negative_number():
    keys = list(numeric_keys())
    assert len(keys) > 200
    for key in keys:
        for value in NONSENSE:
            assert re.search(rf"\b{key.dotted.split('.')[-1]}\b", refusal(key, value) or ""), (key, value)


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (flow("h0", "h2", "3GB", rate="1Kbps"), "rate: .* longer than a run can last"),
        (flow("h0", "h2", 40_000, burst=100, idle="100000s"), "idle: .* longer than a run can last"),
        (STREAM | {"packets": 400, "burst_packets": 1, "idle": "100000s"}, "idle: .* longer than a run"),
        (STREAM | {"packets": 40_000, "rate": "1Kbps"}, "rate: .* longer than a run can last"),
        ({"kind": "inference", "service": "100000s"}, "service: .* longer than a run can last"),
        ({"kind": "inference", "requests_per_s": 0.001}, "requests_per_s: .* more than a day"),
        ({"kind": "inference", "hosts": 1}, "hosts: it needs at least one client"),
        ({"kind": "uniform", "duration": "5s", "size": 1}, "lower `duration`"),
        ({"kind": "collective", "size": "1000TB", "algorithm": "tree", "chunk": "128KiB"}, "lower `size`"),
        (MODEL | {"data_parallel": 2**32}, "data_parallel: .* and it has 4"),
    ],
)
def test_a_workload_beyond_the_clock_or_a_limit_names_its_key(workload, message):
    with pytest.raises(InputError, match=message):
        planned(leaf_spine(), workload)


def test_a_gpus_computations_together_must_fit_the_clock(tmp_path):
    (tmp_path / "step.0.et").write_bytes(trace([node(n, COMPUTE, us=10**11) for n in range(200)]))
    with pytest.raises(InputError, match="h0 would compute for longer than a run can last"):
        planned(leaf_spine(), {"kind": "chakra", "path": str(tmp_path / "step")})


def test_a_weight_too_large_to_multiply_is_refused(run):
    balance = {"kind": "flowlet", "quality": {"load_weight": 1e308}}
    with pytest.raises(InputError, match="load_weight: it must be less than"):
        run(scenario(leaf_spine(), flow("h0", "h2", 1), switch={"balance": balance}))


def test_a_lossy_fabric_may_have_links_too_long_for_any_headroom(run):
    far = star(2, "400Gbps", delay="100ms")
    result = run(scenario(far, flow("h0", "h1", 1), switch={"flow_control": "none"}, nic={"timeout": "1s"}))
    assert result.completion_us == pytest.approx(400_000)
