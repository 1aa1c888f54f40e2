"""What all the tests share: a way to run scenarios, and the rules for skipping."""

import gc
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import hypothesis
import pytest

import closlab
from closlab.cli import run_command
from closlab.errors import InputError
from closlab.support.real_tools import real_tool

WARNINGS = "-Wall -Wextra -Werror"

pytest.register_assert_rewrite("tests.scapy_cases")

# Shrinking a failed example runs hundreds of fabrics, and the seeded example is small enough already.
hypothesis.settings.register_profile("quick", phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate])
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    os.environ.setdefault("CLOSLAB_CACHE", str(config.rootpath / ".pytest_cache" / "closlab"))
    os.environ.pop("CLOSLAB_TARGET", None)
    # All the C that the tests build, generated or not, must be free of warnings.
    if WARNINGS not in (flags := os.environ.get("CLOSLAB_CFLAGS", "")):
        os.environ["CLOSLAB_CFLAGS"] = f"{WARNINGS} {flags}".strip()
    gc.set_threshold(50_000)  # at the default, collecting garbage takes a tenth of the time
    # A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The imported modules and the tests last until the end, so the garbage collector can pass over them."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("bmv2"):
        for tool in ("p4c-bm2-ss", "simple_switch_grpc"):
            if not real_tool(tool):
                pytest.skip(f"{tool} is not on PATH")
    if item.get_closest_marker("mininet"):
        from closlab.targets.mininet.requirements import sandbox_command

        try:
            sandbox_command(iperf3=True)
        except InputError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(params=["virtual", pytest.param("mininet", marks=pytest.mark.mininet)])
def target(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    """`closlab.run`, in virtual time unless told otherwise, into the test's own folder, with no report."""

    def run(scenario, target="virtual", overrides=None, **options):
        options = {"out": tmp_path / "results", "report": False, **options}
        return closlab.run(scenario, target, overrides, **options)

    return run


@pytest.fixture
def no_stored_files(monkeypatch):
    """Results get their scenario.yaml but no copies in inputs/, which are slow to write and delete.

    It is for modules that make many runs and repeat none from its folder.
    """
    monkeypatch.setattr("closlab.results.inputs.shutil", SimpleNamespace(copyfile=lambda *paths: None))


@pytest.fixture
def compare(tmp_path):
    """`closlab.compare`, with the same defaults as `run`."""

    def compare(scenario, target="virtual", overrides=None, **options):
        return closlab.compare(scenario, target, overrides, **{"out": tmp_path, "report": False, **options})

    return compare


@pytest.fixture
def in_process(tmp_path, monkeypatch, capfd):
    """Like `command`, but without the half second that a new Python process takes to start."""
    monkeypatch.chdir(tmp_path)

    def in_process(*arguments):
        capfd.readouterr()
        status = run_command([*map(str, arguments)])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return in_process


@pytest.fixture
def command(tmp_path):
    """Runs the `closlab` command in the test's folder, as a process of its own."""

    def command(*arguments, **options):
        line = [sys.executable, "-m", "closlab", *map(str, arguments)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=240, **options)

    return command
