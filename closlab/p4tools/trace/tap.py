"""Sits between the engine and one switch's pipeline, on both sides of `engine/core/switch/pipeline.h`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from closlab.p4tools.trace.steps import word_count
from closlab.support.native import load_ffi
from closlab.switch.layout import Probe
from closlab.switch.pipeline import Pipeline
from closlab.switch.runtime import ffi as runtime_ffi

MOST_REPORTS = 20_000  # of one stage: a loop may take a million turns

# The parts of pipeline.h and runtime/state.h that are tapped. Packets are known only by their addresses.
_ffi = load_ffi("""
    typedef struct { uint64_t enq_time_ps; uint32_t port, priority, enq_depth, deq_depth; } Dequeue;
    typedef struct {
        void *now_ps; uint64_t tick_ps; void *allocate, *grow;
        void (*enqueue)(uintptr_t, uintptr_t, uint32_t, uint32_t);
        void (*recirculate)(uintptr_t, uintptr_t);
        void (*drop)(uintptr_t, uintptr_t);
    } Chassis;
    typedef struct {
        void (*ingress)(uintptr_t, uintptr_t, uint32_t);
        void (*reenter)(uintptr_t, uintptr_t);
        uintptr_t (*egress)(uintptr_t, uintptr_t, const Dequeue *);
        void *warm;
        Chassis *chassis;
    } Switch;
    typedef struct {
        void *next; uint64_t time_ps; uint32_t port, enq_depth; uint16_t arrival; uint8_t kind, pool;
        uint16_t length, stored; uint8_t bytes[0];
    } Packet;
""")


class Handover(NamedTuple):
    """A packet that the pipeline gave to the engine."""

    kind: str  # enqueue, recirculate or drop
    packet: int
    port: int = 0
    priority: int = 0


class Pass(NamedTuple):
    """What one stage did with one packet."""

    reports: list[tuple[Probe, list[int]]]
    handovers: list[Handover]


class Listener(Protocol):
    def wants(self, switch: str, packet: int, port: int | None) -> bool:
        """Whether to probe this pass. `port` is where a packet has arrived from a link or the CPU."""

    def passed_ingress(self, switch: str, packet: int, port: int | None, done: Pass) -> None:
        """Is called after any packet, traced or not, has been through the parser and ingress."""

    def passed_egress(self, switch: str, packet: int, port: int, queue: int, done: Pass, sent: int) -> None:
        """Is called after any packet has been through egress. `sent` is the address of the packet that leaves, or 0."""

    def failed(self, error: BaseException) -> None:
        """Takes an exception from a callback, since it can't be raised through the engine's C."""


def length_of(packet: int) -> int:
    """The length of a packet that has left a pipeline."""
    return int(_ffi.cast("Packet *", packet).length)


def frame_of(packet: int) -> bytes:
    """The bytes of a packet that has left a pipeline."""
    found = _ffi.cast("Packet *", packet)
    stored = _ffi.buffer(_ffi.cast("uint8_t *", packet + _ffi.offsetof("Packet", "bytes")), found.stored)
    return bytes(stored).ljust(found.length, b"\0")


class Tap:
    """Intercepts one switch's calls. The caller must keep this object alive for as long as the pipeline runs."""

    def __init__(self, name: str, pipeline: Pipeline, listener: Listener) -> None:
        self._name = name
        self._program = pipeline.program
        self._probes = [(probe, word_count(probe)) for probe in pipeline.program.layout.probes]
        self._listener = listener
        self._pass = Pass([], [])
        self._originals: dict[str, Any] = {}
        self._callbacks: list[Any] = []
        self._hook = runtime_ffi.callback(
            "void(uint32_t, const uint64_t *)", self._report, onerror=self._fail
        )
        switch = _ffi.cast("Switch *", pipeline.address)
        self._replace(switch, ingress=self._ingress, reenter=self._ingress, egress=self._egress)
        self._chassis = switch.chassis
        self._replace(self._chassis, enqueue=self._enqueue, recirculate=self._recirculate, drop=self._drop)

    def close(self) -> None:
        """Gives the chassis its own functions back, once it runs another pipeline."""
        for name in ("enqueue", "recirculate", "drop"):
            setattr(self._chassis, name, self._originals[name])

    def _replace(self, struct: Any, **functions: Callable[..., int | None]) -> None:
        for name, function in functions.items():
            self._originals[name] = original = getattr(struct, name)
            self._callbacks.append(_ffi.callback(_ffi.typeof(original), function, onerror=self._fail))
            setattr(struct, name, self._callbacks[-1])

    def _fail(self, _kind: object, error: BaseException, _traceback: object) -> None:
        self._listener.failed(error)

    def _run(self, stage: str, is_wanted: bool, *arguments: object) -> Any:
        self._pass = Pass([], [])
        self._program.library.switch_trace(self._hook if is_wanted else runtime_ffi.NULL)
        try:
            return self._originals[stage](*arguments)
        finally:
            self._program.library.switch_trace(runtime_ffi.NULL)

    def _report(self, number: int, words: Any) -> None:
        probe, count = self._probes[number]
        self._pass.reports.append((probe, runtime_ffi.unpack(words, count)))
        if len(self._pass.reports) == MOST_REPORTS:
            self._program.library.switch_trace(runtime_ffi.NULL)

    def _ingress(self, switch: int, packet: int, port: int | None = None) -> None:
        is_wanted = self._listener.wants(self._name, packet, port)
        if port is None:
            self._run("reenter", is_wanted, switch, packet)
        else:
            self._run("ingress", is_wanted, switch, packet, port)
        self._listener.passed_ingress(self._name, packet, port, self._pass)

    def _egress(self, switch: int, packet: int, dequeue: Any) -> int:
        sent = int(
            self._run("egress", self._listener.wants(self._name, packet, None), switch, packet, dequeue)
        )
        self._listener.passed_egress(self._name, packet, dequeue.port, dequeue.priority, self._pass, sent)
        return sent

    def _enqueue(self, chassis: int, packet: int, port: int, priority: int) -> None:
        self._pass.handovers.append(Handover("enqueue", packet, port, priority))
        self._originals["enqueue"](chassis, packet, port, priority)

    def _recirculate(self, chassis: int, packet: int) -> None:
        self._pass.handovers.append(Handover("recirculate", packet))
        self._originals["recirculate"](chassis, packet)

    def _drop(self, chassis: int, packet: int) -> None:
        self._pass.handovers.append(Handover("drop", packet))
        self._originals["drop"](chassis, packet)
