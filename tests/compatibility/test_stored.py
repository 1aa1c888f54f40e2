"""Files that release 0.1.0 read and wrote. They are never regenerated: if a test here fails, mend the reader."""

import json
import re
import shutil
from pathlib import Path

import closlab
from closlab.cli import run_command
from closlab.scenario.loader import load_scenario

STORED = Path(__file__).parent / "0.1.0"


def test_the_scenario_and_its_copy_in_the_results_mean_what_they_did():
    for source in (STORED / "scenario.yaml", STORED / "run"):
        scenario = load_scenario(source).scenario
        switch, nic = scenario.switch, scenario.nic
        assert (scenario.seed, scenario.stop_ps, scenario.measure.every_ps) == (7, 5 * 10**9, 25_000_000)
        assert (scenario.topology.host_rate_bps, scenario.topology.delay_ps) == (10**11, 500_000)
        assert scenario.topology.links[0].rate_bps == 50 * 10**9
        assert (switch.buffer_bytes, scenario.switch_settings("spine1").buffer_bytes) == (
            4_194_304,
            8_388_608,
        )
        assert (switch.ecn.kmin_bytes, switch.ecn.kmax_bytes, switch.ecn.pmax) == (10_000, 80_000, 0.5)
        assert (switch.balance.kind, switch.balance.gap_ps) == ("flowlet", 20_000_000)
        assert (nic.mtu_bytes, nic.timeout_ps, nic.retries) == (1024, 100_000_000, 5)
        assert [each.congestion_control.kind for each in scenario.nics()] == [
            "dcqcn",
            "none",
            "dcqcn",
            "dcqcn",
        ]
        assert [(event.at_ps, event.verb) for event in scenario.events] == [
            (40_000_000, "fail"),
            (50_000_000, "restore"),
        ]


def test_the_scenarios_variants_run(tmp_path):
    """Times are left out: a better model may change them."""
    runs = closlab.compare(STORED / "scenario.yaml", "virtual", out=tmp_path, report=False).runs
    assert all(run.complete for run in runs)
    delivered = {run["variant"]: [group["delivered_bytes"] for group in run.groups.values()] for run in runs}
    assert delivered == {
        "flowlet": [300_000, 20_480, 192_000, 1000],
        "spray": [150_000, 20_480, 192_000, 1000],
    }


def test_the_results_open_whole():
    result = closlab.Result(STORED / "run")
    assert (result.format, result.versions["closlab"], result.complete) == (1, "0.1.0", True)
    assert (result.completion_us, result.totals["switch_hops"]) == (76.31328, 2309)
    assert result.groups["fan-in"]["slowdown"]["p99"] == 2.049277
    assert result.groups["sums"]["busbw_gbps"] == 23.539104
    tables = result.flows, result.ports, result.queues, result.samples, result.events
    assert [len(table) for table in tables] == [9, 16, 31, 169, 2]
    assert [len(table[0]) for table in tables] == [23, 16, 16, 6, 4]
    flow = result.flows[0]
    assert (flow["src"], flow["bytes"], flow["fct_us"], flow["lost"]) == ("h1", 100_000, 20.84016, None)
    assert flow["finished"] is True
    assert result.port("h1", "leaf0")["tx_bytes"] == 148_844
    assert (result.queues[1]["queue"], result.queues[1]["tx_packets"]) == (6, 356)
    assert list(result.samples[0].values()) == [26.0, "fabric", None, None, "goodput", 97.42336]
    assert result.events[0] == {"time_us": 40.0, "node": "leaf0", "event": "fail", "detail": "link to spine1"}


def test_the_results_make_a_report(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    assert run_command(["report", str(folder)]) == 0
    page = (folder / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert (data["title"], data["notes"], data["warnings"]) == ("scenario", [], [])
    assert "76.31" in json.dumps(data["figures"])
    (run,) = data["runs"]
    assert (run["hosts"], len(run["links"]), len(run["ports"])) == (["h0", "h1", "h2", "h3"], 8, 16)
    assert [change["time_us"] for change in run["changes"]] == [40.0, 50.0]
    assert run["events"][1] == [50.0, "leaf0", "restore", "link to spine1"]
    assert run["times"][:2] == [26.0, 51.0]


def test_a_comparison_opens_and_makes_a_report(tmp_path):
    """Its variant `stopped` finished only the small flow, and so had much the lower mean."""
    whole, stopped = closlab.Comparison(STORED / "comparison").runs
    assert (whole.variant, whole.versions["closlab"], stopped.outcome) == ("whole", "0.1.0", "unfinished")
    assert whole == closlab.Result(STORED / "comparison/whole-seed1")
    assert [row["finished"] for row in whole.flows + stopped.flows] == [True, True, True, False]
    assert (
        closlab.Result(stopped.folder).groups["bulk"]["fct_us"]["mean"]
        < whole.groups["bulk"]["fct_us"]["mean"]
    )
    assert stopped.groups["bulk"]["fct_us"]["mean"] is None
    folder = shutil.copytree(STORED / "comparison", tmp_path / "comparison")
    assert run_command(["report", str(folder)]) == 0
    assert '{"name":"stopped","seeds":1,"outcome":"unfinished"}' in (folder / "report.html").read_text()
