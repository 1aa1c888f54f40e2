"""SEND, WRITE and READ deliver every byte, whatever the links lose."""

from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from closlab.execution.flows.nics import Nics
from tests.fuzz.fault_injection import inject_faults
from tests.scenarios import flow, leaf_spine, lone_flow_us, scenario

pytestmark = pytest.mark.usefixtures("no_stored_files")

MODES = ["go-back-n", "selective"]


def one_lossy_link(loss):
    return leaf_spine(spines=1, links=[{"between": ["spine0", "leaf1"], "loss": loss}])


@pytest.mark.parametrize("recovery", MODES)
def test_every_byte_arrives_over_lossy_links(target, run, recovery):
    flows = [flow("h0", "h2", "1MB", verb=verb, name=verb) for verb in ("send", "write", "read")]
    result = run(
        scenario(leaf_spine(loss=0.01), *flows, nic={"recovery": recovery, "timeout": "100us"}), target
    )
    assert result.complete
    assert [(row["delivered_bytes"], row["corrupt"]) for row in result.flows] == [(1_000_000, 0)] * 3
    assert min(row["retransmitted"] for row in result.flows) > 0


@pytest.mark.parametrize("verb", ["write", "read"])
@pytest.mark.parametrize("balance", ["ecmp", "spray"])
def test_a_selective_nic_resends_only_what_was_lost(run, verb, balance):
    lossy = leaf_spine(
        links=[{"between": ["h2", "leaf1"], "loss": 0.01}, {"between": ["spine0", "leaf1"], "delay": "9us"}]
    )
    result = run(scenario(lossy, flow("h0", "h2", "20MB", verb=verb), switch={"balance": balance}))
    (row,) = result.flows
    lost = result.port("leaf1", "h2")["drops"]
    assert 25 < lost <= row["retransmitted"] <= lost + 2 * row["timeouts"]


def test_go_back_n_resends_a_round_trip_for_each_loss(run):
    result = run(scenario(one_lossy_link(0.001), flow("h0", "h2", "80MB"), nic={"recovery": "go-back-n"}))
    in_flight = lone_flow_us(4096, 100, 4) / (4178 * 8 / 100e3) + 1
    assert result.flows[0]["timeouts"] == 0
    assert result.flows[0]["retransmitted"] / result.port("spine0", "leaf1")["drops"] == pytest.approx(
        in_flight, rel=0.15
    )
    assert result.flows[0]["out_of_order"] == 0


def test_a_repeated_nak_makes_a_go_back_n_sender_go_back_again(run):
    """Packets arrive out of sequence for a round trip of 9.4 us, so NAKs leave at 0, 4 and 8 us."""
    plan = scenario(one_lossy_link(0.001), flow("h0", "h2", "80MB"), nic={"recovery": "go-back-n"})
    once, repeated = run(plan), run(plan, overrides={"nic.nak_interval": "4us"})
    each_once, each_repeated = (
        r.flows[0]["retransmitted"] / r.port("spine0", "leaf1")["drops"] for r in (once, repeated)
    )
    assert repeated.complete and each_repeated - each_once == pytest.approx(8e3 / (4178 * 8 / 100), rel=0.2)


@pytest.mark.parametrize("recovery", MODES)
@pytest.mark.parametrize(("preset", "cuts"), [("ns3", True), ("scaled", False)])
def test_dcqcn_can_take_a_nak_for_a_mark(run, recovery, preset, cuts):
    nic = {"recovery": recovery, "congestion_control": {"kind": "dcqcn", "preset": preset}}
    result = run(scenario(one_lossy_link(0.005), flow("h0", "h2", "4MB"), nic=nic))
    assert result.totals["drops"] > 0 and result.totals["ecn_marked"] == 0
    assert (result.totals["cnps"] > 0, result.flows[0]["goodput_gbps"] < 50) == (cuts, cuts)


@pytest.mark.parametrize("verb", ["write", "read"])
def test_a_queue_pair_fails_after_seven_retries(run, verb):
    result = run(scenario(one_lossy_link(1), flow("h0", "h2", 1000, verb=verb), nic={"timeout": "50us"}))
    assert (result.complete, result.flows[0]["timeouts"], result.totals["drops"]) == (False, 8, 8)
    assert [(event["time_us"], event["event"]) for event in result.events] == [(400, "flow failed")]
    assert "7 retries" in result.warnings[0]


