"""Inference whose prefill and decode run on different GPUs."""

import pytest
from pytest import approx

from closlab.errors import InputError
from tests.scenarios import lone_flow_us, scenario, star
from tests.traffic.test_job_defaults import jobs
from tests.traffic.test_training import FAST, job

REQUESTS = {"kind": "inference", "name": "job", "request": 4096, "response": 4096, "service": "7us"}


def one_way_us(size_bytes):
    return lone_flow_us(size_bytes, 100, 2) - 2 * (1 + 86 * 8 / 100e3)


def test_the_kv_cache_crosses_the_fabric_between_prefill_and_decode(run):
    together = REQUESTS | {"requests": 1, "decode": "20us", "kv_cache": 4096 * 100}
    result = run(scenario(star(3), together | {"decode_servers": 1}))
    sent = {(row["src"], row["dst"]): row["delivered_bytes"] for row in result.flows}
    assert sent == {("h0", "h1"): 4096, ("h1", "h2"): 409_600, ("h2", "h0"): 4096}
    split, whole = result.groups["job"], job(run, star(3), together)
    assert split["kv_transfer_us"]["max"] == approx(one_way_us(409_600), abs=0.01)
    assert whole["latency_us"]["max"] == approx(2 * one_way_us(4096) + 27, abs=0.01)
    assert split["latency_us"]["max"] == approx(whole["latency_us"]["max"] + one_way_us(409_600), abs=0.01)
    assert (whole["bytes"], "kv_transfer_us" in whole) == (8192, False)


def test_decode_servers_share_the_decoding_and_are_told_when_they_are_too_few(run):
    burst = REQUESTS | {
        "requests": 40,
        "requests_per_s": 1e9,
        "decode": "100us",
        "kv_cache": 1,
        "servers": "h0",
    }
    for decoders in 1, 4:
        result = run(scenario(star(6, **FAST), burst | {"decode_servers": decoders, "clients": "h1"}))
        assert result.groups["job"]["latency_us"]["max"] == approx(7 * decoders + 4000 / decoders, abs=1)
        assert any(f"{10**7 // decoders}% of each decode server's GPU" in text for text in result.warnings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"servers": "h0-h1", "decode_servers": "h1"}, "h1 can't be both a server and a decode server"),
        ({"clients": "h0", "decode_servers": "h0"}, "h0 can't be both a client and a decode server"),
        ({"decode_servers": 3}, "at least one client and one server"),
        ({"decode_servers": 4}, "at least one client and one server"),
        ({"decode_servers": 5}, "decode_servers: there are only 4 hosts"),
        ({"decode": "100000s"}, "decode: .* longer than a run can last"),
    ],
)
def test_roles_that_do_not_fit_the_hosts_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        jobs(star(4), REQUESTS | keys)
