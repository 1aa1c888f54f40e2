"""The order of a stage's passes: it warms up with forward ones, then alternates, and ends with backward ones.

That is the 1F1B schedule. With several chunks of layers on a stage it is the interleaved one (Narayanan et al., arXiv
2104.04473), in which as many micro-batches as there are stages pass one chunk before they go on to the next.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from closlab.workloads.training.layout import Layout


class Pass(NamedTuple):
    backward: bool
    batch: int
    chunk: int  # among the stage's own


def warm_up(layout: Layout, stage: int) -> int:
    """By how many passes a stage's forward ones lead its backward ones."""
    stages, chunks = layout.pipeline, layout.settings.interleave
    later = stages - 1 - stage
    return min(later if chunks == 1 else 2 * later + (chunks - 1) * stages, layout.micro_batches * chunks - 1)


def passes(layout: Layout, stage: int) -> Iterator[Pass]:
    """A stage's passes in one step, in their order."""
    stages, chunks, lead = layout.pipeline, layout.settings.interleave, warm_up(layout, stage)
    count = layout.micro_batches * chunks
    for turn in range(count + lead):
        for backward, number in (False, turn), (True, turn - lead):
            if 0 <= number < count:
                rounds, place = divmod(number, stages)
                group, chunk = divmod(rounds, chunks)
                yield Pass(backward, group * stages + place, chunks - 1 - chunk if backward else chunk)


def ideal_step_ps(passes_ps: Sequence[Mapping[Pass, float]]) -> float:
    """The time of a step if messages took none, from the times of each stage's passes in their order."""
    stages = len(passes_ps)
    last_chunk = stages * (1 + max(each.chunk for each in passes_ps[0])) - 1  # of the whole model
    queues = [deque(stage.items()) for stage in passes_ps]
    ends_ps: dict[tuple[bool, int, int], float] = {}
    free_ps = [0.0] * stages
    awake = list(range(stages))
    while awake:
        stage = awake.pop()
        while queues[stage]:
            (backward, batch, chunk), time_ps = queues[stage][0]
            chunk, onward = chunk * stages + stage, -1 if backward else 1
            source = backward, batch, chunk - onward
            if 0 <= chunk - onward <= last_chunk and source not in ends_ps:
                break
            free_ps[stage] = max(free_ps[stage], ends_ps.pop(source, 0)) + time_ps
            ends_ps[backward, batch, chunk] = free_ps[stage]
            queues[stage].popleft()
            awake.append((stage + onward) % stages)
    assert not any(queues), "the stages wait for each other"
    return max(free_ps)
