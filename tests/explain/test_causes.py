"""Each cause is named, and its share is the time that a run without it wins, or a closed form."""

from itertools import permutations

import pytest

import closlab
from tests.scenarios import flow, leaf_spine, scenario, star, wire_us
from tests.traffic.test_training import FAST, PARAMETERS, training

RING = {"kind": "collective", "name": "job", "size": "4MB"}
SPRAYED = {"switch": {"balance": "spray"}}
UNCONTROLLED = {"nic": {"congestion_control": "none"}}


def first_cause(result):
    return closlab.explain(result)["causes"][0]


def won(sound, faulty, name="job"):
    return 1 - sound.groups[name]["completion_us"] / faulty.groups[name]["completion_us"]


def with_link(topology, ends, **change):
    return topology | {"links": [{"between": ends, **change}]}


def flows_between(pairs):
    return {"kind": "flows", "flows": [{"src": f"h{a}", "dst": f"h{b}", "size": "100KB"} for a, b in pairs]}


@pytest.mark.parametrize(
    "workload",
    [RING, RING | {"op": "all-to-all"}, training(data=8), {"kind": "permutation", "size": "1MB"}],
    ids=["ring", "all-to-all", "training", "permutation"],
)
def test_a_sound_run_has_no_cause_and_its_time_is_all_accounted_for(run, workload):
    answer = closlab.explain(run(scenario(leaf_spine(4, 4), workload, **SPRAYED)))
    assert answer["causes"] == []
    assert sum(part["share"] for part in answer["rest"]) == pytest.approx(1, abs=0.011)


@pytest.mark.parametrize(
    "more",
    [SPRAYED, {"nic": {"transport": "uet"}}, SPRAYED | {"fast_forward": "always"}],
    ids=["roce", "uet", "fast-forward"],
)
def test_a_slow_link(run, more):
    topology, ring = leaf_spine(2, 2), RING | {"size": "32MB" if "fast_forward" in more else "4MB"}
    faulty = run(scenario(with_link(topology, ["h3", "leaf1"], rate="25Gbps"), ring, **more))
    cause = first_cause(faulty)
    assert (cause["kind"], cause["nodes"]) == ("slow_link", ["h3", "leaf1"])
    assert cause["share"] == pytest.approx(won(run(scenario(topology, ring, **more)), faulty), rel=0.05)
    assert "25 Gb/s" in cause["text"]
    assert (faulty.totals["fast_forwarded"] > 0) == ("fast_forward" in more)


def test_a_link_that_slows_down_midway_costs_only_its_part(run):
    slowed = [{"at": "200us", "link": ["h0", "leaf0"], "set": {"rate": "50Gbps"}}]
    sound, faulty = (
        run(scenario(star(2), flow("h0", "h1", "5MB", "job"), events=each)) for each in ([], slowed)
    )
    assert first_cause(faulty)["share"] == pytest.approx(won(sound, faulty), rel=0.02)
    assert "from 200 us on" in first_cause(faulty)["text"]


def test_faults_off_the_critical_path_are_not_named(run):
    links = [{"between": ["h2", "leaf0"], "rate": "50Gbps"}, {"between": ["h4", "leaf0"], "loss": 0.5}]
    flows = [{"src": "h0", "dst": "h1", "size": "4MB"}, {"src": "h2", "dst": "h3", "size": "1MB"}]
    result = run(scenario(star(5, links=links), {"kind": "flows", "flows": flows}))
    assert closlab.explain(result)["causes"] == []


def test_a_cause_wins_only_until_another_path_is_the_longest(run):
    """The slow flow takes 4 units for 1, and the other takes 3."""
    flows = [{"src": "h0", "dst": "h1", "size": "3MB"}, {"src": "h2", "dst": "h3", "size": "1MB"}]
    result = run(
        scenario(with_link(star(4), ["h2", "leaf0"], rate="25Gbps"), {"kind": "flows", "flows": flows})
    )
    assert first_cause(result)["share"] == pytest.approx(1 / 4, abs=0.01)


def test_a_lossy_link(run):
    topology, more = leaf_spine(2, 1, 1), {"nic": {"recovery": "go-back-n"}}
    faulty = run(scenario(with_link(topology, ["leaf1", "spine0"], loss=0.02), RING, **more))
    cause = first_cause(faulty)
    assert (cause["kind"], cause["nodes"]) == ("lossy_link", ["leaf1", "spine0"])
    assert cause["share"] == pytest.approx(won(run(scenario(topology, RING, **more)), faulty), rel=0.05)