def test_ack_every_thins_the_acks(run):
    result = run(scenario("tiny", flow("h0", "h2", 100 * 4096), nic={"ack_every": 8}))
    assert result.port("h2", "leaf1")["tx_packets"] == 100 // 8 + 1


def test_a_slow_flow_with_few_acks_does_not_time_out(run):
    result = run(scenario("tiny", flow("h0", "h2", 64 * 4096, rate="100Mbps"), nic={"ack_every": 32}))
    assert (result.complete, result.flows[0]["timeouts"]) == (True, 0)


def test_a_read_moves_data_from_src_to_dst_with_no_acks(run):
    result = run(scenario("tiny", flow("h0", "h2", 50 * 4096, verb="read")))
    assert (result.port("h0", "leaf0")["tx_packets"], result.port("h2", "leaf1")["tx_packets"]) == (50, 1)


def test_the_psn_wraps(run):
    """The flow has more packets than there are PSNs, so it wraps wherever it starts."""
    size = 64 * (2**24 + 1000)
    lossy = leaf_spine(1, 0, links=[{"between": ["h1", "leaf0"], "loss": 1e-5}])
    result = run(scenario(lossy, flow("h0", "h1", size), nic={"mtu": 64, "ack_every": 256}))
    assert (result.complete, result.flows[0]["delivered_bytes"], result.flows[0]["corrupt"]) == (
        True,
        size,
        0,
    )


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    verb=st.sampled_from(["send", "write", "read"]),
    recovery=st.sampled_from(MODES),
    balance=st.sampled_from(["ecmp", "spray"]),
    size=st.integers(3, 60_000),
    bursts=st.sampled_from([{}, {"burst": 1500}, {"burst": 7001, "idle": "5us"}]),
    loss=st.sampled_from([0, 0.01, 0.1]),
    ack_every=st.sampled_from([1, 3, 50]),
    qps=st.sampled_from([1, 3]),
    seed=st.integers(0, 10**6),
)
def test_any_transfer_delivers_each_byte_once(
    run, verb, recovery, balance, size, bursts, loss, ack_every, qps, seed
):
    """With captures on, payloads and ICRCs are written and verified in virtual time too."""
    topology = leaf_spine(loss=loss, links=[{"between": ["spine0", "leaf1"], "delay": "4us"}])
    nic = {"mtu": 256, "recovery": recovery, "ack_every": ack_every, "timeout": "40us", "retries": 200}
    transfer = flow("h0", "h2", size, verb=verb, qps=qps, **bursts)
    result = run(scenario(topology, transfer, nic=nic, switch={"balance": balance}), seed=seed, pcap=True)
    (row,) = result.flows
    assert (row["finished"], row["delivered_bytes"], row["corrupt"]) == (True, size, 0)
    if not loss and recovery == "selective":
        assert row["retransmitted"] == 0


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    transport=st.sampled_from(
        [
            *((verb, {"recovery": mode}) for verb in ("send", "write", "read") for mode in MODES),
            *(("write", {"congestion_control": control}) for control in ("timely", "hpcc", "homa")),
        ]
    ),
    size=st.integers(30_000, 60_000),
    bursts=st.sampled_from([{}, {"burst": 1500}]),
    loss=st.sampled_from([0, 0.02]),
    duplicate=st.sampled_from([100, 300]),
    delay=st.sampled_from([0, 20, 100]),
    before_wrap=st.integers(1, 100),
    seed=st.integers(0, 10**6),
)
def test_copies_and_latecomers_around_the_psns_wrap_deliver_each_byte_once(
    run, transport, size, bursts, loss, duplicate, delay, before_wrap, seed
):
    """The switches copy and hold back data and replies alike. Every flow has over 100 packets."""
    (verb, nic), add_flow = transport, Nics.add_flow

    def add_near_the_wrap(nics, flow, **fields):
        return add_flow(nics, flow, **fields | {"first_psn": 2**24 - before_wrap})

    nic = {"mtu": 256, "timeout": "40us", "retries": 200, **nic}
    plan = scenario(leaf_spine(loss=loss), flow("h0", "h2", size, verb=verb, **bursts), nic=nic)
    with (
        patch.object(Nics, "add_flow", add_near_the_wrap),
        inject_faults(seed, duplicate=duplicate, delay=delay) as faults,
    ):
        (row,) = run(plan, seed=seed, pcap=True).flows
    assert (row["finished"], row["delivered_bytes"], row["corrupt"]) == (True, size, 0)
    assert faults.duplicate.count
