"""`--packet-in`, through a client that speaks nanomsg's IPC transport itself."""

import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from closlab.controller.runtime import Client
from closlab.controller.runtime.grpc_channel import GrpcChannel
from closlab.programs import load_program

GREETING = bytes.fromhex("0053500000100000")
PORT_ADD, PACKET_IN, PACKET_OUT = 0, 3, 4
UNICAST, MULTICAST, CLONE, RECIRCULATE = range(4)
REPLICAS = 300


def frame(verb, port, replica=0, payload=b"payload"):
    return struct.pack("!BHH", verb, port, replica) + payload


class Pair:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(path)
        self.reader = self.socket.makefile("rb")
        self.socket.sendall(GREETING)
        assert self.reader.read(8) == GREETING

    def send(self, port, data, kind=PACKET_IN):
        self.socket.sendall(
            struct.pack("!BQ", 1, 12 + len(data)) + struct.pack("3i", kind, port, len(data)) + data
        )

    def receive(self):
        _, size = struct.unpack("!BQ", self.reader.read(9))
        kind, port, length = struct.unpack("3i", self.reader.read(12))
        assert (kind, size) == (PACKET_OUT, 12 + length)
        return port, self.reader.read(length)

    def close(self):
        self.reader.close()
        self.socket.close()


@contextmanager
def programmed(command):
    """Yields a switch that runs copies.p4, and the path of its socket."""
    program = load_program(Path(__file__).with_name("copies.p4"))
    with tempfile.TemporaryDirectory(prefix="closlab-") as folder:
        flags = f"--no-p4 --device-id 3 --log-level error --packet-in ipc://{folder}/frames"
        command = [*command, *flags.split(), "--", "--grpc-server-addr", f"unix:{folder}/p4rt"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                while not Path(folder, "p4rt").exists():
                    assert process.poll() is None
                    time.sleep(0.01)
                with closing(Client(partial(GrpcChannel, f"unix:{folder}/p4rt"), device_id=3)) as client:
                    client.become_primary()
                    client.install(program.p4info, program.json)
                    group = client.multicast_group(1, [(5, number) for number in range(REPLICAS)])
                    client.insert(group, client.clone_session(1, [(9, 0)]))
                yield process, f"{folder}/frames"
            finally:
                process.kill()


def check_forwarding(pair):
    pair.send(1, b"", PORT_ADD)
    longest = bytes(range(10)) * 6553
    pair.send(511, frame(UNICAST, 510, payload=longest))
    assert pair.receive() == (510, frame(UNICAST, 511, payload=longest))

    pair.send(0, frame(MULTICAST, 0))
    pair.send(0, frame(UNICAST, 511))
    pair.send(2, frame(UNICAST, 1))
    replicas = [(5, frame(MULTICAST, 0, number)) for number in range(REPLICAS)]
    assert sorted(pair.receive() for _ in replicas) == replicas
    assert pair.receive() == (1, frame(UNICAST, 2))

    pair.send(4, frame(CLONE, 1))
    assert [pair.receive(), pair.receive()] == [(9, frame(CLONE, 1)), (1, frame(CLONE, 4))]
    pair.send(7, frame(RECIRCULATE, 1))
    assert pair.receive() == (7, frame(UNICAST, 0))


@pytest.mark.skipif(sys.platform != "linux", reason="the standalone switch needs Linux")
def test_frames_come_and_go_over_the_socket():
    with programmed([sys.executable, "-m", "closlab", "switch"]) as (process, path):
        with closing(Pair(path)) as pair:
            check_forwarding(pair)
            pair.socket.sendall(struct.pack("!BQ", 1, 12 + 65536))
            assert pair.reader.read() == b""
        with closing(Pair(path)) as pair:
            pair.send(0, frame(MULTICAST, 0, payload=bytes(60_000)))
            pair.receive()
            process.terminate()  # while the switch waits to send the other replicas
            assert process.wait(60) == 0
        (refused,) = process.stderr
        assert "too long" in refused
        assert not Path(path).exists()
