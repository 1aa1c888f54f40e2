"""The DCQCN paper's experiments, the rules of benchmarks/fidelity.py, and the warning that it relies on."""

import hashlib
import os
import subprocess

import pytest

import closlab
from benchmarks.agreement import balancers, dcqcn, ns3, targets
from tests.scenarios import flow, scenario

PAYLOAD_GBPS = 40 * 1024 / (1024 + 82)


def test_pfc_alone_holds_the_victim_to_an_incast_flows_rate(tmp_path):
    four, six = (dcqcn.victim_gbps("pfc-alone", under_t3, 1, tmp_path) for under_t3 in (0, 2))
    assert four == pytest.approx(PAYLOAD_GBPS / 4, rel=0.1)
    assert six < 0.7 * four


def test_dcqcn_frees_the_victim(tmp_path):
    assert dcqcn.victim_gbps("dcqcn", 2, 1, tmp_path) > 0.45 * PAYLOAD_GBPS


@pytest.mark.parametrize("senders", [2, 19])
def test_an_incast_fills_the_link_with_the_fluid_models_queue(tmp_path, senders):
    run = dcqcn.incast(senders, tmp_path)
    assert dcqcn.PAPER_LEAST_GBPS < run.wire_gbps <= 40.001
    assert run.median_queue_bytes == pytest.approx(run.fluid_queue_bytes, rel=0.2)


def test_another_flow_file_gets_no_figures_of_ns3(tmp_path, monkeypatch):
    monkeypatch.setattr(ns3, "SEEDS", 1)
    (tmp_path / "one.flows").write_text("1\n0 127 3 1000 2.0\n")
    heading, mean, *_ = ns3.rows(tmp_path / "one.flows", tmp_path)
    assert "ns-3" not in heading
    assert mean[:2] == ["mean", "1.000"]


def test_the_balancers_get_the_flows_that_ns3_ran():
    assert hashlib.sha256(balancers.flow_file(50).encode()).hexdigest() == balancers.NS3[50].sha256


def test_a_lone_flow_of_the_balancers_benchmark_has_about_ns3_s_ideal_time(tmp_path):
    (tmp_path / "two.flows").write_text("2\n0 63 3 50000 2.0\n8 9 3 1000 2.0\n")
    flows = balancers.play(tmp_path / "two.flows", "ecmp", 1, tmp_path).flows
    assert [row["fct_us"] for row in flows] == pytest.approx([8.32 + 4.192, 4.16 + 0.083], rel=0.02)
    assert [balancers.slowdown(row | {"fct_us": 25}) for row in flows] == pytest.approx(
        [25 / 12.512, 25 / 4.243]
    )


def test_an_experiment_that_does_not_fit_is_listed(tmp_path):
    heading, row = targets.rows(list(targets.cases(["headroom"], False)), ["mininet"], 0, 1, tmp_path)
    assert len(row) == len(heading)
    assert row[-1].startswith("doesn't fit")


@pytest.mark.mininet
def test_a_run_whose_core_is_kept_busy_warns(tmp_path):
    """The engine needs about a third of a core here, and the loops leave it a thirteenth."""
    cores, loops = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, {min(cores)})
    try:
        with closlab.Fabric(scenario("tiny", flow("h0", "h2", "8MB"), dilation=1500), "mininet") as fabric:
            # A session each, since Linux may share a core among sessions first.
            loop = ["sh", "-c", "while kill -0 $PPID; do :; done"]
            loops += (subprocess.Popen(loop, start_new_session=True) for _ in range(12))
            result = fabric.run(tmp_path, report=False)
    finally:
        for process in loops:
            process.kill()
            process.wait()
        os.sched_setaffinity(0, cores)
    assert result.complete
    assert targets.lagged(result) and not is_controller_late(result)  # it had nothing to answer


@pytest.mark.mininet
def test_a_restart_of_the_controller_takes_none_of_the_scenarios_time(run):
    """A new controller takes tenths of a second to load, which at this dilation is longer than the whole flow."""
    events = [
        {"at": "1us", "fail": "controller"},
        {"at": "2us", "fail": ["leaf0", "spine0"]},
        {"at": "3us", "restore": "controller"},
    ]
    after = flow("h0", "h2", "100KB", start="4us")
    plan = scenario("tiny", after, switch={"balance": "spray"}, events=events, dilation=2000)
    assert run(plan, "mininet").totals["drops"] == 0
    assert run(plan | {"events": events[:2]}, overrides={"stop": "200us"}).totals["drops"] > 0


SLOW_APP = """
import time
from closlab.controller import App

class Slow(App):
    def on_link(self, link, up):
        time.sleep(60)
"""


def is_controller_late(result):
    return any("the controller fell behind" in warning for warning in result.warnings)


@pytest.mark.mininet
def test_too_small_a_dilation_for_the_controller_warns(run):
    """No write over gRPC takes as little as the 0.1 ms that are allowed here. The late flow waits for one."""
    work = [flow("h0", "h2", "2MB"), flow("h1", "h3", 1, start="10ms")]
    changes = {"workload": work, "controller.latency": "1us", "dilation": 200}
    assert is_controller_late(run("glb-latency", "mininet", changes))


@pytest.mark.mininet
def test_a_controller_that_has_not_answered_by_the_end_warns(run, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_APP)
    plan = scenario("tiny", flow("h0", "h1", 1, start="100us"), events=[{"at": "1us", "fail": "spine0"}])
    plan["controller"] = {"apps": ["default", f"{tmp_path}/slow.py:Slow"]}
    assert is_controller_late(run(plan, "mininet"))


def test_a_quicker_controller_gets_a_larger_dilation():
    first, second, *_ = targets.cases(["glb-latency"], True)
    assert (first.variant, targets.size_of(first)[1]) == ("1us", 50_000)
    assert targets.size_of(second)[1] < 10_000


def test_a_failure_to_reroute_gets_a_larger_dilation():
    dilations = {case.variant: targets.size_of(case)[1] for case in targets.cases(["failover"], True)}
    assert dilations["healthy"] < dilations["link"] == dilations["spine"] == 20_000
