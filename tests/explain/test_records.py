"""timeline.json and paths.csv."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from closlab.results.tables import read_table
from tests.scenarios import flow, leaf_spine, scenario, star
from tests.traffic.test_training import BATCH_US, FAST, LAYERS, training


def tracks(result):
    """Each track's slices, by its host and the rest of its name."""
    events = json.loads((result.folder / "timeline.json").read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    slices = defaultdict(list)
    for each in events:
        if each["ph"] == "X":
            slices[tuple(names[each["tid"]].split(" ", 1))].append(each)
    return slices


def test_each_rank_has_its_passes_in_the_order_of_the_schedule(run):
    name = 'a "job"\\'
    result = run(
        scenario(star(2, **FAST), training(pipeline=2, batches=2, name=name), training(name="other"))
    )
    last = tracks(result)["h1", "GPU"]
    passes = [each["name"] for each in last[:: LAYERS // 2]]
    assert passes == [f"{name}: forward", f"{name}: backward"] * 2
    assert sum(each["dur"] for each in last) == pytest.approx(BATCH_US, rel=1e-3)
    assert ("h0", f"{name}: pipeline") in tracks(result)


def test_a_long_job_keeps_its_sums_in_a_bounded_number_of_slices(run, monkeypatch):
    monkeypatch.setattr("closlab.results.perfetto.MOST_SLICES", 100)
    result = run(scenario(star(2, **FAST), training(pipeline=2, batches=2000)))
    found = tracks(result)
    assert sum(map(len, found.values())) <= 100
    assert (result.folder / "tasks.zip").stat().st_size < 100_000
    for host in "h0", "h1":
        assert sum(each["args"]["runs"] for each in found[host, "GPU"]) == 2000 * LAYERS
        assert sum(each["args"]["busy_us"] for each in found[host, "GPU"]) == pytest.approx(1000 * BATCH_US)
    for slices in found.values():
        assert all(round(a["ts"] + a["dur"], 3) <= b["ts"] for a, b in pairwise(slices))


@pytest.mark.parametrize("nic", [{}, {"transport": "uet"}, {"congestion_control": "hpcc"}], ids=str)
def test_each_port_on_a_flows_way_samples_one_of_64_of_its_frames(run, nic):
    result = run(scenario(leaf_spine(), flow("h0", "h2", "10KB"), flow("h1", "h3", "8MB"), nic=nic))
    assert not (result.folder / "timeline.json").exists()
    rows = [row for row in read_table(result.folder / "paths.csv") if row["flow"] == 1]
    sampled = {(row["node"], row["port"]): row["samples"] for row in rows}
    carried = {(row["node"], row["port"]): row["tx_bytes"] for row in result.ports if row["tx_bytes"] > 1e6}
    assert sampled == pytest.approx({port: size / 4160 / 64 for port, size in carried.items()}, abs=4)
