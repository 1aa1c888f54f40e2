"""A user's own workload function."""

import json
from pathlib import Path

import pytest

import closlab
from closlab.cli import run_command
from tests.scenarios import lone_flow_us, scenario, star


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Writes a function with this body, whose first line is line 2, and returns a scenario that uses it."""
    monkeypatch.chdir(tmp_path)

    def job(*lines, **keys):
        Path("job.py").write_text("\n    ".join(["def build(job, size_bytes='4KiB'):", *lines]))
        return scenario(star(4), {"kind": "graph", "function": "job.py:build", **keys})

    return job


def test_tasks_wait_for_their_start_and_for_each_other(job, run):
    keys = job(
        "first = job.send('h0', 'h1', size_bytes, start='10us')",
        "work = [job.compute('h1', '20us', after=first) for _ in range(2)]",
        "pauses = [job.delay('h1', '7us', after=work) for _ in range(2)]",
        "job.send('h1', 'h2', size_bytes, after=pauses)",
    )
    acknowledged_us = lone_flow_us(4096, 100, 2)
    arrived_us = 2 * (1 + (4096 + 98) * 8 / 100e3)
    # The two computations take turns on the GPU, and the two pauses pass side by side.
    assert run(keys).completion_us == pytest.approx(10 + arrived_us + 2 * 20 + 7 + acknowledged_us, abs=0.01)


@pytest.mark.parametrize("algorithm", ["ring", "in-network"])
def test_a_collective_takes_as_long_as_the_shipped_workload(job, run, algorithm):
    keys = job(
        "work = [job.compute(host, '30us') for host in job.hosts]",
        f"done = job.collective('all-reduce', job.hosts, size_bytes, algorithm={algorithm!r}, after=work)",
        "[job.compute(host, '5us', after=done[host]) for host in job.hosts]",
        size="64KB",
    )
    alone = run(scenario(star(4), {"kind": "collective", "algorithm": algorithm, "size": "64KB"}))
    assert run(keys).completion_us == pytest.approx(30 + alone.completion_us + 5, abs=0.01)


def test_an_exchange_sends_each_pair_its_size_after_the_launch(job, run):
    keys = job(
        "sizes = {'h0': {'h0': '1MB', 'h1': size_bytes, 'h2': 0}, 'h2': {'h3': 100}}",
        "done = job.exchange(sizes, after=job.compute('h0', '30us'), launch='10us')",
        "job.collective('broadcast', ['h0', 'h2'], size_bytes, after=done['h0'], launch='5us')",
    )
    result = run(keys)
    sent = {(row["src"], row["dst"]): row["delivered_bytes"] for row in result.flows}
    assert sent == {("h0", "h1"): 4096, ("h2", "h3"): 100, ("h0", "h2"): 4096}
    assert result.completion_us == pytest.approx(30 + 10 + 5 + 2 * lone_flow_us(4096, 100, 2), abs=0.01)


def test_independent_flows_have_slowdowns_and_follow_the_seed(job, run):
    keys = job(
        "for src in job.hosts[1:]:",
        "    job.flow(src, job.hosts[0], '400KB', start=job.random.uniform(0, 1e5))",
        hosts="h1-h3",
    )
    flows = run(keys).flows
    assert [(row["src"], row["dst"]) for row in flows] == [("h2", "h1"), ("h3", "h1")]
    assert [row["slowdown"] for row in flows] == pytest.approx([1.87, 1.87], abs=0.05)  # they share a link
    assert flows == run(keys).flows != run(keys, seed=2).flows


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("job.compute('h2', '1us', after=first)", "h2 can't know when <the message from h0 to h1> is over"),
        ("job.collective('broadcast', ['h2', 'h3'], 1, after=first)", "none of the collective's hosts"),
        ("job.send('h0', 'h9', 1)", "'h9' is not one of the workload's hosts"),
        ("job.send('h0', 'h0', 1)", "can't send to itself"),
        ("job.send('h0', 'h1', 0)", "`size` must be from 1"),
        ("job.delay('h0', after=1)", "`after` takes what"),
        ("job.compute('h0', 10)", "a number counts picoseconds"),
        ("job.flow('h0', 'h1', 1)", "either independent flows or tasks"),
        ("job.collective('allreduce', job.hosts, 1)", "did you mean 'all-reduce'"),
        ("job.collective('all-reduce', ['h0', 'h0'], 1)", "two or more different hosts"),
        ("job.collective('all-gather', job.hosts[:3], 9, algorithm='halving-doubling')", "power of two"),
        ("job.exchange([[0, 1], [1, 0]])", "`sizes` needs a form like"),
        ("job.exchange({'h0': {'h9': 1}})", "'h9' is not one of the workload's hosts"),
        ("job.exchange({'h0': {'h1': -1}})", "`size` must be from 1"),
    ],
)
def test_wrong_use_is_an_error_at_its_line(job, run, line, message):
    with pytest.raises(closlab.InputError, match=rf"job\.py:3: .*{message}"):
        run(job("first = job.send('h0', 'h1', 1)", line, "pass"))


def test_a_function_that_adds_nothing_is_refused_only_when_it_may_run(job, capsys):
    Path("s.yaml").write_text(json.dumps(job("pass")))
    assert run_command(["check", "s.yaml"]) == 0
    assert "job.py:build" in capsys.readouterr().out.partition("unchecked")[2]
    assert run_command(["check", "s.yaml", "--run-python"]) == 2
    assert "job.py:1: it left nothing to do" in capsys.readouterr().err


def test_its_modules_are_blamed_and_stored_and_other_files_are_not(job, run):
    keys = job("from helpers.sizes import double", "job.send('h0', 'h1', double(size_bytes))")
    Path("unrelated.py").touch()
    Path("helpers").mkdir()
    Path("helpers/__init__.py").write_text("FACTOR = 2")
    Path("helpers/sizes.py").write_text("from . import FACTOR\ndouble = lambda size: size / 0")
    with pytest.raises(closlab.InputError, match=r"sizes\.py:2: ZeroDivisionError"):
        run(keys)
    Path("helpers/sizes.py").write_text("from . import FACTOR\ndouble = lambda size: size * FACTOR")
    stored = run(keys, overrides={"workload.graph.size": "1KB"}).folder
    assert {path.name for path in stored.glob("inputs/**/*.py")} == {"job.py", "__init__.py", "sizes.py"}
    Path("helpers/__init__.py").write_text("FACTOR = 3")
    assert run(stored, overrides={"switch.program": "auto"}, out="again").flows[0]["delivered_bytes"] == 2000
