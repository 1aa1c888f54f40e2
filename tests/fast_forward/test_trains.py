"""A long connection that keeps meeting random marks is played in trains of several packets."""

from statistics import fmean

import pytest
from pytest import approx

from tests.scenarios import leaf_spine, scenario, star, wire_us

SIZE = 70_000 * 4096
FRAME = 4096 + 58


def incast(senders, **more):
    return scenario(star(senders + 1, "400Gbps"), {"kind": "incast", "dst": "h0", "size": SIZE}, **more)


def port_to(result, node, peer):
    return next(row for row in result.ports if (row["node"], row["peer"]) == (node, peer))


def test_trains_take_the_time_and_draw_the_marks_of_their_packets(skip, play):
    skipped, played = skip(incast(4)), play(incast(4))
    assert skipped.totals["fast_forwarded"] > 0.9
    times_us = [fmean(row["fct_us"] for row in each.flows) for each in (skipped, played)]
    assert times_us[0] == approx(times_us[1], rel=0.015)
    assert skipped.completion_us > wire_us(4 * SIZE, 400)
    for total in ("ecn_marked", "cnps"):
        assert skipped.totals[total] == approx(played.totals[total], rel=0.2)


@pytest.mark.parametrize("ack_every", [1, 4])
def test_every_packet_of_a_train_is_counted(skip, ack_every):
    result = skip(incast(4, nic={"ack_every": ack_every}, measure={"counters": ["ecn.marked"]}))
    assert result.totals["fast_forwarded"] > 0.9
    bottleneck = port_to(result, "leaf0", "h0")
    assert (bottleneck["tx_packets"], bottleneck["tx_bytes"]) == (
        4 * 70_000,
        approx(4 * 70_000 * FRAME, rel=1e-5),
    )
    replies = 4 * 70_000 / ack_every + result.totals["cnps"]
    assert port_to(result, "h0", "leaf0")["tx_packets"] == approx(replies, rel=0.002)
    assert result.totals["switch_hops"] == approx(4 * 70_000 + replies, rel=0.002)
    counted = result["counters"]["ecn.marked"]["leaf0"]["1"]["packets"]
    assert counted == approx(bottleneck["ecn_marked"], abs=4)
    assert sum(row["ecn_marked"] for row in result.flows) == approx(counted, rel=0.02)


def test_pauses_lose_nothing_with_trains_on_the_links(skip):
    late = {"kind": "incast", "name": "late", "dst": "h0", "size": SIZE, "start": "3ms", "hosts": "h0-h8"}
    plan = incast(8)
    plan["workload"] = [{**plan["workload"][0], "hosts": "h0-h2"}, late]
    result = skip(plan)
    assert result.totals["pause_frames"] > 0
    assert result.totals["fast_forwarded"] > 0.8
    assert (result.totals["drops"], result.totals["retransmitted"]) == (0, 0)


@pytest.mark.parametrize(
    ("change", "has_trains"),
    [
        ({}, True),
        ({"switch.ecn": {"kmin": "1600KB", "kmax": "1600KB"}}, False),
        ({"switch.flow_control": "none"}, False),
        ({"switch.headroom": "50KB"}, False),
        ({"workload.0.size": "200MB"}, False),
    ],
)
def test_trains_are_kept_to_long_flows_that_meet_random_marks_and_no_loss(skip, change, has_trains):
    """The spine forwards one flow at its own rate, so its queue holds one frame, or one train."""
    plan = scenario(
        leaf_spine(2, 1, 2, "400Gbps"), {"kind": "incast", "dst": "h0", "size": SIZE, "hosts": "h0-h2"}
    )
    result = skip(plan, **change)
    assert (port_to(result, "spine0", "leaf0")["max_queue_bytes"] > 3 * FRAME) == has_trains
