"""timeline.json: what each rank did and when, in the Trace Event format that Perfetto opens.

A rank's GPU is one thread there, and each kind of message that it sends is another. All are in one process, because
Perfetto keeps threads in their order, but sorts processes by how much they hold.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import nlargest
from itertools import pairwise
from pathlib import Path

from closlab.results.task_record import COMPUTE, STRETCH_WORDS, JobRecord

MOST_SLICES = 200_000  # about 20 MB, unless there are so many tracks that each gets the fewest
FEWEST_SLICES = 2  # of a track
GPU_PREFERENCE = 4  # a GPU's track gets so many times the slices of another
MOST_NAMES = 3  # in the title of a slice
GPU = "GPU"
PROCESS = 1

Track = list[tuple[str, Sequence[int]]]  # the name and the stretches of each of its tasks
Tracks = dict[str, dict[str, Track]]  # by host and name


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
    ordered = [
        (host, track)
        for host in hosts
        for track in sorted(tracks.get(host, ()), key=lambda name: name != GPU)
    ]
    with (folder / "timeline.json").open("w", encoding="utf-8") as file:
        file.write('{"displayTimeUnit":"ns","traceEvents":[\n' + _naming("process", PROCESS, "ranks"))
        for thread, (host, track) in enumerate(ordered, PROCESS + 1):
            slices = _slices(tracks[host][track], share * (GPU_PREFERENCE if track == GPU else 1))
            events = (_naming("thread", thread, f"{host} {track}"), *_events(thread, slices, track == GPU))
            file.write("".join(f",\n{event}" for event in events))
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
            tracks[host].setdefault(track, []).append((title, words))
    return {host: own or {GPU: []} for host, own in tracks.items()}


def _naming(what: str, thread: int, name: str) -> str:
    event = {"ph": "M", "pid": PROCESS, "tid": thread, "name": f"{what}_name", "args": {"name": name}}
    return json.dumps(event, separators=(",", ":"))


@lru_cache
def _title(names: tuple[str, ...]) -> str:
    return json.dumps(" + ".join(names[:MOST_NAMES]) + " + ..." * (len(names) > MOST_NAMES))


def _events(thread: int, slices: list[_Slice], is_gpu: bool) -> Iterator[str]:
    for each in slices:
        # Perfetto counts nanoseconds. Whole ones keep a slice from ending after the next has begun.
        began_ns, ended_ns = each.began_ps // 1000, each.ended_ps // 1000
        busy = f',"busy_us":{each.busy_ps // 1000 / 1000}' if is_gpu else ""
        yield (
            f'{{"ph":"X","pid":{PROCESS},"tid":{thread},"ts":{began_ns / 1000},"dur":{(ended_ns - began_ns) / 1000},'
            f'"name":{_title(tuple(each.names))},"args":{{"runs":{each.runs}{busy}}}}}'
        )


def _slices(track: Track, most: int) -> list[_Slice]:
    """Joins the stretches that overlap, and then those with the shortest gaps, until there are at most so many."""
    apart: list[_Slice] = []
    stretches = (
        (words[at : at + STRETCH_WORDS], name)
        for name, words in track
        for at in range(0, len(words), STRETCH_WORDS)
    )
    for (began_ps, ended_ps, busy_ps, runs), name in sorted(stretches, key=lambda each: each[0][0]):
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
