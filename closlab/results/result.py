"""A finished run, as users get it."""

from closlab.results.stored import StoredRun


class Result(StoredRun):
    """The summary, by key or by attribute (`result.completion_us`), and the tables as lists of rows."""
