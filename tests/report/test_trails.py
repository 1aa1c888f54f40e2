"""Who is named as the cause of some pauses and as their victim, in fabrics where that is known by construction."""

import pytest

from closlab.results.report.contents import gather
from tests.scenarios import flow, leaf_spine, scenario, star

LOSSLESS = {"switch": {"buffer": "1MiB", "flow_control": "pfc"}, "nic": {"congestion_control": "none"}}


def trails(result):
    """Each trail as the lanes from its root to its last pause, and its victim."""
    (detail,) = gather(result.folder, 10**7, is_explained=False)["runs"]
    names = {(row["node"], row["port"]): f"{row['node']}>{row['peer']}" for row in result.ports}
    found = []
    for trail in detail["trails"]:
        lanes = [step and names[step["node"], step["port"]] for step in (trail["root"], *trail["steps"])]
        route = trail["victim"] and [[names[tuple(lane)] for lane in hop] for hop in trail["victim"]["route"]]
        found.append((lanes, route))
    return found


@pytest.mark.parametrize("every", ["auto", "none"])
def test_a_victim_is_known_by_what_happened_to_it_and_not_by_its_name(run, every):
    workloads = [
        {"name": "victim", "kind": "incast", "dst": "h4", "senders": ["h0", "h6", "h7"], "size": "2MB"},
        flow("h1", "h5", "1MB", start="60us", name="held-up"),
        flow("h3", "h2", "1MB", name="victim-too"),
    ]
    result = run(
        "isolation", overrides={"workload": workloads, "switch.buffer": "1MiB", "measure.every": every}
    )
    assert trails(result) == [
        (
            ["leaf1>h4", "spine0>leaf1", "leaf0>spine0", "h1>leaf0"],
            [["h1>leaf0"], ["leaf0>spine0"], ["spine0>leaf1"], ["leaf1>h5"]],
        )
    ]


def test_two_incasts_at_one_switch_are_kept_apart_and_have_no_victim(run):
    workloads = [
        {"kind": "incast", "name": "a", "dst": "h0", "senders": ["h2", "h3", "h4"], "size": "1MB"},
        {"kind": "incast", "name": "b", "dst": "h1", "senders": ["h5", "h6"], "size": "1500KB"},
    ]
    found = trails(run(scenario(star(7), *workloads, **LOSSLESS)))
    senders = {root: paused.partition(">")[0] for (root, paused), _ in found}
    assert senders["leaf0>h0"] in ("h2", "h3", "h4") and senders["leaf0>h1"] in ("h5", "h6")
    assert [route for _, route in found] == [None, None]


def test_the_victims_spine_comes_from_the_samples_of_its_frames(run):
    """The incast's queue pairs use both spines. Without paths.csv, either could have been the victim's."""
    incast = {
        "kind": "incast",
        "dst": "h4",
        "senders": ["h0", "h2", "h3", "h6", "h7"],
        "size": 400 * 4096,
        "qps": 4,
    }
    topology = leaf_spine(hosts=4, fabric_rate="400Gbps")
    result = run(
        scenario(topology, incast, flow("h1", "h5", 750 * 4096, start="60us", name="other"), **LOSSLESS)
    )
    # Each of the incast's queue pairs sends 100 packets, so the odd ones are the victim's.
    (spine,) = (name for name in ("spine0", "spine1") if result.port("leaf0", name)["tx_packets"] % 100)
    assert trails(result)[0][1] == [["h1>leaf0"], [f"leaf0>{spine}"], [f"{spine}>leaf1"], ["leaf1>h5"]]
    (result.folder / "paths.csv").unlink()
    assert trails(result)[0][1][1] == ["leaf0>spine0", "leaf0>spine1"]


def test_a_deadlock_is_a_circle_with_no_root(run):
    ((lanes, victim),) = trails(run("deadlock", overrides={"switch.watchdog": "none"}))
    assert (lanes[0], victim) == (None, None)
    assert sorted(lanes[1:]) == ["leaf1>spine0", "leaf2>spine1", "spine0>leaf2", "spine1>leaf1"]
