"""The marks as a CSV file for a course system."""

import csv
from collections.abc import Sequence
from pathlib import Path

from closlab.lab.grading import Verdict
from closlab.results.tables import cell


def write_marks(path: Path, verdicts: Sequence[Verdict]) -> None:
    """Writes a row for each submission. Text is quoted and numbers are not, so a name such as 007 is still text."""
    checks = max(([check.name for check in verdict.checks] for verdict in verdicts), key=len)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["name", "score", "out_of", "passed", *checks, "first_failure"])
        for verdict in verdicts:
            marks = [int(check.passed) for check in verdict.checks]
            marks += [0] * (len(checks) - len(marks))  # its time ran out before the checks were listed
            row = [verdict.name, verdict.score, len(checks), verdict.passed, *marks, verdict.first_failure]
            writer.writerow(map(cell, row))
