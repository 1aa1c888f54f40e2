"""A private lab that is quick to grade."""

import json
import os
import tempfile
from functools import cache
from pathlib import Path

import pytest

from closlab.cli import run_command
from closlab.confine import view
from closlab.confine.bubblewrap import Limits, NoSandboxError, try_out

GRADER = '''
import runpy
from closlab.lab import expect

def present(work):
    """The file is there."""
    expect((work.folder / "double.py").is_file(), "double.py is missing.")

def doubles(work):
    """It doubles."""
    got = runpy.run_path(str(work.folder / "double.py"))["double"](work.seed)
    expect(got == 2 * work.seed, f"double({work.seed}) gave {got}.")

CHECKS = [present, doubles]
'''


@cache
def lack_of_a_sandbox():
    try:
        with tempfile.TemporaryFile() as errors:
            try_out(view.mounts(), Limits(2**30), errors)
    except NoSandboxError as error:
        return str(error)
    return None


@pytest.fixture
def sandbox():
    if why := lack_of_a_sandbox():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files, given by name, into a folder below the test's own, which becomes the current one."""
    monkeypatch.chdir(tmp_path)

    def write_files(folder, files):
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)

    return write_files


@pytest.fixture
def lab(write, capfd):
    """Runs `closlab lab` in the test's folder, where `private` is a lab. Returns the status and both outputs."""
    write(
        "private",
        {
            "lab.yaml": "title: Doubling\nyours: {double.py: double.py}\nblanks: {body: return 0}\n",
            "double.py": "def double(n):\n    return 2 * n  # <lab body/>\n",
            "README.md": "Double it.\n",
            "grader.py": GRADER,
        },
    )
    return lambda *arguments: (run_command(["lab", *arguments]), *capfd.readouterr())


@pytest.fixture
def grade(lab, sandbox):
    """Grades the folder `class`. Returns the message of each submission's checks, which is empty for a pass."""

    def grade_class(*flags):
        status, out, error = lab("grade", "private", "class", "--json", "-j1", *flags)
        assert status == 0, error
        return {
            row["name"]: [each["message"] for each in row["checks"]] for row in json.loads(out)["submissions"]
        }

    return grade_class
