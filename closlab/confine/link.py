"""Calls between the checks' process and the submission's. While one end waits for an answer, the other may call it.

The submission's end is trusted with nothing. What it sends is read as plain data, which can name no class or function.
"""

import builtins
import io
import os
import pickle
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from closlab import errors

# The exit statuses of a process whose other end has hung up, or has sent something that is not a message.
HUNG_UP, GARBLED = 75, 76

_LONGEST_MESSAGE = 2**27  # bytes

Handlers = Mapping[str, Callable[..., Any]]


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


class Link:
    """One end of the connection. If the other end fails, this process ends, so no check can take that for an answer."""

    def __init__(self, descriptor: int, is_peer_trusted: bool, handlers: Handlers | None = None) -> None:
        os.set_inheritable(descriptor, False)
        self._connection = Connection(descriptor)
        self._reader = pickle.Unpickler if is_peer_trusted else _PlainData
        self._handlers = handlers or {}

    def call(self, name: str, *arguments: Any, answering: Handlers | None = None) -> Any:
        """Calls the other end's handler. Until that returns, the other end may call those in `answering`."""
        self._send("call", name, arguments)
        return self.serve(answering)

    def serve(self, answering: Handlers | None = None) -> Any:
        """Answers calls until an answer to one of this end's own comes."""
        while True:
            match self._receive():
                case ("return", value):
                    return value
                case ("raise", str(kind), str(message)):
                    raise _error(kind, message)
                case ("call", str(name), tuple(arguments)) if name in (answering or self._handlers):
                    self._answer((answering or self._handlers)[name], arguments)
                case _:
                    os._exit(GARBLED)

    def _answer(self, handler: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            self._send("return", handler(*arguments))
        except errors.CloslabError as error:
            self._send("raise", type(error.plain()).__name__, str(error))
        except (Exception, SystemExit) as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            self._send("raise", kind.__name__, str(error))

    def _send(self, *message: Any) -> None:
        data = pickle.dumps(message, protocol=5)
        try:
            self._connection.send_bytes(data)
        except OSError:
            os._exit(HUNG_UP)

    def _receive(self) -> Any:
        try:
            data = self._connection.recv_bytes(_LONGEST_MESSAGE)
        except (EOFError, ConnectionError):
            os._exit(HUNG_UP)
        except (OSError, ValueError):
            os._exit(GARBLED)
        try:
            return self._reader(io.BytesIO(data)).load()
        except Exception as error:
            if self._reader is _PlainData:
                os._exit(GARBLED)
            return "call", "unreadable", (error,)


def _error(kind: str, message: str) -> Exception:
    """One of closlab's or Python's own errors, by name. It is never one that would end this process."""
    found = getattr(errors, kind, None) or getattr(builtins, kind, None)
    if isinstance(found, type) and issubclass(found, Exception):
        try:
            return found(message)
        except TypeError:  # it takes further arguments
            pass
    return errors.RunError(f"{kind}: {message}")
