"""The engine on the wall clock: it runs in a thread of its own, and other threads pause it to reach in."""

import os
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from closlab.engine.engine import NEVER, Engine
from closlab.errors import RunError

_ETH_P_ALL = 3
_SOL_PACKET = 263
_PACKET_IGNORE_OUTGOING = 23
_SO_RCVBUFFORCE = 33
_RECEIVE_BUFFER = 8 * 2**20
_STEP_S = 0.1  # `done` is asked at least this often
_PCAP_HEADER = struct.pack("IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)  # microseconds, Ethernet


def packet_socket(interface: str, *, outgoing: bool = False) -> socket.socket:
    """A socket for the frames that arrive at an interface of the current network namespace.

    With `outgoing` it also hears those that others send through the interface, though never its own.
    """
    opened = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)  # hears nothing until it is bound
    try:
        opened.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, not outgoing)
        try:
            opened.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER)
        except PermissionError:
            opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
        opened.bind((interface, _ETH_P_ALL))
    except OSError:
        opened.close()
        raise
    return opened


class WallEngine(Engine):
    """A second of the scenario takes `dilation` seconds. A frame sent over `tolerance_ps` late is counted."""

    def __init__(self, dilation: float, tolerance_ps: int, **config: Any) -> None:
        super().__init__(**config)
        self.dilation = dilation
        self.started_s = 0.0  # by time.monotonic
        self.on_start: Callable[[], None] = lambda: None
        self.on_failure: Callable[[BaseException], None] = lambda error: None  # is told of the first
        self.runs_free = False  # if set, no event waits for the clock
        self.failure: BaseException | None = None
        self._check(self.lib.wall_open(self.handle, dilation, tolerance_ps))
        self._lock = threading.Lock()
        self._turnstile = threading.Lock()  # Python's locks aren't fair; whoever holds this is next
        self._holder: int | None = None
        self._watches: dict[threading.Event, Callable[[], bool]] = {}
        self._closing = False
        self._holds = 0
        self._running = threading.Event()
        self._running.set()
        self._thread = threading.Thread(target=self._loop, name="engine", daemon=True)

    def attach(self, port: int, opened: socket.socket) -> None:
        """Connects a port to a `packet_socket`."""
        self._check(self.lib.wall_attach(self.handle, port, opened.detach()))

    def detach(self, port: int) -> None:
        """Closes the socket that `attach` gave a port."""
        self.lib.wall_detach(self.handle, port)

    def record(self, port: int, received: Path, sent: Path) -> None:
        """Writes the frames of an attached port with no peer to two pcap files or one, with the time of day."""
        try:
            with ExitStack() as stack:
                files = {path: stack.enter_context(path.open("wb", buffering=0)) for path in {received, sent}}
                for file in files.values():
                    file.write(_PCAP_HEADER)
                self.lib.wall_record(
                    self.handle, port, *(os.dup(files[p].fileno()) for p in (received, sent))
                )
        except OSError as error:
            raise RunError(f"can't write {error.filename or received.parent}: {error.strerror}") from None

    def start(self) -> None:
        """Starts the clock, unless it runs already."""
        if self._thread.ident is None:
            self._set_clock()
            self.on_start()
            self._thread.start()

    def let_clock_slip(self) -> None:
        """From now on, the clock waits for an engine that has fallen behind. Without this the engine catches up."""
        self.lib.wall_let_slip(self.handle)

    def hold(self) -> None:
        """Stops the scenario's time until `release` is called as often. Other threads can still reach in."""
        with self.paused():
            self._holds += 1
            self._running.clear()

    def release(self) -> None:
        """Ends one `hold`. After the last, time goes on from where it stood."""
        with self.paused():
            self._holds -= 1
            if not self._holds and not self._closing:
                self._set_clock()
                self._running.set()

    def scenario_ps(self, wall_s: float) -> int:
        """Converts a span of wall time to the scenario's time."""
        return max(1, round(wall_s * 1e12 / self.dilation))

    def fail(self, error: BaseException) -> None:
        """Makes `drive` raise this error. Any thread may call it.

        If a `drive` is waiting, the clock stops for good, so that its caller finds the fabric as it was at the failure.
        """
        with self.paused():
            if not self.failure:
                self.failure = error
                if self._watches:
                    self.hold()
                self.on_failure(error)
            for waiter in self._watches:
                waiter.set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        if self._holder == threading.get_ident():
            yield
            return
        with self._turnstile:
            if not self._lock.acquire(blocking=False):
                self.lib.wall_wake(self.handle)
                self._lock.acquire()
        self._holder = threading.get_ident()
        try:
            yield
        finally:
            self._holder = None
            self._lock.release()

    def drive(self, done: Callable[[], bool]) -> None:
        """Waits for `done`, which the engine's thread asks while no packet moves."""
        waiter = threading.Event()
        with self.paused():
            if self.failure:
                raise self.failure
            if done():
                return
            self._watches[waiter] = done
        self.start()
        try:
            waiter.wait()
        finally:
            with self.paused():
                self._watches.pop(waiter, None)
        if self.failure:
            raise self.failure

    def close(self) -> None:
        with self.paused():
            self._closing = True
        if self._thread.ident is not None:
            self._thread.join()
        super().close()

    def _set_clock(self) -> None:
        self.started_s = time.monotonic() - self.now_ps() * self.dilation / 1e12
        self.lib.wall_start(self.handle)

    def _run(self, until_ps: int) -> None:
        if self.runs_free and (until_ps != NEVER or not self.lib.engine_is_idle(self.handle)):
            self.lib.wall_run_ahead(self.handle, until_ps)
            return
        soon_ps = self.lib.wall_now(self.handle) + self.scenario_ps(_STEP_S)
        self.lib.wall_run(self.handle, min(until_ps, soon_ps))

    def _loop(self) -> None:
        while not (self._closing or self.lib.is_exhausted):
            self._running.wait(_STEP_S)
            with self.paused():
                try:
                    if not self._holds:
                        self._step()
                    for waiter, done in list(self._watches.items()):
                        if done():
                            del self._watches[waiter]
                            waiter.set()
                except Exception as error:
                    self.fail(error)

    @staticmethod
    def _check(errno: int) -> None:
        if errno:
            raise RunError(f"can't start the wall clock: {os.strerror(errno)}")
