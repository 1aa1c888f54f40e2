"""Plays commands.txt through a CLI on a switch, and writes down every reply and every frame that leaves."""

import os
import re
import struct
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from closlab.programs import load_program
from tests.standalone.rig import PATIENCE_S, PORTS

FOLDER = Path(__file__).parent
TESTS = re.findall(
    r"(\w+) = \d+", re.search(r"Test \{(.*?)\}", (FOLDER / "everything.p4").read_text(), re.S)[1]
)
PROMPT = b"RuntimeCmd: "
PROBE = struct.Struct("!6s6sHBIHI35x")


def program():
    return load_program(FOLDER / "everything.p4")


def probe(test, a=0, b=0, result=0):
    return PROBE.pack(bytes.fromhex("020000000001"), bytes(6), 0x88B5, TESTS.index(test), a, b, result)


def result_of(frame):
    return PROBE.unpack(frame)[-1]


def ask(cli, line=None):
    """Gives a running CLI one line, and returns what it says before its next prompt."""
    if line:
        os.write(cli.stdin.fileno(), f"{line}\n".encode())
    said = b""
    while not said.endswith(PROMPT):
        more = os.read(cli.stdout.fileno(), 65536)
        assert more, f"the CLI ended at {line!r}, after {said!r}"
        said += more
    return said.removesuffix(PROMPT).decode()


def cross(rig, frame):
    """Returns the (port, frame) pairs that a frame causes. A last frame to each port shows that no more will come."""
    rig.ends[0].send(frame)
    found = []
    for port in PORTS:
        last = probe("ECHO", 0xE0D, port)
        rig.ends[0].send(last)
        found += [(port, each) for each in iter(partial(rig.ends[port].recv, 65536), last)]
    return found


@contextmanager
def running(rig, switch, *flags):
    """Starts a switch in the rig's namespace, where nothing else can reach its Thrift port."""
    (rig.folder / "program.json").write_bytes(program().json)
    interfaces = [word for port in PORTS for word in ("-i", f"{port}@sw{port}")]
    command = [*switch, *interfaces, "--notifications-addr", "ipc://notes", "program.json", "--", *flags]
    with rig.spawn(command, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + PATIENCE_S
            while ":9090" not in rig.run("ss -Hltn"):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def play(rig, switch, cli_command):
    with (
        running(rig, switch, "--enable-swap"),
        rig.spawn(cli_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cli,
    ):
        text = ask(cli)
        for line in (FOLDER / "commands.txt").read_text().splitlines():
            if line.startswith("# send "):
                test, a, b = line.split()[2:]
                sent = probe(test, int(a, 0), int(b, 0))
                frames = cross(rig, sent)
                assert all(
                    frame == probe(test, int(a, 0), int(b, 0), result_of(frame)) for _, frame in frames
                )
                answers = ", ".join(f"{result_of(frame):#x} on port {port}" for port, frame in frames)
                text += f"{line}: {answers or 'nothing'}\n"
            elif line and not line.startswith("#"):
                text += f"> {line}\n{ask(cli, line)}"
        cli.communicate()
    text = re.sub(r"(?<=Life: )\d+|(?<=get_time_elapsed\n)\d+|(?<=get_time_since_epoch\n)\d+", "TIME", text)
    # BMv2 reads a port's state in /sys, which doesn't show the rig's namespace.
    text = re.sub(r"(?<=sw\d) +(UP|DOWN)", " STATE", text)
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())
