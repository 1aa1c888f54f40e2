"""READ over Ultra Ethernet."""

import pytest

from tests.scenarios import flow, leaf_spine, scenario, star

UET = {"transport": "uet"}
US_A_BYTE = 8 / 100_000


def read(size, **more):
    return flow("h0", "h2", size, verb="read", **more)


def test_a_lone_read_ends_when_its_last_packet_arrives(run, target):
    """The request takes 122 bytes, its ACK 84, and data 98 beyond the payload. Each of the four links takes 1 us."""
    row = run(scenario(leaf_spine(spines=1), read(50 * 4096), nic=UET), target).flows[0]
    assert (row["delivered_bytes"], row["corrupt"], row["retransmitted"]) == (50 * 4096, 0, 0)
    if target == "virtual":
        assert row["fct_us"] == pytest.approx(
            (4 * 122 + 84 + (50 + 3) * (4096 + 98)) * US_A_BYTE + 8, rel=1e-5
        )
        assert row["slowdown"] == pytest.approx(1 + 84 * US_A_BYTE / row["fct_us"], rel=1e-5)


def test_sixteen_requests_are_in_flight(run):
    round_trip_us = 8 + 4 * (122 + 100 + 98) * US_A_BYTE
    row = run(scenario(leaf_spine(), read(160 * 100, burst=100), nic=UET)).flows[0]
    assert row["fct_us"] == pytest.approx(10 * round_trip_us, rel=0.01)


@pytest.mark.parametrize("control", ["nscc", "rccc"])
def test_the_data_is_under_congestion_control_as_that_of_a_write_is(run, control):
    nic = UET | {"congestion_control": control}
    reads, writes = (
        run(scenario(star(9), {"kind": "incast", "size": "1MB", "verb": verb}, nic=nic)).totals
        for verb in ("read", "write")
    )
    assert reads["retransmitted"] == reads["trimmed"] == pytest.approx(writes["trimmed"], rel=0.3)


def outage(start_us, end_us):
    return [
        {"at": f"{at}us", "link": ["leaf0", "spine0"], "set": {"loss": loss}}
        for at, loss in ((start_us, 1), (end_us, 0))
    ]


def test_a_lost_request_is_repeated_after_one_timeout(run):
    nic = UET | {"timeout": "50us"}
    design = scenario(leaf_spine(spines=1), read(4096), nic=nic)
    clean, lossy = run(design).flows[0], run(design | {"events": outage(1, 10)}).flows[0]
    assert (lossy["fct_us"], lossy["timeouts"]) == (pytest.approx(clean["fct_us"] + 50), 1)


def test_a_reader_that_has_finished_still_answers(run):
    """Its only ACK is lost. The other flow keeps the run going, and a responder without an answer would go on too."""
    workloads = read(4096), flow("h2", "h3", 1, start="5ms")
    row = run(scenario(leaf_spine(spines=1), *workloads, nic=UET, events=outage(10, 20))).flows[0]
    assert (row["fct_us"] < 10, row["retransmitted"]) == (True, 1)


def test_a_slow_read_goes_on_and_one_whose_responder_is_cut_off_fails(run):
    """The packets of the slow one are 335 ms apart, and a silent peer is given up after 64 ms."""
    assert run(
        scenario(leaf_spine(), read(3 * 4096, rate="100kbps"), nic=UET, measure={"every": "none"})
    ).complete
    result = run(
        scenario(leaf_spine(), read("1MB"), nic=UET, events=[{"at": "20us", "fail": ["leaf0", "h0"]}])
    )
    (failed_us,) = (row["time_us"] for row in result.events if "no answer" in row["detail"])
    assert not result.complete and 64_000 < failed_us < 81_000
