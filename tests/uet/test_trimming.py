"""What the switches do to Ultra Ethernet's packets."""

import shutil

import pytest

from closlab.programs import SHIPPED_PROGRAM
from tests.scenarios import flow, leaf_spine, scenario, star

FRAME = 4096 + 98
DATA_QUEUE, TRIMMED_QUEUE = 4, 5
UNCONTROLLED = {"transport": "uet", "congestion_control": "none"}
INCAST = scenario(star(5), {"kind": "incast", "size": 50 * 4096}, nic=UNCONTROLLED)


def queue_to(result, peer, queue=DATA_QUEUE):
    return next(row for row in result.queues if (row["peer"], row["queue"]) == (peer, queue))


@pytest.mark.parametrize(
    "target", ["virtual", pytest.param("bmv2", marks=[pytest.mark.bmv2, pytest.mark.mininet])]
)
def test_a_packet_that_does_not_fit_is_trimmed_and_sent_again_at_once(run, target):
    result = run(INCAST | {"switch": {"trimming": {"queue": 40_000}}}, target)
    trimmed = queue_to(result, "h0", TRIMMED_QUEUE)
    assert 40_000 < queue_to(result, "h0")["max_queue_bytes"] <= 40_000 + FRAME + 255
    assert result.totals["trimmed"] == result.totals["retransmitted"] == trimmed["tx_packets"] > 100
    assert trimmed["tx_bytes"] == 60 * trimmed["tx_packets"]
    assert trimmed["max_queue_bytes"] % 60 == 0 and 0 < trimmed["max_queue_bytes"] < FRAME
    assert (result.complete, result.totals["drops"], trimmed["ecn_marked"]) == (True, 0, 0)
    assert not any(row["timeouts"] or row["corrupt"] for row in result.flows)


def test_the_queue_holds_a_bandwidth_delay_product_by_default(run):
    """The round trip is 4 us and two links' time for a packet and an ACK, in which 100 Gb/s send 13.9 packets."""
    assert run(INCAST)["resolved"]["switch.trimming.queue"] == 14 * FRAME


def test_a_slow_uplink_changes_neither_the_other_queues_nor_the_controls_constants(run):
    slow = leaf_spine(links=[{"between": ["leaf0", "spine0"], "rate": "10Gbps"}])
    healthy, degraded = (
        run(scenario(each, flow("h0", "h2", 1), nic={"transport": "uet"}))["resolved"]
        for each in (leaf_spine(), slow)
    )
    for key in "switch.trimming.queue", "nic.congestion_control.target":
        assert degraded[key] == healthy[key]


def test_a_buffer_that_drops_before_the_queue_is_full_draws_a_warning(run):
    result = run(INCAST | {"switch": {"buffer": "1MB", "trimming": {"queue": "600KB"}}})
    assert result.totals["drops"] and not result.totals["trimmed"]
    assert any("drops Ultra Ethernet's packets before it would trim" in each for each in result.warnings)
    assert not run(INCAST | {"switch": {"buffer": "1MB"}}).warnings


def test_removing_trimming_from_the_p4_turns_trims_into_drops(run, tmp_path):
    program = shutil.copytree(SHIPPED_PROGRAM.parent, tmp_path / "p4") / "fabric.p4"
    program.write_text(program.read_text().replace("trim.apply(hdr, meta, std);", ""))
    shipped, edited = run(INCAST).totals, run(INCAST | {"switch": {"program": program}})
    assert shipped["trimmed"] > 100 and not shipped["drops"]
    assert edited.complete and not edited.totals["trimmed"]
    assert edited.totals["drops"] == edited.totals["retransmitted"] > 100


def test_a_link_has_its_own_trimming_and_marking(run):
    def narrow(transport="uet", **keys):
        topology = leaf_spine(spines=1, links=[{"between": ["leaf0", "spine0"], "rate": "25Gbps", **keys}])
        nic = UNCONTROLLED | {"transport": transport}
        return queue_to(
            run(scenario(topology, flow("h0", "h2", 60 * 4096), nic=nic)), "spine0", 4 - (transport != "uet")
        )

    assert narrow(trimming={"queue": 20_000})["max_queue_bytes"] <= 20_000 + FRAME + 255
    untrimmed = narrow(trimming="none", ecn="none")
    assert (untrimmed["max_queue_bytes"] // FRAME, untrimmed["ecn_marked"]) == (45, 0)
    # All but the first and the last of the 60 packets leave a queue behind them.
    for transport in "uet", "roce":
        assert narrow(transport, trimming="none", ecn={"kmin": 0, "kmax": 0})["ecn_marked"] == 58
