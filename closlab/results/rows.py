"""Summaries as the rows of a table, with nothing in them that depends on where or when a run was done."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from closlab.results.outcomes import Summary
from closlab.results.tables import Row


def comparison_table(runs: Sequence[Summary]) -> tuple[list[str], Iterable[Row]]:
    """Returns compare.csv's columns and rows: the variant, its keys, the seed, the run's figures and each group's."""
    keys = dict.fromkeys(key for run in runs for key in run["varied"] if key != "seed")
    figures = dict.fromkeys(column for run in runs for column in _figures(run))
    rows = ({"variant": run["variant"], **run["varied"], **_figures(run)} for run in runs)
    return ["variant", *keys, *figures], rows


def flattened(figures: Mapping[str, Any], prefix: str = "") -> Row:
    """Returns nested figures by their dotted names, such as `fct_us.p99`."""
    row: Row = {}
    for name, value in figures.items():
        row |= flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return row


def _figures(run: Summary) -> Row:
    row: Row = {key: run[key] for key in ("seed", "complete", "completion_us")}
    return {**row, **run["totals"], **flattened(run["groups"])}
