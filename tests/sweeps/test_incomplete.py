"""A variant that did not complete must not look like the best, wherever a comparison is read."""

import csv
import json

import pytest

import closlab
from closlab.cli.tables import show_comparison
from tests.report.reading import FLOWS, MISHAPS
from tests.scenarios import flow, leaf_spine, scenario


@pytest.fixture(scope="module")
def mishaps(tmp_path_factory):
    return closlab.compare(MISHAPS, "virtual", out=tmp_path_factory.mktemp("mishaps"), report=False)


def test_python_and_the_files_withhold_the_figures_of_the_survivors(mishaps):
    assert [run.outcome for run in mishaps.runs] == ["complete", "complete", "failed", "unfinished"]
    own = [closlab.Result(run.folder).groups["bulk"] for run in mishaps.runs]
    assert max(group["fct_us"]["mean"] for group in own[2:]) < own[0]["fct_us"]["mean"] / 2
    for runs in (mishaps.runs, json.loads((mishaps.folder / "compare.json").read_text())["runs"]):
        assert [run["groups"]["bulk"] for run in runs[:2]] == own[:2]
        for group in (run["groups"]["bulk"] for run in runs[2:]):
            assert {group["goodput_gbps"], *group["fct_us"].values(), *group["slowdown"].values()} == {None}
            assert (group["finished"], group["flows"]) == (1, 2)
    with (mishaps.folder / "compare.csv").open() as file:
        rows = list(csv.DictReader(file))
    for column in ("bulk.fct_us.mean", "bulk.slowdown.p99", "bulk.goodput_gbps"):
        assert [bool(row[column]) for row in rows] == [True, True, False, False]


def test_the_terminal_marks_them_in_both_of_its_tables(mishaps):
    lines = [line.split() for line in show_comparison(mishaps.runs).splitlines()]
    assert ["outcome", "complete", "complete", "FAILED", "UNFINISHED"] in lines
    assert next(line for line in lines if line[:2] == ["mean", "FCT"])[-2:] == ["-", "-"]
    assert ["pause", "frames", "0", "0", "0*", "0*"] in lines
    many = [closlab.Result(run.folder, run | {"variant": f"v{n}"}) for n, run in enumerate(mishaps.runs * 3)]
    lines = [line.split() for line in show_comparison(many).splitlines()]
    assert ["v3", "UNFINISHED", "0/1", "-", "-", "-", "0*", "0*"] in lines


def test_a_workload_that_gains_from_anothers_failure_has_no_time(compare):
    workloads = [flow("h1", "h3", "1MB", name="lost"), flow("h0", "h2", "1MB", name="spared")]
    variants = {
        "healthy": {"nic.retries": 2},
        "cut-off": {"events": [{"at": "30us", "fail": ["h1", "leaf0"]}]},
    }
    healthy, cut_off = compare(
        scenario(
            leaf_spine(spines=1, fabric_rate="100Gbps"),
            *workloads,
            nic={"congestion_control": "none"},
            variants=variants,
        )
    ).runs
    assert (
        closlab.Result(cut_off.folder).groups["spared"]["completion_us"]
        < healthy.groups["spared"]["completion_us"]
    )
    assert (cut_off.groups["spared"]["finished"], cut_off.groups["spared"]["completion_us"]) == (1, None)


def test_runs_that_all_end_at_stop_are_compared_by_goodput(compare):
    workloads = [flow(name="small", **FLOWS[0]), flow("h1", "h3", "1GB", name="endless")]
    runs = compare(scenario("tiny", *workloads, stop="50us"), vary={"nic.mtu": [1024, 4096]}).runs
    assert 0 < runs[0].groups["endless"]["goodput_gbps"] != runs[1].groups["endless"]["goodput_gbps"]
    assert all(run.groups["small"] == closlab.Result(run.folder).groups["small"] for run in runs)
