"""Collectives: the bytes that they move, the times that their dependencies force, and their figures."""

from collections import Counter

import pytest

from closlab.errors import InputError
from closlab.scenario.workloads.collective import ALGORITHMS
from tests.scenarios import leaf_spine, lone_flow_us, scenario, star, wire_us

pytestmark = pytest.mark.usefixtures("no_stored_files")

EVERY = [
    (op, algorithm)
    for op, algorithms in ALGORITHMS.items()
    for algorithm in algorithms
    if algorithm != "in-network"
]
NO_CONTROL = {"congestion_control": "none"}
RAILS = {"kind": "rail", "servers": 4}


def collective(size, op="all-reduce", algorithm="auto", **more):
    return {"kind": "collective", "name": "job", "op": op, "algorithm": algorithm, "size": size, **more}


def one_way_us(size, gbps=100, links=2):
    """Until the last byte is there, without the ACK."""
    return lone_flow_us(size, gbps, links) - links * (1 + 86 * 8 / gbps / 1000)


def delivered(result, end):
    totals = Counter()
    for row in result.flows:
        totals[row[end]] += row["delivered_bytes"]
    return totals


def over_spines(result):
    return sum(row["tx_bytes"] for row in result.ports if row["node"].startswith("spine"))


def test_a_sprayed_ring_nears_the_wires_limit_and_one_slow_link_slows_it_all(run):
    plan = scenario(leaf_spine(4, 4, 4, "400Gbps"), collective("128MB"), switch={"balance": "spray"})
    assert 0.9 * 400 < run(plan).groups["job"]["busbw_gbps"] < 400 * 4096 / (4096 + 82)
    plan["topology"]["links"] = [{"between": ["h5", "leaf1"], "rate": "100Gbps"}]
    slowed = run(plan, overrides={"workload.job.size": "16MB", "nic": NO_CONTROL})
    assert 90 < slowed.groups["job"]["busbw_gbps"] < 100
    # Every connection ends late, since its messages wait for the slow one's: all but the ring's length of them.
    assert min(row["start_us"] + row["fct_us"] for row in slowed.flows) > 15 * wire_us(10**6, 100)


