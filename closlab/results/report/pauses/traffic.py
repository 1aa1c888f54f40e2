"""What each queue of a run held, sent and was paused for, frame by frame."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from closlab.results.tables import table_rows

LONGEST_ACK_BYTES = 200  # a queue whose mean frame is shorter carries acknowledgements and notices

_COLUMNS = ("node", "port", "queue", "tx_bytes", "tx_packets", "paused_us", "max_queue_bytes")


class Lane(NamedTuple):
    """One direction of a link."""

    node: str
    port: int
    peer: str
    link: int  # its place in fabric.json


class Queue(NamedTuple):
    lane: Lane
    number: int


class Traffic:
    """A run's samples by queue. A run without samples has one frame, made from the totals of queues.csv."""

    def __init__(self, folder: Path, detail: Mapping[str, Any]) -> None:
        """`detail` is fabric.json with the run's timeline."""
        self.hosts: list[str] = detail["hosts"]
        self.ends_us: list[float] = detail["times"] or [detail["end_us"]]
        self.spans_us = [end - start for start, end in pairwise([detail["from_us"], *self.ends_us])]
        self.frames = range(len(self.ends_us))
        self.peak_bytes: dict[Queue, int] = {}
        self.queues_at: dict[str, list[Queue]] = defaultdict(list)  # by node
        self.data_queues: list[Queue] = []
        self._links, self._changes = detail["links"], detail["changes"]
        self._texts = {tuple(key): text for *key, text in detail["series"]}
        self._series: dict[tuple[Queue, str], list[float]] = {}
        lanes = {}
        for link, (a, a_port, b, b_port, _) in enumerate(self._links):
            lanes[a, a_port], lanes[b, b_port] = Lane(a, a_port, b, link), Lane(b, b_port, a, link)
        for row in table_rows(folder / "queues.csv", _COLUMNS):
            queue = Queue(lanes[row["node"], row["port"]], row["queue"])
            sent_bytes, span_us = row["tx_bytes"] or 0, self.spans_us[0]
            self.peak_bytes[queue] = row["max_queue_bytes"] or 0
            self.queues_at[row["node"]].append(queue)
            if row["paused_us"] or sent_bytes > LONGEST_ACK_BYTES * (row["tx_packets"] or 0):
                self.data_queues.append(queue)
            if not detail["times"] and span_us > 0:
                self._series[queue, "depth"] = [self.peak_bytes[queue]]
                self._series[queue, "rate"] = [sent_bytes * 0.008 / span_us]
                self._series[queue, "paused"] = [(row["paused_us"] or 0) / span_us]

    def series(self, queue: Queue, metric: str) -> list[float]:
        """Returns a queue's `depth`, `rate` or `paused` in each frame."""
        if (queue, metric) not in self._series:
            text = self._texts.get((queue.lane.node, str(queue.lane.port), str(queue.number), metric))
            values = [float(value or 0) for value in text.split(",")] if text else [0.0] * len(self.frames)
            self._series[queue, metric] = values
        return self._series[queue, metric]

    def between(self, start_us: float, end_us: float) -> range:
        """Returns the frames that overlap an interval."""
        if end_us <= self.ends_us[0] - self.spans_us[0]:
            return range(0)
        return self.frames[bisect_right(self.ends_us, start_us) : bisect_left(self.ends_us, end_us) + 1]

    def paused_us(self, queue: Queue, frames: Sequence[int]) -> float:
        shares = self.series(queue, "paused")
        return sum(shares[frame] * self.spans_us[frame] for frame in frames)

    def loads(self, lane: Lane, frames: Sequence[int]) -> list[float]:
        """Returns the share of the link's rate that a lane used in each of some frames."""
        rates = [self.series(queue, "rate") for queue in self.queues_at[lane.node] if queue.lane == lane]
        return [sum(rate[frame] for rate in rates) / self._gbps(lane, frame) for frame in frames]

    def _gbps(self, lane: Lane, frame: int) -> float:
        earlier = (each["links"] for each in reversed(self._changes) if each["time_us"] < self.ends_us[frame])
        changed = (gbps for link, gbps, _ in next(earlier, ()) if link == lane.link)
        return float(next(changed, 0) or self._links[lane.link][4])
