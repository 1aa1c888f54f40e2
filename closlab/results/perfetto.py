"""timeline.json: what each rank did and when, in the Trace Event format that Perfetto opens.

A rank is a process there. Its GPU is one thread, and each kind of message that it sends is another.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import pairwise
from pathlib import Path

from closlab.results.task_record import COMPUTE, STRETCH_WORDS, JobRecord

MOST_SLICES = 200_000  # about 20 MB, unless there are so many tracks that each gets the fewest
FEWEST_SLICES = 2  # of a track
GPU_PREFERENCE = 4  # a GPU's track gets so many times the slices of another
MOST_NAMES = 3  # in the title of a slice
GPU = "GPU"

Piece = tuple[int, int, int, int, str]  # a task's stretch: its beginning, end, busy time, runs and name
Tracks = dict[str, dict[str, list[Piece]]]  # by host and track


@dataclass
class _Slice:
    began_ps: int
    ended_ps: int
    busy_ps: int
    runs: int
    names: dict[str, None]

    def take(self, later: "_Slice") -> None:
        self.ended_ps = max(self.ended_ps, later.ended_ps)
        self.busy_ps += later.busy_ps
        self.runs += later.runs
        self.names |= later.names


def write_timeline(
    folder: Path, jobs: Sequence[JobRecord], senders: Sequence[Sequence[str]], hosts: Sequence[str]
) -> None:
    """Writes timeline.json. `senders` has the host that each connection of each job leaves."""
    tracks = _tracks(jobs, senders)
    weights = sum(GPU_PREFERENCE if name == GPU else 1 for own in tracks.values() for name in own)
    share = max(MOST_SLICES // max(weights, 1), FEWEST_SLICES)
    with (folder / "timeline.json").open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit":"ns","traceEvents":[')
        separator = "\n"
        for number, host in enumerate(hosts, 1):
            if host in tracks:
                file.write(separator + ",\n".join(_rank_events(number, host, tracks[host], share)))
                separator = ",\n"
        file.write("\n]}\n")


def _tracks(jobs: Sequence[JobRecord], senders: Sequence[Sequence[str]]) -> Tracks:
    """Sorts the stretches into tracks. A rank that has not run anything yet has an empty one."""
    tracks: Tracks = {}
    for job, sources in zip(jobs, senders, strict=True):
        prefix = f"{job.name}: " if len(jobs) > 1 else ""
        for host in (*job.gpus, *sources):
            tracks.setdefault(host, {})
        for kind, subject, name, words in job.measured():
            title = prefix + (name or ("computing" if kind == COMPUTE else "sending"))
            host, track = (job.gpus[subject], GPU) if kind == COMPUTE else (sources[subject], title)
            columns = (words[place::STRETCH_WORDS] for place in range(STRETCH_WORDS))
            titles = [title] * (len(words) // STRETCH_WORDS)
            tracks[host].setdefault(track, []).extend(zip(*columns, titles, strict=True))
    return {host: own or {GPU: []} for host, own in tracks.items()}


def _rank_events(process: int, host: str, tracks: dict[str, list[Piece]], share: int) -> Iterator[str]:
    def metadata(kind: str, thread: int, **values: object) -> str:
        event = {"ph": "M", "pid": process, "tid": thread, "name": kind, "args": values}
        return json.dumps(event, separators=(",", ":"))

    yield metadata("process_name", 0, name=host)
    yield metadata("process_sort_index", 0, sort_index=process)
    titles: dict[tuple[str, ...], str] = {}
    for thread, track in enumerate(sorted(tracks, key=lambda name: name != GPU), 1):
        yield metadata("thread_name", thread, name=track)
        for each in _slices(tracks[track], share * (GPU_PREFERENCE if track == GPU else 1)):
            if (names := tuple(each.names)) not in titles:
                titles[names] = json.dumps(
                    ", ".join(names[:MOST_NAMES]) + ", ..." * (len(names) > MOST_NAMES)
                )
            # Perfetto counts nanoseconds. Whole ones keep a slice from ending after the next has begun.
            began_ns, ended_ns = each.began_ps // 1000, each.ended_ps // 1000
            busy = f',"busy_us":{each.busy_ps // 1000 / 1000}' if track == GPU else ""
            yield (
                f'{{"ph":"X","pid":{process},"tid":{thread},"ts":{began_ns / 1000},'
                f'"dur":{(ended_ns - began_ns) / 1000},"name":{titles[names]},"args":{{"runs":{each.runs}{busy}}}}}'
            )


def _slices(pieces: list[Piece], most: int) -> list[_Slice]:
    """Joins the pieces that overlap, and then those with the shortest gaps, until there are at most so many."""
    apart: list[_Slice] = []
    for began_ps, ended_ps, busy_ps, runs, name in sorted(pieces):
        piece = _Slice(began_ps, ended_ps, busy_ps, runs, {name: None})
        if apart and began_ps < apart[-1].ended_ps:
            apart[-1].take(piece)
        else:
            apart.append(piece)
    if len(apart) <= most:
        return apart
    gaps = [
        (before.names != after.names, after.began_ps - before.ended_ps) for before, after in pairwise(apart)
    ]
    kept = set(nlargest(most - 1, range(len(gaps)), key=gaps.__getitem__))
    joined = apart[:1]
    for place, piece in enumerate(apart[1:]):
        if place in kept:
            joined.append(piece)
        else:
            joined[-1].take(piece)
    return joined