@pytest.mark.parametrize("ranks", [2, 6, 8])
@pytest.mark.parametrize(("op", "algorithm"), EVERY)
def test_each_moves_the_bytes_that_theory_says(run, op, algorithm, ranks):
    size, plan = (
        480_000,
        scenario(leaf_spine(ranks // 2, 2, 2), collective(480_000, op, algorithm, iterations=2)),
    )
    if algorithm == "halving-doubling" and op != "all-reduce" and ranks == 6:
        with pytest.raises(InputError, match=r"algorithm: .* needs a power of two of ranks, not 6"):
            run(plan)
        return
    result = run(plan)
    group, sent, got = result.groups["job"], delivered(result, "src"), delivered(result, "dst")
    whole = (2 if op == "all-reduce" else 1) * (ranks - 1) * size
    assert result.complete and sum(sent.values()) == group["bytes"] == 2 * whole
    on_links = sum(row["tx_bytes"] for row in result.queues if row["node"][0] == "h" and row["queue"] == 3)
    assert 2 * whole < on_links < 2 * whole * 1.02
    if op == "broadcast":
        assert got == {f"h{rank}": 2 * size for rank in range(1, ranks)}
    elif algorithm == "parameter-server":
        assert sent["h0"] == got["h0"] == whole
    elif algorithm == "tree":
        assert max(sent.values()) <= 2 * 2 * size
    elif algorithm != "halving-doubling" or ranks != 6:
        assert set(sent.values()) == set(got.values()) == {2 * whole // ranks}
    factor = {"all-reduce": 2 * (ranks - 1) / ranks, "broadcast": 1}.get(op, (ranks - 1) / ranks)
    assert group["time_us"] == pytest.approx(result.summary["completion_us"] / 2)
    assert group["algbw_gbps"] == pytest.approx(size * 8 / group["time_us"] / 1000)
    assert group["busbw_gbps"] == pytest.approx(group["algbw_gbps"] * factor) and group["busbw_gbps"] < 100


@pytest.mark.parametrize(
    ("op", "algorithm", "messages"),
    [
        ("all-reduce", "ring", [512] * 14),
        ("all-gather", "ring", [512] * 7),
        ("reduce-scatter", "halving-doubling", [2048, 1024, 512]),
        ("all-reduce", "halving-doubling", [2048, 1024, 512, 512, 1024, 2048]),
        ("broadcast", "ring", [4096] * 7),
    ],
)
def test_a_small_one_takes_its_longest_chain_of_messages(run, op, algorithm, messages):
    took_us = run(scenario(star(8), collective(4096, op, algorithm))).groups["job"]["time_us"]
    last_ack_us = lone_flow_us(1, 100, 2) - one_way_us(1)
    acks_ahead_us = (
        (len(messages) - 1) * 86 * 8 / 100e3
    )  # a rank acknowledges a message before it sends the next
    assert took_us == pytest.approx(sum(map(one_way_us, messages)) + acks_ahead_us + last_ack_us, abs=0.001)


def test_trees_win_on_latency_and_a_parameter_server_is_bound_by_its_link(run):
    def took_us(size, algorithm):
        plan = scenario(star(32), collective(size, algorithm=algorithm), nic=NO_CONTROL)
        return run(plan).groups["job"]["time_us"]

    assert 2 * 5 * 2 < took_us(64, "tree") < 2 * 5 * 2 + 3  # five levels up and down, of two links each
    assert took_us(64, "ring") > 62 * 2
    # It answers the first chunks while the later ones arrive.
    assert 31 * wire_us(10**6, 100) < took_us("1MB", "parameter-server") < 1.2 * 31 * wire_us(10**6, 100)


def test_a_rail_aligned_all_reduce_stays_off_the_spines_and_uses_every_nic(run):
    for algorithm in ("ring", "hierarchical"):
        result = run(scenario(RAILS | {"servers": 5}, collective("20MB", algorithm=algorithm)))
        assert result.complete and over_spines(result) == 0
        assert result.groups["job"]["busbw_gbps"] > 400
    assert over_spines(run(scenario(RAILS, collective("1MB", groups="rail")))) == 0
    plain = run(scenario(RAILS, collective("20MB", one_ring=True)))
    assert over_spines(plain) > 4 * 20e6 and plain.groups["job"]["busbw_gbps"] < 400


@pytest.mark.parametrize(
    ("op", "algorithm", "least"),
    [("all-reduce", "tree", 0.85), ("broadcast", "tree", 0.85), ("broadcast", "ring", 0.75)],
)
def test_trees_and_broadcasts_near_the_rate_of_all_a_servers_nics(run, op, algorithm, least):
    result = run(scenario(RAILS, collective("64MB", op, algorithm)))
    assert least * 3200 < result.groups["job"]["busbw_gbps"] < 3200 and over_spines(result) == 0
    assert result.summary["resolved"]["workload.job.chunk"] < 128 * 1024


@pytest.mark.parametrize("inner", ["3600Gbps", "1280Gbps"])
def test_an_all_to_all_hides_its_hop_inside_the_server_and_stays_off_the_spines(run, inner):
    plan = scenario(RAILS | {"server": {"rate": inner}}, collective("8MB", "all-to-all"))
    result, nic_us = run(plan), 24 * wire_us(250_000, 400)
    assert nic_us < result.groups["job"]["time_us"] < nic_us + 7 and over_spines(result) == 0
    assert over_spines(run(plan, overrides={"workload.job.pxn": False})) > 32 * 21 * 250_000


def test_a_ring_hides_the_latency_of_its_steps(run):
    """A step's 2.3 µs on the way are shorter than half of a part's 10 µs on the link."""
    took_us = run(scenario(star(8), collective(2**20))).groups["job"]["time_us"]
    assert 14 * wire_us(2**17, 100) < took_us < 1.02 * 14 * wire_us(2**17, 100) + 5


@pytest.mark.parametrize(("op", "algorithm"), [("all-reduce", "tree"), ("all-to-all", "direct")])
def test_each_iteration_pays_the_launch_once(run, op, algorithm):
    plan = scenario(star(2), collective("100KB", op, algorithm, iterations=3))
    bare, launched = run(plan), run(plan, overrides={"workload.job.launch": "20us"})
    assert launched.groups["job"]["time_us"] == pytest.approx(bare.groups["job"]["time_us"] + 20)


def test_within_a_scalable_unit_nothing_crosses_a_spine(run):
    result = run(scenario("scalable-unit", collective("1MB", algorithm="hierarchical")))
    assert result.complete and result.groups["job"]["ranks"] == 256 and over_spines(result) == 0


@pytest.mark.parametrize("recovery", ["selective", "go-back-n"])
def test_every_message_arrives_whole_despite_loss(run, target, recovery):
    job = collective(200_001, algorithm="tree", qps=3, chunk="9KB", verb="send", iterations=2)
    nic = {"recovery": recovery, "timeout": "30us"}
    result = run(scenario(leaf_spine(2, 2, 2, loss="1%"), job, nic=nic), target, pcap=target == "virtual")
    assert result.complete and result.totals["retransmitted"] > 0
    assert all(row["delivered_bytes"] == row["bytes"] and not row["corrupt"] for row in result.flows)
    assert result.groups["job"]["bytes"] == 2 * 2 * 3 * 200_001


@pytest.mark.mininet
def test_a_collective_runs_over_rails_on_mininet(run):
    rails = {"kind": "rail", "servers": 2, "server": {"gpus": 2, "rate": "800Gbps"}}
    result = run(scenario(rails, collective("400KB", algorithm="hierarchical")), "mininet")
    assert result.complete and result.groups["job"]["delivered_bytes"] == 2 * 3 * 400_000
    assert over_spines(result) == 0


def test_messages_of_fewer_bytes_than_queue_pairs_end_too(run):
    assert run(scenario(star(3), collective(6, qps=4))).groups["job"]["delivered_bytes"] == 2 * 2 * 6


def test_a_dead_host_fails_the_job_by_name_and_spares_another(run):
    jobs = [collective("8MB", hosts=["h0", "h1", "h2"]), collective("8MB", hosts=["h3", "h4"], name="other")]
    result = run(scenario(star(5), *jobs, events=[{"at": "100us", "fail": "h1"}], nic={"timeout": "50us"}))
    assert not result.complete and result.groups["job"]["busbw_gbps"] is None
    assert result.groups["other"]["busbw_gbps"] > 90
    assert any(text.startswith("the job job failed: h") and "h1" in text for text in result.warnings)
    assert [row["event"] for row in result.events].count("job failed") == 1


def test_one_that_is_stopped_has_no_figures(run):
    result = run(scenario(star(4), collective("8MB", start="5us"), stop="50us"))
    assert not result.complete and result.groups["job"]["time_us"] is None
    assert {row["start_us"] for row in result.flows} == {5}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (collective(1, "all-to-all", "ring"), "algorithm: for all-to-all, choose from direct"),
        (collective(1, verb="read"), "verb: only a sender knows"),
        (collective(1, launch="1000s", iterations=999), "launch: the launches .* more than a day"),
        (collective(1, hosts=1), "hosts: a collective needs at least two ranks"),
        (collective(1, hosts=3, algorithm="hierarchical"), "same number of ranks on each leaf"),
        (collective(1, "broadcast", hosts=2, root="h3"), "root: it must be one of the hosts"),
        (collective("1000GB", "broadcast", chunk=1), "at most 5,000,000 tasks"),
    ],
)
def test_what_cannot_run_is_refused(run, job, message):
    with pytest.raises(InputError, match=message):
        run(scenario(leaf_spine(), job))
