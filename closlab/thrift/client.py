"""A connection to a switch's Thrift server."""

import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from thriftpy2.protocol.binary import TBinaryProtocol
from thriftpy2.protocol.exc import TProtocolException
from thriftpy2.protocol.multiplex import TMultiplexedProtocol
from thriftpy2.thrift import TClient
from thriftpy2.transport import TSocket, TTransportException
from thriftpy2.transport.buffered import TBufferedTransport

from closlab.errors import RunError
from closlab.thrift.wire import SERVICE_OF, SERVICES

_CONNECT_TIMEOUT_S = 10


def protocol_on(connection: socket.socket, needs_version: bool) -> Any:
    """Returns BMv2's protocol, which is binary and unframed, on a connected socket.

    Old clients start their messages with no version, but no server does.
    """
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return TBinaryProtocol(
        TBufferedTransport(TSocket(sock=connection, socket_timeout=None)), strict_read=needs_version
    )


def takes_context(call: str) -> bool:
    """Whether a call's first argument is `cxt_id`."""
    arguments = getattr(SERVICES[SERVICE_OF[call]], f"{call}_args").thrift_spec
    return bool(arguments) and arguments[1][1] == "cxt_id"


class Connection:
    """Has the calls of all three services as its methods, without their `cxt_id`."""

    def __init__(self, host: str, port: int) -> None:
        self._address = f"{host}:{port}"
        try:
            self._socket = socket.create_connection((host, port), _CONNECT_TIMEOUT_S)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise RunError(
                f"can't connect to {self._address}: {cause}; is the switch running, with --thrift-port {port}?"
            ) from None
        self._socket.settimeout(None)  # loading a program takes as long as compiling it
        protocol = protocol_on(self._socket, needs_version=True)
        self._clients = {
            name: TClient(service, TMultiplexedProtocol(protocol, name)) for name, service in SERVICES.items()
        }

    def __getattr__(self, call: str) -> Callable[..., Any]:
        if call not in SERVICE_OF:
            raise AttributeError(call)
        return partial(self._call, call, *([0] if takes_context(call) else []))

    def close(self) -> None:
        """Ends the connection."""
        self._socket.close()

    def _call(self, call: str, *arguments: Any) -> Any:
        try:
            return getattr(self._clients[SERVICE_OF[call]], call)(*arguments)
        except TProtocolException:
            raise RunError(f"the server at {self._address} doesn't speak Thrift") from None
        except (TTransportException, OSError):
            raise RunError(f"the switch at {self._address} has closed the connection") from None
