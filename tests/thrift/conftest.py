import tempfile
import threading
from contextlib import ExitStack, closing

import pytest

from closlab.switch.bench import Bench
from closlab.switch.p4runtime import Service
from closlab.switch.thrift.server import serve
from closlab.thrift.cli import Session
from closlab.thrift.client import Connection
from closlab.thrift.outline import Outline
from tests.standalone.conftest import rig
from tests.thrift.transcript import probe, program, result_of

__all__ = ["rig"]


class SharedBench(Bench):
    """A bench that the server's threads may use too."""

    def __init__(self):
        super().__init__()
        self.lock = threading.RLock()

    def paused(self):
        return self.lock

    def send(self, port, frame):
        with self.lock:
            return super().send(port, frame)


class Switch:
    """A switch with no ports, served on a free loopback port. Its clock moves only when it is told to."""

    def __init__(self, cleanup, start=True):
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="closlab-"))
        self.bench = SharedBench()
        self.service = self.bench.listener = Service(self.bench, 3)
        if start:
            self.service.start(program().json, program().p4info)
        self.notes = f"ipc://{folder}/notes"
        self.port = cleanup.enter_context(serve(self.service, self.bench, None, "127.0.0.1", 0, self.notes))
        self.thrift = cleanup.enter_context(closing(Connection("127.0.0.1", self.port)))

    def run(self, lines):
        said = []
        session = Session(self.thrift, Outline(program().json), said.append)
        for line in lines.splitlines():
            session.run(line)
        return "\n".join(said)

    def send(self, test, a=0, b=0):
        return [(port, result_of(frame)) for port, frame in self.bench.send(0, probe(test, a, b))]


@pytest.fixture
def switch():
    with ExitStack() as cleanup:
        yield Switch(cleanup)


@pytest.fixture
def empty_switch():
    with ExitStack() as cleanup:
        yield Switch(cleanup, start=False)
