"""The `chakra` workload, and how its files are found."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ValidationInfo

from closlab.scenario.workloads.collective import Algorithm
from closlab.scenario.workloads.plain import Hosts
from closlab.scenario.workloads.training import GpuJob
from closlab.settings.base import Auto, Word
from closlab.settings.files import File, Typed

_NAME = re.compile(r"(.*)\.(\d{1,9})\.et(?:\.gz)?", re.ASCII | re.IGNORECASE)


def _traces_in(folder: Path) -> dict[str, list[tuple[int, Path]]]:
    """A folder's traces by their prefixes, each as its files with their ranks.

    The hidden files that an archive made on macOS adds are left out.
    """
    traces: dict[str, list[tuple[int, Path]]] = {}
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return {}
    for name in names:
        if (match := _NAME.fullmatch(name)) and not name.startswith("._") and (folder / name).is_file():
            traces.setdefault(match[1], []).append((int(match[2]), folder / name))
    return traces


def rank_files(path: Path) -> list[Path]:
    """The files of the trace that a prefix, a file or a folder names, by rank. Empty if there is no trace."""
    match = _NAME.fullmatch(path.name) if os.path.isfile(path) else None
    found = _traces_in(path.parent).get(match[1] if match else path.name)
    if not found:
        traces = _traces_in(path)
        if len(traces) > 1:
            raise ValueError(f"{path} holds several traces: name one, such as {path / min(traces)}")
        found = next(iter(traces.values()), [])
    for place, (rank, file) in enumerate(found := sorted(found)):
        if rank != place:
            fault = f"two files for rank {rank}" if rank < place else f"no file for rank {place}"
            raise ValueError(f"the trace of {file} has {fault}")
    return [file for _, file in found]


def _first_file(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, str | Path) or not str(given).strip() or "\0" in str(given):
        return given
    folders = [Path()] * isinstance(given, Typed | Path) + [Path((info.context or {}).get("folder", "."))]
    text = os.path.expanduser(str(given).strip())
    tried = [
        Path(os.path.abspath(folder / name)) for folder in folders for name in (text, text.replace("\\", "/"))
    ]
    if files := next(filter(None, map(rank_files, tried)), None):
        return files[0]
    raise ValueError(f"no trace at {tried[0]}: expected files named like PREFIX.0.et, or PREFIX.0.et.gz")


class Chakra(GpuJob):
    kind: Literal["chakra"] = "chakra"
    path: Annotated[
        File, BeforeValidator(_first_file)
    ]  # the PREFIX of PREFIX.RANK.et, one such file, or their folder
    hosts: Auto[Hosts] = None  # one for each rank, in order; the first ones
    algorithm: Word[Algorithm] = "ring"  # a collective that it doesn't suit takes its own default

    def data_files(self) -> list[Path]:
        """The trace's files, in the order of their ranks."""
        return rank_files(self.path)

    def host_count(self) -> int | None:
        return super().host_count() or len(self.data_files())
