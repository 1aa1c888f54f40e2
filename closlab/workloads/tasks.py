"""Task graphs: messages and computations that wait for each other. The engine runs them (engine/core/jobs/tasks.c).

A task can run several `times`, one run after the other, so a ring of any length needs one task for each rank.
"""

from array import array
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from closlab.settings.base import LONGEST_RUN_PS, LONGEST_TIME_PS, SettingError, Settings
from closlab.settings.quantities import show_time
from closlab.topologies import Host

SEND, COMPUTE, DELAY, LAUNCH = range(4)  # as in the engine's api.h
MOST_QUEUE_PAIRS = 2_000_000  # of a run
MOST_TASKS = 5_000_000
MOST_TIMES = 2**31

Task = int
Table = range  # the places in `TaskGraph.tables`


class TooLarge(SettingError):
    """A workload exceeds one of closlab's limits."""


class Sum(NamedTuple):
    """The channel of an in-network all-reduce. A rank sends to itself on it, and what arrives is the ranks' sum."""

    ranks: tuple[Host, ...]
    channel: Hashable


class TaskGraph:
    """A job's tasks, and what each waits for.

    A task may wait only for what its own host can see: a message that it has received, a message that it has sent
    and has had acknowledged, or a task of its own. `after` names tasks whose every run must be over.
    """

    def __init__(self) -> None:
        self.tasks = array("Q")  # as the engine's TaskConfig
        self.waits = array("Q")  # and its WaitConfig
        self.tables = array("I")  # of `wait_by_table`, one after the other
        self.connections: dict[tuple[Host, Host, Hashable], int] = {}  # each one's number
        self.connection_bytes: list[int] = []
        self.gpus: dict[Host, int] = {}
        self.last_sums: dict[Sum, list[Task]] = {}
        self.hosts: list[Host] = []  # by task: the host that runs it
        self.receivers: list[Host | None] = []  # by task: the host that a message goes to
        self.names = {"": 0}  # each one's number
        self.task_names = array("I")  # by task: the number of its name
        self._name = 0
        self._times = array("Q")
        self._table_places: dict[bytes, int] = {}
        self._computing_ps: dict[int, int] = {}  # by GPU

    def __len__(self) -> int:
        return len(self.hosts)

    @contextmanager
    def named(self, name: str) -> Iterator[None]:
        """Gives the tasks that are added meanwhile this name in timeline.json, such as "forward" or "gradients"."""
        outer, self._name = self._name, self.names.setdefault(name, len(self.names))
        try:
            yield
        finally:
            self._name = outer

    def send(
        self,
        src: Host,
        dst: Host,
        size_bytes: int,
        after: Iterable[Task] = (),
        times: int = 1,
        channel: Hashable = 0,
    ) -> Task:
        """Adds a task that sends `times` messages, which share the bytes equally and have at least one each.

        A message may be posted before the one before it has arrived. Each `channel` between two hosts is a
        connection, and a connection sends its messages in the order in which they were posted.
        """
        assert src != dst or isinstance(channel, Sum)
        number = self.connections.setdefault((src, dst, channel), len(self.connections))
        if number == len(self.connection_bytes):
            self.connection_bytes.append(0)
        self.connection_bytes[number] += (size_bytes := max(size_bytes, times))
        if self.connection_bytes[number] > 2**60:
            raise TooLarge(f"{src.name} would send {dst.name} more than 2^60 bytes")
        return self._add(SEND, src, dst, number, size_bytes, after, times, 0)

    def compute(self, host: Host, time_ps: int, after: Iterable[Task] = (), times: int = 1) -> Task:
        """Adds a computation of `times` runs, which share the time equally.

        A host's GPU does one run at a time, of whichever job, in the order in which they get ready.
        """
        gpu = self.gpus.setdefault(host, len(self.gpus))
        self._computing_ps[gpu] = total_ps = self._computing_ps.get(gpu, 0) + time_ps
        if total_ps > LONGEST_RUN_PS:
            raise TooLarge(
                f"{host.name} would compute for longer than a run can last, {show_time(LONGEST_RUN_PS)}"
            )
        return self._add(COMPUTE, host, None, gpu, time_ps, after, times, 0)

    def delay(
        self, host: Host, time_ps: int = 0, after: Iterable[Task] = (), times: int = 1, start_ps: int = 0
    ) -> Task:
        """Adds a wait that leaves the GPU free. With no time, it only joins tasks.

        `start_ps` counts from the job's start.
        """
        return self._add(DELAY, host, None, 0, time_ps, after, times, start_ps)

    def launch(self, host: Host, time_ps: int, times: int = 1) -> Task:
        """Adds the fixed cost of `times` collectives, which share the time equally.

        It is a delay that counts as communication.
        """
        return self._add(LAUNCH, host, None, 0, time_ps, (), times, 0)

    def wait(self, task: Task, on: Task, need: int = 1, per: int = 1, lead: int = 0) -> None:
        """Each `per` runs of `task` wait for `need` more runs of `on`, of which `lead` count as done from the start.

        So its run k, from 0, starts once (k // per + 1) * need - lead runs of `on` are over.
        """
        assert ((self._times[task] - 1) // per + 1) * need - lead <= self._times[on], "it would wait for ever"
        if need:
            self._add_wait(task, on, need, per, lead)

    def table(self, needs: Iterable[int]) -> Table:
        """Stores a table for `wait_by_table`. Any number of waits can share it."""
        values = array("I", needs)
        first = self._table_places.setdefault(values.tobytes(), len(self.tables))
        if first == len(self.tables):
            self.tables += values
        return range(first, first + len(values))

    def wait_by_table(self, task: Task, on: Task, table: Table) -> None:
        """Run k of `task` waits until as many runs of `on` are over as the table's entry k says.

        Such a wait is stored with a `need` of 0, and with the table's place as its `lead`.
        """
        assert len(table) == self._times[task]
        assert self.tables[table[-1]] <= self._times[on], "it would wait for ever"
        self._add_wait(task, on, 0, 1, table.start)

    def needed(self, need: int, per: int, lead: int, run: int) -> int:
        """How many runs a stored wait asks for, before this run of the waiting task may start."""
        return (run // per + 1) * need - lead if need else self.tables[lead + run // per]

    def _add_wait(self, task: Task, on: Task, need: int, per: int, lead: int) -> None:
        host = self.hosts[task]
        by_ack = host is not self.receivers[on] and host != self.receivers[on]
        assert not by_ack or host == self.hosts[on], "a host can't know of another's task"
        self.waits.extend((task, on, need, per, lead, by_ack))

    def messages(self) -> Iterator[tuple[int, int]]:
        """For each task that sends, the size of its messages and their number."""
        for kind, amount, times in zip(self.tasks[::5], self.tasks[2::5], self.tasks[3::5], strict=True):
            if kind == SEND:
                yield amount // times, times

    def computing_ps(self) -> Iterator[tuple[Host, int]]:
        """Each GPU, and how long it computes at full speed."""
        return ((host, self._computing_ps[gpu]) for host, gpu in self.gpus.items())

    def times(self, task: Task) -> int:
        """The number of runs that a task has."""
        return self._times[task]

    def _add(
        self,
        kind: int,
        host: Host,
        receiver: Host | None,
        subject: int,
        amount: int,
        after: Iterable[Task],
        times: int,
        start_ps: int,
    ) -> Task:
        task = len(self.hosts)
        if task == MOST_TASKS or times >= MOST_TIMES:
            raise TooLarge(f"a workload has at most {MOST_TASKS:,} tasks, each of under {MOST_TIMES:,} runs")
        if kind != SEND and max(amount, start_ps) > LONGEST_TIME_PS:
            raise TooLarge("a task would last more than a day")
        self.tasks.extend((kind, subject, amount, times, start_ps))
        self.hosts.append(host)
        self.receivers.append(receiver)
        self.task_names.append(self._name)
        self._times.append(times)
        for earlier in after:
            self.wait(task, earlier, self._times[earlier], times)
        return task


class Span(NamedTuple):
    """When a task's first run began and when its last was over, from the job's start.

    A message is over once it is acknowledged. Either time is None if it hasn't come.
    """

    began_ps: int | None
    ended_ps: int | None


class Timing(NamedTuple):
    """What the engine measured of a job.

    The critical path is the chain of runs that ends with the job's last, and in which each run is the one that the
    next had to wait for longest.
    """

    spans: Sequence[Span]  # by task
    took_ps: int | None  # None unless every task is over
    path_work_ps: int  # of the computations and delays on the critical path
    path_wait_ps: int  # for which the critical path waited for GPUs that other jobs held, or that were slow


@dataclass(frozen=True)
class Job:
    """A workload that is a task graph. Each kind is a subclass that knows its figures.

    `resolved` has the value that each of the workload's keys at `auto` came to.
    """

    graph: TaskGraph
    resolved: Mapping[str, int | float | str] = field(default_factory=dict, kw_only=True)

    @property
    def scale(self) -> int:
        """The factor by which its bytes and computing times were divided."""
        return 1

    @property
    def least_ps(self) -> float:
        """A time that it takes even if its messages take none, as far as that is known without following its tasks."""
        return 0

    def figures(self, timing: Timing) -> dict[str, Any]:
        """The figures that it adds to its group's summary."""
        return {}

    def warnings(self) -> list[str]:
        """What a user should know before quoting its figures."""
        return []


def left_at_auto(settings: Settings, **values: int | float | str) -> dict[str, int | float | str]:
    """Keeps only the values whose keys are at `auto` in these settings."""
    return {key: value for key, value in values.items() if getattr(settings, key) is None}
