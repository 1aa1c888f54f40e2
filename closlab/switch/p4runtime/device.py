"""What a switch's P4Runtime service does whichever program runs its P4: arbitration, streams and timers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from closlab.engine.chassis import Chassis
from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from closlab.switch.description import Learned
from closlab.switch.p4runtime.arbitration import Arbiter, Send
from closlab.switch.p4runtime.packet_io import packet_in
from closlab.switch.p4runtime.stream import RunningProgram, Stream

T = TypeVar("T")

API_VERSION = "1.4.1"
NO_PIPELINE = "No forwarding pipeline config set for this device"  # BMv2's words, which clients look for
_END_OF_TIME_PS = 1 << 63


class Device(ABC):
    """The RPCs of one device, which any thread may call, and the `SwitchListener` of its chassis.

    `chassis.paused()` is the only lock. Streams' `send` callbacks run inside it, and may call back in.
    """

    def __init__(self, chassis: Chassis, device_id: int) -> None:
        self.device_id = device_id
        self._chassis = chassis
        self._arbiter = Arbiter(device_id, self._forget_digests)
        self._ports_down: set[int] = set()
        self._alarm_ps = _END_OF_TIME_PS

    @property
    @abstractmethod
    def running(self) -> RunningProgram | None:
        """The program that packets meet."""

    @abstractmethod
    def read_register(self, name: str, index: int) -> int | None:
        """Reads one cell of a register, by its full name and faster than P4Runtime can. None if there is none."""

    @abstractmethod
    def set_port_status(self, port: int, up: bool) -> None:
        """Records a port's state. Selectors skip the members whose `watch_port` is down (§9.2.2)."""

    def move_to(self, chassis: Chassis) -> None:
        """Moves this service to another switch's chassis, which forwards nothing until it is given a program."""
        self._chassis = chassis

    # The RPCs

    @abstractmethod
    def write(self, request: p4r.WriteRequest) -> None:
        """Tries every update, in order, with no packet between them (§12)."""

    @abstractmethod
    def read(self, request: p4r.ReadRequest) -> list[p4r.Entity]:
        """Returns the entities that match, all as they were at one moment (§13)."""

    @abstractmethod
    def set_pipeline(self, request: p4r.SetForwardingPipelineConfigRequest) -> None:
        """Verifies, saves or commits a program (§14)."""

    @abstractmethod
    def get_pipeline(
        self, request: p4r.GetForwardingPipelineConfigRequest
    ) -> p4r.GetForwardingPipelineConfigResponse:
        """Returns the config that reads and writes refer to, if there is one (§15)."""

    def capabilities(self) -> p4r.CapabilitiesResponse:
        """Returns the P4Runtime version that this service speaks (§17)."""
        return p4r.CapabilitiesResponse(p4runtime_api_version=API_VERSION)

    def open_stream(self, send: Send) -> Stream:
        """Opens a client's stream (§16). `send` may run on the engine's thread, so it must not block."""
        return Stream(send, self._chassis, self._arbiter, lambda: self.running)

    # The chassis calls these, paused

    @abstractmethod
    def on_notify(self, message: bytes) -> None:
        """Handles a message from the pipeline, such as a digest."""

    def on_packet_in(self, frame: bytes) -> None:
        """Sends a frame that has left by the CPU port to the primaries."""
        if running := self.running:
            self._publish(packet_in(frame, running.packet_in))

    def on_timer(self) -> None:
        """Sends the digest lists and idle notifications that are due."""
        self._alarm_ps = _END_OF_TIME_PS if self._chassis.now_ps() >= self._alarm_ps else self._alarm_ps
        messages = running.expire() if (running := self.running) else []
        self._set_alarm()
        for message in messages:
            self._publish(message)

    def _learn(self, learned: Learned) -> None:
        if running := self.running:
            self._publish(running.digests.learn(learned))
            self._set_alarm()

    def _set_alarm(self) -> None:
        due_ps = running.due_ps() if (running := self.running) else None
        if due_ps is not None and due_ps < self._alarm_ps:
            self._alarm_ps = max(due_ps, self._chassis.now_ps())
            self._chassis.wake_at(self._alarm_ps)

    def _publish(self, message: p4r.StreamMessageResponse | None) -> None:
        if message is not None:
            for primary in self._arbiter.primaries():
                primary.send(message)

    def _forget_digests(self) -> None:
        if running := self.running:
            running.digests.forget()


def attempt_all(
    attempt: Callable[[T], Iterable[p4r.Entity] | None], items: Iterable[T], noun: str
) -> list[Iterable[p4r.Entity]]:
    """Attempts every item. If any fails, the error has the outcome of each (§12.3, §13.3)."""
    results: list[Iterable[p4r.Entity]] = []
    failures: dict[int, p4r.Error] = {}
    for item in items:
        try:
            results.append(attempt(item) or ())
        except StatusError as error:
            failures[len(results)] = p4r.Error(canonical_code=error.code, message=error.message)
            results.append(())
    if failures:
        raise batch_error([failures.get(index) or p4r.Error() for index in range(len(results))], noun)
    return results


def batch_error(outcomes: Sequence[p4r.Error], noun: str) -> StatusError:
    """Returns the error for a batch in which some items failed."""
    failures = sum(bool(outcome.canonical_code) for outcome in outcomes)
    return StatusError(Code.UNKNOWN, f"{failures} of {len(outcomes)} {noun} failed", outcomes)
