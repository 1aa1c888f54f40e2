"""Reads which flows each port has sampled (engine/core/link/sampling.c), for paths.csv."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from closlab.execution.assembly import Assembly
from closlab.results.columns import PATHS
from closlab.results.tables import cell, open_table


def write_paths(folder: Path, assembly: Assembly) -> None:
    """Writes paths.csv, port by port."""
    with open_table(folder / "paths.csv", list(PATHS)) as table:
        for (node, number), index in assembly.ports.items():
            name = cell(node)
            table.writerows((flow, name, number, frames) for flow, frames in _sampled(assembly, index))


def _sampled(assembly: Assembly, port: int) -> Iterator[tuple[int, int]]:
    """Yields each flow that the port has sampled, and the frames of all its queue pairs."""
    engine, flows = assembly.engine, assembly.setup.flows
    count = engine.ffi.new("uint32_t *")
    places = engine.lib.port_samples(engine.handle, port, count)
    if count[0]:
        words = engine.ffi.unpack(engine.ffi.cast("uint32_t *", places), 2 * count[0])
        frames: Counter[int] = Counter()
        for queue_pair, sampled in zip(words[::2], words[1::2], strict=True):
            if sampled and queue_pair < flows.queue_pairs:
                frames[flows.place_of(queue_pair)] += sampled
        yield from sorted(frames.items())
