"""The process that runs one grader on one folder: `python -m closlab.lab.grader_process LAB FOLDER SEED PROGRESS`.

It writes JSON lines to the descriptor PROGRESS: the checks' titles, and then each outcome as it is known, so a hang or
a crash keeps the outcomes before it.
"""

import inspect
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from closlab.errors import CloslabError, InputError
from closlab.lab.course import GRADER, Lab, find_lab
from closlab.lab.work import Work
from closlab.settings.files import PythonName, blaming
from closlab.support.memory import naming_exhausted_memory

LONGEST_COMPLAINT = 5000  # characters

Check = Callable[[Work], None]


def load_checks(lab: Lab) -> list[Check]:
    """Loads the list `CHECKS` from a lab's grader."""
    checks = PythonName(lab.folder / GRADER, "CHECKS").load()
    if not isinstance(checks, list | tuple) or not checks or not all(map(inspect.isfunction, checks)):
        raise InputError(f"{lab.folder / GRADER}: CHECKS must be a list of one or more functions")
    return list(checks)


def complaint(check: Check, lab: Lab, work: Work) -> str | None:
    """Runs a check, and returns why it failed or None.

    Any exception fails it, since a grader can't foresee every fault.
    """
    try:
        with naming_exhausted_memory():
            check(work)
    except CloslabError as error:
        return str(error).replace(f"{work.folder}{os.sep}", "")
    except Exception:
        try:
            with blaming(lab.folder / GRADER, CloslabError):
                raise
        except CloslabError as error:
            return f"The grader could not go on: {error}"
    return None


def build_quickly() -> None:
    """Builds the engine as usual, then turns C optimisation off: a student's program runs too briefly to repay it."""
    from closlab.engine.binding import core
    from closlab.switch.runtime import library

    core()
    library("tables")
    os.environ["CLOSLAB_CFLAGS"] = f"{os.environ.get('CLOSLAB_CFLAGS', '')} -O0"


def open_progress(descriptor: str) -> TextIO:
    os.set_inheritable(int(descriptor), False)
    return open(int(descriptor), "w", encoding="utf-8", buffering=1)


def run_checks(
    reference: str,
    folder: Path,
    seed: int,
    progress: TextIO,
    new_work: Callable[[Lab, Path, int, Path], Work] = Work,
) -> None:
    results = Path.cwd() / "results"
    try:
        lab = find_lab(reference)
        checks = load_checks(lab)
        build_quickly()
    except CloslabError as error:
        print(json.dumps({"lab_fault": str(error)}), file=progress)
        return
    titles = [(check.__name__, (inspect.getdoc(check) or check.__name__).split("\n")[0]) for check in checks]
    print(json.dumps({"titles": titles}), file=progress)
    for check in checks:
        said = complaint(check, lab, new_work(lab, folder, seed, results))
        print(json.dumps({"complaint": said and said[:LONGEST_COMPLAINT]}), file=progress)


if __name__ == "__main__":
    run_checks(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), open_progress(sys.argv[4]))
