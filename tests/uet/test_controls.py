"""NSCC and RCCC, by their effect on packets."""

import pytest

from tests.scenarios import flow, leaf_spine, scenario, star

PACKET = 4096 + 122
RTT_US = 4 + 2 * (PACKET + 98) * 8 / 100_000  # of a star at 100 Gb/s
BDP = RTT_US * 100_000 / 8


def incast(control, senders=8, size="1MB", **more):
    nic = {"transport": "uet", "congestion_control": control}
    return scenario(star(senders + 1), {"kind": "incast", "size": size}, nic=nic, **more)


def test_nscc_starts_with_one_and_a_half_bdp_and_then_holds_the_queue_near_its_target(run):
    design = incast("nscc", 4, "4MB", measure={"from": "200us", "every": "5us", "traces": 1})
    for target_us, control in (0.75 * RTT_US, "nscc"), (2, {"kind": "nscc", "target": "2us"}):
        result = run(design, overrides={"nic.congestion_control": control})
        depths = [
            row["value"]
            for row in result.samples
            if (row["node"], row["port"], row["queue"], row["metric"]) == ("leaf0", 1, 4, "depth")
            and row["time_us"] < 1000
        ]
        # It cuts only once the average is past the target, so each of the flows may add a packet to that.
        assert (
            0.9 * target_us < sum(depths) / len(depths) * 8 / 100_000 < target_us + 4 * PACKET * 8 / 100_000
        )
    first_window = next(row["value"] for row in result.traces if row["variable"] == "window_bytes")
    assert first_window == pytest.approx(1.5 * BDP, rel=1e-3)


@pytest.mark.parametrize("control", ["rccc", "nscc+rccc"])
def test_credits_share_the_receivers_link_evenly_and_end_trimming_after_the_first_round(run, control):
    result = run(incast(control))
    times_us = [row["fct_us"] for row in result.flows]
    paced_us = 8 * 245 * (PACKET + 4) * 8 / (0.99 * 100_000)
    assert max(times_us) == pytest.approx(paced_us, rel=0.02) and min(times_us) > 0.95 * max(times_us)
    assert 0 < result.totals["trimmed"] < 8 * 1.5 * BDP / PACKET
    assert result.totals["ecn_marked"] == 0


def test_a_short_packet_does_not_make_nscc_take_full_ones_as_delayed(run):
    """At 10 Gb/s a packet of one byte comes back in 9 us and a full one in 22 us."""
    topology, nic = leaf_spine(rate="10Gbps"), {"transport": "uet"}
    even, odd = (
        run(scenario(topology, flow("h0", "h2", 20 * size, burst=size), nic=nic)).flows[0]["slowdown"]
        for size in (20 * 4096, 20 * 4096 + 1)
    )
    assert odd == pytest.approx(even, rel=0.02)


def test_credits_slow_down_for_an_oversubscribed_core(run):
    """Four flows share one uplink. At their receivers' full rate, three packets in four would be trimmed."""
    flows = [{"src": f"h{n}", "dst": f"h{n + 4}", "size": 500 * 4096} for n in range(4)]
    design = scenario(leaf_spine(2, 1, 4), {"kind": "flows", "flows": flows}, nic={"transport": "uet"})
    slowed, full = (
        run(design, overrides={"nic.congestion_control": {"kind": "rccc", **keys}})
        for keys in ({}, {"least_share": "100%"})
    )
    assert slowed.totals["trimmed"] < 0.25 * 2000 and full.totals["trimmed"] > 2 * 2000
    assert slowed["completion_us"] == pytest.approx(2000 * (PACKET + 4) * 8 / 100_000, rel=0.06)


@pytest.mark.parametrize(
    ("topology", "share"),
    [
        (leaf_spine(2, 4, 4), 1),
        (leaf_spine(2, 4, 4, links=[{"between": ["leaf0", "spine0"], "rate": "25Gbps"}]), 1),
        (leaf_spine(2, 2, 4, fabric_rate="50Gbps"), 0.9 / 4),
        ({"kind": "pod", "hosts_per_leaf": 4, "cores_per_plane": 1}, 0.9 / 4),
        (leaf_spine(2, 2, 8, server={"gpus": 4, "nics": 1}), 0.9 / 4),
    ],
)
def test_how_far_credits_slow_down_follows_from_the_fabric(run, topology, share):
    result = run(
        scenario(topology, flow("h0", "h7", 1), nic={"transport": "uet", "congestion_control": "rccc"})
    )
    assert result["resolved"]["nic.congestion_control.least_share"] == pytest.approx(share)


def test_each_link_of_a_receiver_has_its_own_credits(run):
    planes = {"kind": "graph", "host_rate": "100Gbps", "links": [[h, s] for h in ("h0", "h1") for s in "ab"]}
    nic = {"transport": "uet", "congestion_control": "rccc"}
    assert run(scenario(planes, flow("h0", "h1", "4MB"), nic=nic)).flows[0]["slowdown"] < 1.03
