"""Reads a run's or a comparison's folder."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from closlab.errors import InputError
from closlab.results.summary import FORMAT
from closlab.results.tables import Row, read_table


class StoredRun(dict[str, Any]):
    """A run's summary, by key or by attribute (`run.completion_us`), and its tables as lists of rows."""

    def __init__(self, folder: str | os.PathLike[str], summary: Mapping[str, Any] | None = None) -> None:
        """`summary` takes the place of the folder's summary.json."""
        self.folder = Path(folder)
        path = self.folder / "summary.json"
        summary = read_json(path) if summary is None else summary
        if not isinstance(summary, dict) or summary.get("format") != FORMAT:
            raise InputError(f"{path}: this closlab reads summaries of format {FORMAT}")
        super().__init__(summary)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    @property
    def summary(self) -> dict[str, Any]:
        return dict(self)

    @cached_property
    def flows(self) -> list[Row]:
        return read_table(self.folder / "flows.csv")

    @cached_property
    def ports(self) -> list[Row]:
        return read_table(self.folder / "ports.csv")

    @cached_property
    def queues(self) -> list[Row]:
        return read_table(self.folder / "queues.csv")

    @cached_property
    def samples(self) -> list[Row]:
        return read_table(self.folder / "samples.csv")

    @cached_property
    def events(self) -> list[Row]:
        return read_table(self.folder / "events.csv")

    @cached_property
    def traces(self) -> list[Row]:
        """The rows of traces.csv, which a run has only if it traced a flow."""
        path = self.folder / "traces.csv"
        return read_table(path) if path.exists() else []

    def port(self, node: str, peer: str) -> Row:
        """The row of ports.csv for a node's link to a peer."""
        for row in self.ports:
            if (row["node"], row["peer"]) == (node, peer):
                return row
        raise KeyError(f"{node} has no link to {peer}")


def read_json(path: Path) -> Any:
    """Reads one of a run's or a comparison's JSON files, and names the file in any error."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None


def write_json(path: Path, value: object) -> None:
    """Writes a JSON file through a temporary one, so that it appears whole or not at all."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    partial.replace(path)
