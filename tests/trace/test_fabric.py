"""Traces of the shipped program, against what a run of the same scenario does."""

import pytest
from scapy.utils import rdpcap

from closlab.p4tools.trace.packet import PacketOptions, choose_packet
from closlab.prepare.setup import prepare
from closlab.scenario.loader import load_scenario
from tests.scenarios import flow, leaf_spine, scenario


def test_each_flow_is_traced_over_the_spine_that_it_takes_in_a_run(trace, run):
    # A flow's size is a power of two, so that a link's count of packets tells which flows crossed it.
    flows = [flow(f"h{n}", f"h{n + 5}", 4096 << n, qps=1) for n in range(5)]
    plan = scenario(leaf_spine(spines=4, hosts=5), *flows, seed=3)
    sent = {row["peer"]: row["first_transmissions"] for row in run(plan).ports if row["node"] == "leaf0"}
    spines = [trace(plan, f"h{n}", f"h{n + 5}", "--json")[1]["path"][2] for n in range(5)]
    assert len(set(spines)) > 1
    assert all(sent[spine] >> n & 1 for n, spine in enumerate(spines))


@pytest.mark.parametrize("verb", ["write", "read"])
def test_a_multihomed_host_sends_it_on_its_queue_pairs_link(trace, run, verb):
    flows = [flow("h0", f"h{4 + n}", 4096 << n, verb=verb, qps=1) for n in range(3)]
    plan = scenario(leaf_spine(4, 2, 2, homes=2), flow("h1", "h7", 3, qps=3), *flows)
    result = run(plan)
    assert [result.port("h0", leaf)["tx_packets"] for leaf in ("leaf0", "leaf1")] == [1 + 4, 2]
    leaves = [trace(plan, "h0", f"h{4 + n}", "--json")[1]["path"][1] for n in range(3)]
    assert leaves == ["leaf0", "leaf1", "leaf0"]
    assert trace(plan, "h1", "h7")[0] == 0


@pytest.mark.parametrize("verb", ["write", "read"])
def test_the_packet_is_the_one_that_the_nic_sends_in_a_run(run, verb):
    plan = scenario(leaf_spine(), flow("h1", "h3", "8KiB", qps=2), flow("h0", "h2", "16KiB", verb=verb))
    captured = rdpcap(str(run(plan, pcap=True).folder / "pcap" / "h0-leaf0.pcap"))
    first = next(frame for frame in map(bytes, captured) if frame[26:30] == bytes([10, 0, 0, 1]))
    frame = choose_packet(prepare(load_scenario(plan), "virtual"), "h0", "h2", PacketOptions()).frame
    assert (len(frame), frame[:58]) == (len(first), first[:58])


def test_time_ports_and_queue_of_a_topologys_name(trace):
    status, found = trace("tiny", "h0", "h3", "--size", 1024, "--verb", "send", "--json")
    assert (status, found["frame_bytes"]) == (0, 1024 + 58)
    assert found["ends"][0]["time_us"] == pytest.approx(4 * (1 + (1024 + 82) * 8 / 100e3), abs=1e-5)
    first, _, last = found["hops"]
    assert [(out["port"], out["queue"], out["peer"]) for out in last["departures"]] == [(2, 3, "h3")]
    assert next(step["entry"] for step in first["ingress"] if step["name"].endswith("routes")) == "0.0.0.0/0"
    assert (
        trace("tiny", "h0", "h1", "--class", "best-effort", "--json")[1]["hops"][0]["departures"][0]["queue"]
        == 0
    )


@pytest.mark.parametrize("compiler", ["builtin", pytest.param("p4c", marks=pytest.mark.bmv2)])
def test_ticks_notices_and_temporaries_are_left_out(trace, compiler):
    switch = {"balance": "flowlet", "glb": "inband"}
    plan = scenario(leaf_spine(delay="20us"), flow("h0", "h2", "1MB"), switch=switch)
    status, text = trace(plan, "h0", "h2", "--full", "--compiler", compiler)
    assert (status, text.count("in at port"), text.count("arrived")) == (0, 3, 1)
    assert "register flow_link[" in text
    assert " h = 0x" in text
    assert not [word for word in ("tmp", "tbl_", "act_", "result_", "Retval", "scalars", "$") if word in text]


def test_events_up_to_the_time_of_sending_have_happened(trace):
    events = [{"at": "100us", "fail": "spine0"}]
    plan = scenario(leaf_spine(), flow("h0", "h2", "1MB"), events=events, controller={"latency": "50us"})
    port = next(
        port
        for port in range(1, 30)
        if "spine0" in trace(plan, "h0", "h2", "--source-port", port, "--json")[1]["path"]
    )
    status, text = trace(plan, "h0", "h2", "--source-port", port, "--at", "101us")
    assert status == 1
    assert "the link from leaf0 to spine0 is down" in text
    status, found = trace(plan, "h0", "h2", "--source-port", port, "--at", "400us", "--json")
    assert (status, found["path"][2]) == (0, "spine1")


def test_a_lossy_link_is_named(trace):
    plan = {"topology": leaf_spine(links=[{"between": ["leaf1", "h2"], "loss": 0.999}])}
    status, text = trace(plan, "h0", "h2")
    assert status == 1
    assert "the link from leaf1 to h2 lost it" in text


def test_a_workload_is_chosen_by_name_and_may_be_scapys(trace):
    probe = {"name": "probe", "kind": "scapy", "src": "h0", "dst": "h2", "packets": 2, "payload": 100}
    iperf = {"kind": "iperf3", "src": "h0", "dst": "h2"}
    plan = scenario(leaf_spine(), iperf, flow("h0", "h2", "1MB", start="7us"), probe)
    found = trace(plan, "h0", "h2", "--json")[1]
    assert (found["frame_bytes"], found["time_us"]) == (4170, 7)
    status, found = trace(plan, "h0", "h2", "--workload", "probe", "--json")
    assert status == 0
    assert found["frame_bytes"] < 200
    assert trace(plan, "h0", "h2", "--workload", "probe", "--verb", "send")[0] == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["h0", "h9"], "there is no host 'h9'"),
        (["h0", "h0"], "can't send to itself"),
        (["h0", "h1", "--class", "defualt"], "default"),
        (["h0", "h1", "--size", "5000"], "from 1 to 4096"),
        (["h0", "h1", "--source-port", "70000"], "from 1 to 65535"),
        (["h0", "h1", "--at", "5"], "unit"),
        (["h0", "h1", "--workload", "bulk"], "no workload 'bulk'"),
        (["h0", "h1", "--set", "switch.balanse=ecmp"], "balance"),
    ],
)
def test_bad_input(trace, arguments, said):
    status, message = trace("tiny", *arguments)
    assert status == 2
    assert said in message


@pytest.mark.parametrize("control", ["hpcc", "homa"])
def test_other_transports_packets_are_followed(trace, control):
    status, found = trace("tiny", "h0", "h3", "--set", f"nic.congestion_control={control}", "--json")
    assert (status, len(found["hops"])) == (0, 3)


def test_an_ultra_ethernet_packet_is_traced_with_its_class_and_its_entropy(trace):
    plan = scenario(leaf_spine(), flow("h0", "h2", 4096), nic={"transport": "uet"})
    status, text = trace(plan, "h0", "h2")
    port = text.partition("UDP source port ")[2].split()[0]
    assert status == 0 and "Ultra Ethernet WRITE, class uet" in text and "action trim_beyond" in text
    assert f"meta.src_port = {port}" in text
    assert "h0 sends 4,170 bytes" in trace(plan, "h0", "h2", "--verb", "read")[1]  # and not its request's ACK
