"""A switch in a network namespace of its own, with the far end of each of its veths in the test's hands."""

import os
import socket
import struct
import subprocess
import sys
from functools import partial
from pathlib import Path

from closlab.controller.runtime import Client
from closlab.controller.runtime.grpc_channel import GrpcChannel
from closlab.programs import load_program
from closlab.targets.mininet.requirements import OWN_USERS, sandbox_command, search_path

PROGRAM = Path(__file__).with_name("wires.p4")
PATIENCE_S = 60
PORTS = (0, 2, 7)
MEASURE, LOG, PLAIN = 0x88B5, 0x88B6, 0x88B7

_HOLDER = """
import pathlib, socket, subprocess, sys
from closlab.engine.wall import packet_socket

for setting in pathlib.Path("/proc/sys/net/ipv6/conf").glob("*/disable_ipv6"):
    setting.write_text("1")
ports = sys.argv[1:]
lines = [f"link add sw{n} up mtu 9000 type veth peer name far{n} mtu 9000\\nlink set far{n} up" for n in ports]
subprocess.run(["ip", "-batch", "-"], input="\\n".join(["link set lo up", *lines]), text=True, check=True)
test, ends = socket.socket(fileno=0), [packet_socket(f"far{n}") for n in ports]
socket.send_fds(test, [b"."], [end.fileno() for end in ends])
test.recv(1)
"""


def frame(ether_type=PLAIN, payload=bytes(46)):
    return bytes(range(2, 14)) + struct.pack("!H", ether_type) + payload


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.address = f"unix:{folder}/p4rt"
        self.program = load_program(PROGRAM)
        self.process = self.client = None
        self._settings = {**os.environ, "PATH": search_path()}
        users = OWN_USERS if OWN_USERS[0] in sandbox_command() else []
        self._lifeline, far = socket.socketpair()
        with far:
            command = ["unshare", *users, "--net", sys.executable, "-c", _HOLDER, *map(str, PORTS)]
            self._holder = subprocess.Popen(command, stdin=far, env=self._settings)
        descriptors = socket.recv_fds(self._lifeline, 1, len(PORTS))[1]
        self.ends = {port: socket.socket(fileno=fd) for port, fd in zip(PORTS, descriptors, strict=True)}
        for end in self.ends.values():
            end.settimeout(PATIENCE_S)
        entry = ["--user", "--preserve-credentials"] if users else []
        self._enter = ["nsenter", f"--target={self._holder.pid}", "--net", *entry]

    def run(self, command):
        return subprocess.check_output([*self._enter, *command.split()], env=self._settings, text=True)

    def spawn(self, command, **streams):
        return subprocess.Popen([*self._enter, *command], cwd=self.folder, env=self._settings, **streams)

    def launch(self, *flags, wrapper=()):
        """Returns the first line that says where it listens, or nothing if it ends first."""
        interfaces = [word for port in PORTS for word in ("-i", f"{port}@sw{port}")]
        command = [*self._enter, *wrapper, sys.executable, "-m", "closlab", "switch", *interfaces, *flags]
        self.process = subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        return self.wait_for("Server listening")

    def wait_for(self, words):
        return next((line for line in self.process.stdout if words in line), "")

    def start(self, *flags, program=True):
        """A switch whose program joins ports 0 and 7."""
        assert self.launch(*flags, "--no-p4", "--device-id", "3", "--", "--grpc-server-addr", self.address)
        self.client = Client(partial(GrpcChannel, self.address), device_id=3)
        self.client.become_primary()
        if not program:
            return
        self.client.install(self.program.p4info, self.program.json)
        self.wire(0, 7)
        self.wire(7, 0)

    def wire(self, source, destination):
        self.client.add("wires", {"ingress_port": source}, "forward", {"port": destination})

    def cross(self, *frames):
        """What comes out of port 7 for these frames into port 0; a last frame shows that nothing more will."""
        last = frame(payload=b"the last one")
        for each in (*frames, last):
            self.ends[0].send(each)
        return list(iter(partial(self.ends[7].recv, 65536), last))

    def close(self):
        if self.client:
            self.client.close()
        if self.process:
            self.process.kill()
            self.process.communicate()
        for each in (*self.ends.values(), self._lifeline):
            each.close()
        self._holder.wait()