def test_a_slow_gpu_is_named_and_two_that_hide_each_other_are_one_cause(run):
    job = scenario(star(4, **FAST), training(data=4))
    one = first_cause(run(job | {"gpus": {"h2": {"speed": 0.5}}}))
    assert (one["kind"], one["nodes"], one["share"]) == ("slow_gpu", ["h2"], pytest.approx(0.5, abs=0.01))
    (both,) = closlab.explain(run(job | {"gpus": {"h1-h2": {"speed": 0.5}}}))["causes"]
    assert both["share"] == pytest.approx(0.5, abs=0.01)
    assert "h1" in both["text"] and "h2" in both["text"]


def test_a_fault_behind_a_worse_one_of_another_kind_says_what_it_would_cost(run):
    links = [{"between": ["h0", "leaf0"], "rate": "10Gbps"}, {"between": ["h2", "leaf0"], "loss": 0.02}]
    flows = [{"src": "h0", "dst": "h1", "size": "1MB"}, {"src": "h2", "dst": "h3", "size": "1MB"}]
    result = run(
        scenario(star(4, links=links), {"kind": "flows", "flows": flows}, nic={"recovery": "go-back-n"})
    )
    slow, lossy = closlab.explain(result)["causes"]
    assert (slow["kind"], lossy["kind"], lossy["share"]) == ("slow_link", "lossy_link", 0)
    assert "hide" in lossy["text"]


def test_a_hash_collision(run):
    """Three flows of 400 Gb/s share one link of 800."""
    result = run("hash-collision", overrides={"workload.bulk.flows.0.size": "16MB"})
    cause = first_cause(result)
    assert (cause["kind"], cause["share"]) == ("collision", pytest.approx(1 / 3, abs=0.01))
    assert result.port(*cause["nodes"])["tx_bytes"] > 48e6
    assert sorted(cause["flows"]) == [0, 1, 2]


def test_pauses_are_traced_to_the_port_where_they_began(run):
    stormy = run("head-of-line")
    calm = run("head-of-line", overrides={"workload.incast.senders": ["h6"]})
    answer = closlab.explain(stormy)
    cause = answer["causes"][0]
    assert (answer["workload"], cause["kind"], cause["nodes"]) == ("victim", "pauses", ["leaf1", "h4"])
    assert cause["share"] == pytest.approx(won(calm, stormy, "victim"), rel=0.02)


@pytest.mark.parametrize("topology", [star(5), leaf_spine(2, 1, 4)], ids=["one switch", "one uplink"])
def test_an_incast_of_four_costs_three_quarters(run, topology):
    incast = {"kind": "incast", "dst": "h4", "senders": "h0-h3", "size": "2MB"}
    answer = closlab.explain(run(scenario(topology, incast, **UNCONTROLLED)))
    assert [(each["kind"], each["nodes"][1]) for each in answer["causes"]] == [("incast", "h4")]
    assert answer["causes"][0]["share"] == pytest.approx(3 / 4, abs=0.02)


@pytest.mark.parametrize(
    ("topology", "workload"),
    [
        (star(8), RING | {"algorithm": "tree"}),
        ({"kind": "rail", "servers": 4}, RING | {"algorithm": "tree"}),
        (star(9), flows_between(permutations(range(9), 2))),
        (with_link(star(3), ["h0", "leaf0"], rate="400Gbps"), flows_between([(0, 1)] * 2)),
    ],
    ids=["tree", "tree on rails", "each to each", "one fast sender"],
)
def test_a_balanced_exchange_or_a_single_sender_is_no_incast(run, topology, workload):
    answer = closlab.explain(run(scenario(topology, workload, **UNCONTROLLED)))
    assert answer["causes"] == []
    assert sum(part["share"] for part in answer["rest"]) == pytest.approx(1, abs=0.011)


