"""Serves a switch's Thrift calls over TCP, with a thread for each client."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from thriftpy2.thrift import TApplicationException, TException, TMultiplexedProcessor, TProcessor
from thriftpy2.transport import TTransportException

from closlab.engine.chassis import Chassis
from closlab.errors import CloslabError, InputError
from closlab.support.status import StatusError
from closlab.switch.p4runtime.service import Service
from closlab.switch.thrift.hardware import Hardware
from closlab.switch.thrift.notifications import Publisher
from closlab.switch.thrift.runtime import Runtime
from closlab.thrift.client import protocol_on, takes_context
from closlab.thrift.wire import SERVICES

_SHORTEST_WAIT_S = 0.001

log = logging.getLogger(__package__)


@contextmanager
def serve(
    service: Service,
    chassis: Chassis,
    hardware: Hardware,
    host: str,
    port: int,
    notifications_address: str | None = None,
    may_swap: bool = True,
) -> Iterator[int]:
    """Serves until the block ends, and yields the port, which the system chooses if 0 was given."""
    with ExitStack() as cleanup:
        try:
            server = cleanup.enter_context(_Server(host, port))
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"can't serve Thrift on {host}:{port}: {cause}") from None
        publisher = cleanup.enter_context(closing(Publisher(notifications_address, service.device_id)))
        runtime = Runtime(service, chassis, hardware, publisher, may_swap)
        runtime.port = server.server_address[1]
        for name, declared in SERVICES.items():
            server.processor.register_processor(name, TProcessor(declared, _Handler(runtime)))
        threads = [
            threading.Thread(target=server.accept_all, name="thrift", daemon=True),
            threading.Thread(target=_run_timers, args=(runtime, server.closing), name="ageing", daemon=True),
        ]
        for thread in threads:
            thread.start()
            cleanup.callback(thread.join)
        cleanup.callback(runtime.news.set)
        cleanup.callback(server.disconnect)
        yield runtime.port


def _run_timers(runtime: Runtime, closing: threading.Event) -> None:
    while not closing.is_set():
        runtime.news.wait(max(runtime.run_timers(), _SHORTEST_WAIT_S))
        runtime.news.clear()


class _Handler:
    """Has every call as a method. A call that fails gets an answer, and its client stays connected."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            try:
                if takes_context(name):
                    if arguments[0]:
                        raise InputError(f"the switch has only context 0, and not {arguments[0]}")
                    arguments = arguments[1:]
                return self._runtime.call(name, arguments)
            except TException:
                raise
            except StatusError as error:
                message = error.message
            except CloslabError as error:
                message = str(error)
            except (TypeError, AttributeError) as error:  # Thrift lets a client leave out any field
                message = f"{name} lacks an argument, or has one of the wrong type: {error}"
            raise TApplicationException(TApplicationException.INTERNAL_ERROR, message)

        return call


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, host: str, port: int) -> None:
        self.processor = TMultiplexedProcessor()
        self.closing = threading.Event()
        self._clients: set[socket.socket] = set()
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), socketserver.BaseRequestHandler)

    def accept_all(self) -> None:
        """Like `serve_forever`, but without waking up to poll."""
        while not self.closing.is_set():
            self.handle_request()

    def disconnect(self) -> None:
        """Stops accepting, and ends every connection."""
        self.closing.set()
        for each in (self.socket, *self._clients.copy()):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._clients.add(request)
        try:
            protocol = protocol_on(request, needs_version=False)
            while not self.closing.is_set():
                self.processor.process(protocol, protocol)
        except (TTransportException, OSError):
            pass
        except Exception as error:  # the library raises many kinds for bytes that aren't Thrift
            log.error("Thrift: disconnected a client after %r", error)
        finally:
            self._clients.discard(request)
