"""Grades a class of distinct submissions with the sandbox and without it, and compares the processor time.

Each submission is a lab's solution with a harmless test of its own in the P4, so each needs its own build.
"""

import argparse
import json
import os
import re
import resource
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import CLOSLAB

from closlab.lab.course import Lab, find_lab
from closlab.lab.start import start

FIRST_APPLY = re.compile(r"\bcontrol \w+\([^)]*standard_metadata_t std\).*?\bapply \{", re.DOTALL)


def write_class(lab: Lab, folder: Path, students: int) -> None:
    for number in range(students):
        start(lab, work := folder / f"{number:04}", solution=True)
        program = work / ("router.p4" if lab.name == "forwarding" else "p4/fabric.p4")
        own = f" if (std.packet_length == {2**20 + secrets.randbelow(2**30)}) {{ mark_to_drop(std); exit; }}"
        text, edits = FIRST_APPLY.subn(rf"\g<0>{own}", program.read_text(), count=1)
        assert edits == 1
        program.write_text(text)


def cost_s(lab: Lab, students: int, flags: list[str], checkout: Path | None) -> float:
    """Returns the processor time for each submission of a new class. Exits unless all get full marks."""
    with tempfile.TemporaryDirectory() as scratch:
        write_class(lab, Path(scratch, "class"), students)
        environment = {**os.environ, **({"PYTHONPATH": str(checkout.resolve())} if checkout else {})}
        command = [*CLOSLAB, "lab", "grade", lab.name, "class", "--json", *flags]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = subprocess.check_output(command, cwd=scratch, env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if failed := [row for row in json.loads(printed)["submissions"] if not row["passed"]]:
        sys.exit(f"{len(failed)} of {students} failed: {failed[0]}")
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / students


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labs", nargs="*", default=["forwarding", "ecmp", "glb"])
    parser.add_argument("--students", type=int, default=8)
    parser.add_argument(
        "--against", type=Path, help="an earlier checkout to compare with, in place of --no-sandbox"
    )
    options = parser.parse_args()
    ways = [([] if options.against else ["--no-sandbox"], options.against), ([], None)]
    for lab in map(find_lab, options.labs):
        for way in ways:
            cost_s(lab, 1, *way)  # builds what is built only once
        without_s, with_s = (cost_s(lab, options.students, *way) for way in ways)
        print(
            f"{lab.name:<12}{without_s:5.2f} s without, {with_s:5.2f} s with: {with_s / without_s:.2f} times"
        )


if __name__ == "__main__":
    main()
