"""A finished run, as users get it."""

from typing import TYPE_CHECKING

from closlab.results import frames
from closlab.results.notebook import InlineReport
from closlab.results.stored import StoredRun

if TYPE_CHECKING:
    from pandas import DataFrame


class Result(StoredRun):
    """The summary, by key or by attribute (`result.completion_us`), and the tables as lists of rows."""

    def dataframe(self, table: str = "flows") -> "DataFrame":
        """Returns one of the run's CSV files, or its `groups`, as a pandas DataFrame."""
        return frames.of_run(self, table)

    def show(self, *sections: str) -> InlineReport:
        """Returns the report, or the named sections of it, for a notebook to display."""
        return InlineReport(self.folder, sections)

    def _repr_html_(self) -> str | None:
        """A run that failed to start, or whose folder has gone, is displayed as its summary."""
        return self.show()._repr_html_() if (self.folder / "fabric.json").is_file() else None
