"""A finished comparison, as users get it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from closlab.results import frames
from closlab.results.notebook import InlineReport
from closlab.results.result import Result
from closlab.results.stored import compared_runs, read_comparison
from closlab.results.summary import FORMAT

if TYPE_CHECKING:
    from pandas import DataFrame


class Comparison:
    """The results of a comparison: a `Result` for each run, in the order of the variants and then of the seeds.

    An incomplete run has None for the times and rates that would flatter it. `Result(run.folder)` has them.
    If the comparison was interrupted, `runs` has only those that had ended, and `interrupted` those cut short.
    """

    def __init__(
        self, folder: str | os.PathLike[str], summary: Mapping[str, Any] | None = None, resumed: int = 0
    ) -> None:
        """`summary` takes the place of the folder's compare.json."""
        self.folder = Path(folder).expanduser()
        summary = read_comparison(self.folder) if summary is None else summary
        self.runs = [Result(*run) for run in compared_runs(self.folder, summary["runs"])]
        self.interrupted = [
            Result(self.folder / Path(run["folder"]).name, run) for run in summary.get("interrupted", ())
        ]
        self.missing: int = summary.get("missing", 0)  # how many runs had not ended when it was interrupted
        self.resumed = resumed  # how many of the runs an earlier, interrupted attempt had finished

    @property
    def summary(self) -> dict[str, Any]:
        summary = {"format": FORMAT, "runs": [run.summary for run in self.runs]}
        if self.missing:
            summary |= {
                "complete": False,
                "missing": self.missing,
                "interrupted": [run.summary for run in self.interrupted],
            }
        return summary

    def variant(self, name: str) -> list[Result]:
        """Returns a variant's runs, one for each seed."""
        return [run for run in self.runs if run["variant"] == name]

    def dataframe(self, table: str = "runs") -> "DataFrame":
        """Returns compare.csv as a pandas DataFrame, or one of the runs' tables with their `variant` and `seed`."""
        return frames.of_comparison(self.runs, table)

    def show(self, *sections: str) -> InlineReport:
        """Returns the report, or the named sections of it, for a notebook to display."""
        return InlineReport(self.folder, sections)

    def _repr_html_(self) -> str | None:
        return self.show()._repr_html_() if self.runs else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and (self.folder, self.summary) == (other.folder, other.summary)

    def __repr__(self) -> str:
        return f"Comparison({str(self.folder)!r})"