def test_flows_beyond_the_limit_are_not_taken_for_slow_senders(run, monkeypatch):
    """The small workload keeps its one flow, and the two large ones divide the other four."""
    monkeypatch.setattr("closlab.results.explain.traffic.MOST_FLOWS_IN_ALL", 5)
    spreading = (flows_between((src, dst) for dst in range(2, 10)) | {"name": f"h{src}"} for src in (0, 1))
    result = run(scenario(star(12), *spreading, flow("h10", "h11", "1KB"), **UNCONTROLLED))
    answer = closlab.explain(result, "h0")
    assert answer["headline"].startswith("The first 2 flows of h0 took")
    assert [cause["kind"] for cause in answer["causes"]] == ["left_out"]
    assert answer["causes"][0]["share"] == pytest.approx(3 / 4, abs=0.06)


def test_too_few_uplinks_are_no_collision(run):
    flows = [{"src": f"h{n}", "dst": f"h{n + 4}", "size": "2MB"} for n in range(4)]
    result = run(scenario(leaf_spine(2, 2, 4), {"kind": "flows", "flows": flows}, **SPRAYED, **UNCONTROLLED))
    (cause,) = closlab.explain(result)["causes"]
    assert (cause["kind"], cause["share"]) == ("oversubscription", pytest.approx(1 / 2, abs=0.03))


def test_resends_after_reordering(run):
    slow, quick = (
        run("spraying-recovery", overrides={"nic.recovery": each}) for each in ("go-back-n", "selective")
    )
    cause = first_cause(slow)
    assert (cause["kind"], cause["share"]) == ("resends", pytest.approx(won(quick, slow, "bulk"), rel=0.05))
    assert "out of order" in cause["text"]


def test_the_bubble_is_p_less_one_over_m_plus_p_less_one(run):
    (cause,) = closlab.explain(run(scenario(star(4, **FAST), training(pipeline=4, batches=5))))["causes"]
    assert (cause["kind"], cause["share"]) == ("bubble", pytest.approx(3 / 8, abs=0.005))


def test_the_sending_is_divided_by_the_kind_of_message(run):
    """Two stages exchange activations, and two replicas then sum their gradients."""
    answer = closlab.explain(run(scenario(star(4), training(pipeline=2, data=2, overlap=False))))
    (sending,) = (part for part in answer["rest"] if part["kind"] == "sending")
    gradients_us = wire_us(2 * PARAMETERS / 2, 100)
    percent = int(sending["text"].partition("% for gradients")[0].split()[-1])
    assert percent == pytest.approx(100 * gradients_us / answer["time_us"], abs=1.5)


def test_two_jobs_on_the_same_gpu_each_lose_half(run):
    cause = first_cause(run(scenario(star(1), *(training(batches=8, name=name) for name in "ab"))))
    assert (cause["kind"], cause["share"]) == ("shared_gpu", pytest.approx(1 / 2, abs=0.01))


def test_requests_that_queue_for_a_gpu(run):
    def latency_us(**more):
        result = run(scenario(star(2), {"kind": "inference", "requests": 200, "service": "10us", **more}))
        return result, result.groups["inference"]["latency_us"]["mean"]

    (busy, busy_us), (_, idle_us) = latency_us(requests_per_s=80_000), latency_us(requests_per_s=100)
    cause = first_cause(busy)
    assert (cause["kind"], cause["share"]) == ("gpu_queue", pytest.approx(1 - idle_us / busy_us, rel=0.05))


def test_a_graph_so_large_that_its_runs_are_merged(run):
    """The ring's 420,000 messages are bound by latency, which merging must keep, but for those on the slow link."""
    ring = RING | {"size": "8KB", "iterations": 3750}
    faulty = run(scenario(with_link(star(8), ["h3", "leaf0"], rate="1Gbps"), ring, **UNCONTROLLED))
    once = run(scenario(star(8), ring | {"iterations": 10}, **UNCONTROLLED))
    answer = closlab.explain(faulty)
    expected = 1 - once.groups["job"]["time_us"] / faulty.groups["job"]["time_us"]
    assert answer["causes"][0]["share"] == pytest.approx(expected, rel=0.1)
    assert not answer["notes"]


def test_a_merged_ring_pays_the_mean_latency_of_its_links_for_each_step(run):
    """Seven of eight links are inside a server, and far shorter than the eighth."""
    ring = RING | {"size": "64KB", "iterations": 51, "one_ring": True}
    answer = closlab.explain(run(scenario({"kind": "rail", "servers": 8}, ring)))
    assert answer["causes"] == [] and not any("misses" in note for note in answer["notes"])
