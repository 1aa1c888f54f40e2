"""The command, on runs that ended badly, on two runs, and on folders that are old or damaged."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

import closlab
from closlab.errors import InputError
from closlab.results.explain import difference
from tests.explain.test_causes import RING, UNCONTROLLED, with_link
from tests.scenarios import flow, scenario, star

SLOW = with_link(star(4), ["h3", "leaf0"], rate="25Gbps")
STORED = Path(__file__).parents[1] / "compatibility/0.1.0/run"


def test_it_prints_sentences_or_json(run, in_process, target):
    folder = run(scenario(SLOW, RING | {"size": "400KB"}), target).folder
    text = in_process("explain", folder).stdout
    assert "The link between h3 and leaf0 ran at 25 Gb/s, where links like it run at 100." in text
    answer = json.loads(in_process("explain", folder, "--json").stdout)
    assert answer == closlab.explain(folder)
    assert {"kind", "share", "text", "nodes"} <= set(answer["causes"][0])


def test_two_runs_differ_by_the_fault(run, in_process):
    sound, slow = (run(scenario(topology, RING)) for topology in (star(4), SLOW))
    answer = json.loads(in_process("explain", sound.folder, slow.folder, "--json").stdout)
    (change,) = answer["causes"]
    assert change["nodes"] == ["h3", "leaf0"]
    assert change["time_us"] == pytest.approx(slow.completion_us - sound.completion_us, rel=0.02)
    assert f"Only in {slow.folder}" in " ".join(
        in_process("explain", slow.folder, sound.folder).stdout.split()
    )


def test_unrelated_runs_are_not_subtracted_and_their_names_stay_text(run, in_process):
    folders = [run(scenario(star(2), flow("h0", "h1", "1KB", name))).folder for name in ("a", "b\x1b[2J")]
    text = " ".join(in_process("explain", *folders).stdout.split())
    assert "The workload b?[2J took" in text and "different workloads" in text


def test_a_comparison_sets_each_variant_against_the_first(compare, in_process):
    folder = compare("deadlock").folder
    answer = json.loads(in_process("explain", folder, "--json").stdout)
    assert [(cause["kind"], cause["share"]) for cause in answer["causes"]] == [("deadlock", 1)]
    assert [cause["kind"] for cause in answer["differences"]["watchdog"]["causes"]] == ["deadlock"] * 2
    assert "Variant channels" in in_process("explain", folder).stdout
    assert "holds a comparison" in in_process("explain", folder, folder).stderr


def test_a_job_that_was_cut_short_is_continued_at_its_pace(run):
    ring = RING | {"iterations": 3, **UNCONTROLLED}
    whole, short = run(scenario(SLOW, ring)), run(scenario(SLOW, ring, stop="2500us"))
    answer = closlab.explain(short)
    assert not short.complete and "cut short" in answer["headline"]
    assert answer["time_us"] == pytest.approx(whole.completion_us, rel=0.05)
    assert answer["causes"][0]["share"] == pytest.approx(
        closlab.explain(whole)["causes"][0]["share"], rel=0.05
    )


def test_a_long_job_that_was_cut_short_is_not_played_to_its_end(run, monkeypatch):
    monkeypatch.setattr("closlab.results.explain.replay.MOST_PROJECTED", 1000)
    ring = RING | {"iterations": 10_000, **UNCONTROLLED}
    short = run(scenario(SLOW, ring, stop="2500us"))
    answer = closlab.explain(short)
    assert 2500 < answer["time_us"] < 500_000 and "its first" in answer["headline"]
    assert answer["causes"][0]["share"] == pytest.approx(3 / 4, abs=0.02)
    assert difference(answer, answer)["times_us"] == [None, None]


def test_flows_that_were_cut_short_or_have_a_duration_count_by_what_they_sent(run):
    for more in {"size": "1GB"}, {"duration": "300us"}:
        answer = closlab.explain(run(scenario(SLOW, flow("h3", "h0", **more), stop="400us")))
        assert answer["causes"][0]["share"] == pytest.approx(3 / 4, abs=0.02)


@pytest.mark.parametrize("workload", [RING, flow("h3", "h0", "4MB")], ids=["job", "flow"])
@pytest.mark.parametrize("more", [{}, {"stop": "1ms"}], ids=["given up", "still waiting"])
def test_a_failure_names_the_link_that_was_down(run, workload, more):
    result = run(scenario(star(4), workload, events=[{"at": "50us", "fail": ["h3", "leaf0"]}], **more))
    (cause,) = closlab.explain(result)["causes"]
    assert (cause["kind"], cause["share"], cause["nodes"]) == ("failure", 1, ["h3", "leaf0"])
    assert "was down from 50 us on" in cause["text"]


def test_results_of_the_first_release_are_explained_as_far_as_they_tell():
    assert closlab.explain(STORED, "fan-in")["causes"][0]["nodes"] == ["leaf0", "h0"]
    job = closlab.explain(STORED, "sums")
    assert job["causes"] == [] and "closlab run" in job["notes"][0]


def test_bad_input_gets_a_message(run, in_process, tmp_path):
    folder = run(scenario(SLOW, RING | {"size": "40KB"})).folder
    assert "has no summary.json" in in_process("explain", tmp_path / "nothing").stderr
    done = in_process("explain", folder, "--workload", "jbo")
    assert done.returncode == 2 and "no workload 'jbo'" in done.stderr
    for name in "tasks.zip", "paths.csv", "flows.csv", "fabric.json":
        copy = shutil.copytree(folder, tmp_path / name)
        (copy / name).write_bytes((folder / name).read_bytes()[:-30])
        with pytest.raises(InputError, match=name):
            closlab.explain(copy)


@pytest.mark.parametrize("member", ["0/tasks", "0/waits", "0/stretch_counts"])
def test_a_record_that_points_outside_its_arrays_is_refused(run, member):
    folder = run(scenario(SLOW, RING | {"size": "40KB"})).folder
    with zipfile.ZipFile(folder / "tasks.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = b"\xff" * len(members[member])
    with zipfile.ZipFile(folder / "tasks.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    with pytest.raises(InputError, match="damaged"):
        closlab.explain(folder)
