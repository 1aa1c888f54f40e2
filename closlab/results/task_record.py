"""tasks.zip: each job's task graph, and what its tasks' runs took.

`jobs.json` lists the jobs. Each job's arrays are the members `NUMBER/NAME`, in little-endian binary.
"""

import json
import zipfile
import zlib
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from closlab.errors import InputError

RECORD = "tasks.zip"
FORMAT = 1

SEND, COMPUTE = 0, 1  # the kinds of task that have stretches, as in the engine's jobs/api.h
TASK_WORDS, WAIT_WORDS, STRETCH_WORDS = 5, 6, 4

_LISTED = ("name", "start_ps", "gpus", "names")
_ARRAYS = {
    "tasks": "Q",
    "waits": "Q",
    "tables": "I",
    "task_names": "I",
    "latencies_ps": "Q",
    "stretch_counts": "I",
    "stretches": "q",
}


@dataclass(frozen=True)
class JobRecord:
    """One job. Its arrays are laid out as in the engine's jobs/api.h, and its connections are its rows of flows.csv."""

    name: str
    start_ps: int
    gpus: list[str]  # by the `subject` of a computation
    names: list[str]
    tasks: "array[int]"
    waits: "array[int]"
    tables: "array[int]"
    task_names: "array[int]"  # by task: a place in `names`
    latencies_ps: "array[int]"  # by connection: there and back, without the sending
    stretch_counts: "array[int]"  # by task
    stretches: "array[int]"  # task by task, on the clock of the other files

    def measured(self) -> Iterator[tuple[int, int, str, "array[int]"]]:
        """Yields each task that has run: its kind, its GPU or connection, its name and its stretches."""
        first = 0
        for kind, subject, name, count in zip(
            self.tasks[::TASK_WORDS],
            self.tasks[1::TASK_WORDS],
            self.task_names,
            self.stretch_counts,
            strict=True,
        ):
            if count:
                yield kind, subject, self.names[name], self.stretches[first : first + count * STRETCH_WORDS]
                first += count * STRETCH_WORDS


def write_record(folder: Path, jobs: Sequence[JobRecord]) -> None:
    """Writes tasks.zip. Its members have a fixed date, so that a run repeats to the byte."""
    listed = {"format": FORMAT, "jobs": [{key: getattr(job, key) for key in _LISTED} for job in jobs]}
    with zipfile.ZipFile(folder / RECORD, "w") as archive:

        def add(name: str, data: Any) -> None:
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)

        add("jobs.json", json.dumps(listed))
        for number, job in enumerate(jobs):
            for name in _ARRAYS:
                add(f"{number}/{name}", getattr(job, name).tobytes())


def read_record(folder: Path) -> list[JobRecord]:
    """Reads tasks.zip. A run without jobs has none, and neither has one of release 0.1."""
    path = folder / RECORD
    if not path.exists():
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            listed = json.loads(archive.read("jobs.json"))
            if listed["format"] != FORMAT:
                raise InputError(f"{path}: this closlab reads records of format {FORMAT}")
            return [_read_job(archive, number, job) for number, job in enumerate(listed["jobs"])]
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: it is damaged ({error})") from None


def _read_job(archive: zipfile.ZipFile, number: int, listed: dict[str, Any]) -> JobRecord:
    fields = {key: listed[key] for key in _LISTED}
    fields |= {name: array(code, archive.read(f"{number}/{name}")) for name, code in _ARRAYS.items()}
    return JobRecord(**fields)
