"""Runs frames through real BMv2, in a network namespace of its own because its Thrift listens everywhere."""

import contextlib
import os
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from closlab.support.real_tools import real_tool

TOOLS = ("p4c-bm2-ss", "simple_switch", "simple_switch_CLI", "unshare", "nsenter")
INPUT_PORT = 7
PORTS = range(INPUT_PORT + 1)

_PCAP_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
_RECORD = struct.Struct("=IIII")
_PATIENCE_S = 30

# Brings loopback up (SIOCSIFFLAGS) and becomes the switch.
_START = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execvp(sys.argv[1], sys.argv[1:])
"""


def obstacle() -> str | None:
    """Why BMv2 can't be run here, if it can't."""
    if missing := [tool for tool in TOOLS if not real_tool(tool)]:
        return f"not on PATH: {', '.join(missing)}"
    if subprocess.run(["unshare", "-Urn", "true"], capture_output=True).returncode:
        return "this user can't make network namespaces"
    return None


def _frames(path: Path) -> Iterator[bytes]:
    data, start = path.read_bytes(), len(_PCAP_HEADER)
    while start + _RECORD.size <= len(data):
        size = _RECORD.unpack_from(data, start)[2]
        start += _RECORD.size + size
        if start <= len(data):
            yield data[start - size : start]


def _wait_for(condition: Callable[[], object], switch: subprocess.Popen) -> bool:
    deadline = time.monotonic() + _PATIENCE_S
    while not condition():
        if switch.poll() is not None or time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def run_on_bmv2(
    folder: Path, json: bytes, commands: list[str], frames: list[bytes], count: int
) -> list[tuple[int, bytes]]:
    """The (port, frame) pairs that leave, once `count` have and no more follow. `commands` are the CLI's."""
    (folder / "program.json").write_bytes(json)
    for port in PORTS[:-1]:
        (folder / f"{port}_in.pcap").write_bytes(_PCAP_HEADER)
    os.mkfifo(folder / f"{INPUT_PORT}_in.pcap")
    feed = os.open(folder / f"{INPUT_PORT}_in.pcap", os.O_RDWR)
    os.write(feed, _PCAP_HEADER)
    command = ["unshare", "-Urn", sys.executable, "-c", _START, "simple_switch", "--use-files", "0"]
    command += [word for port in PORTS for word in ("-i", f"{port}@{port}")]
    command += ["--notifications-addr", "ipc://notifications", "program.json"]
    log = folder / "switch.log"

    def outputs() -> list[tuple[int, bytes]]:
        return [(port, frame) for port in PORTS for frame in _frames(folder / f"{port}_out.pcap")]

    def is_listening() -> bool:
        in_namespace = "Adding interface" in log.read_text()
        return in_namespace and any(
            ":2382 " in path.read_text() for path in Path(f"/proc/{switch.pid}/net").glob("tcp*")
        )  # port 9090

    with contextlib.ExitStack() as stack:
        pipe, output = stack.enter_context(open(feed, "wb")), stack.enter_context(log.open("wb"))
        switch = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=output, stderr=output))
        stack.callback(switch.kill)
        assert _wait_for(is_listening, switch), log.read_text()
        cli = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", str(switch.pid), "simple_switch_CLI"]
        script = "\n".join(["set_queue_depth 1000000", *commands, ""])
        said = subprocess.run(cli, input=script, capture_output=True, text=True, timeout=_PATIENCE_S)
        assert not said.returncode and not any(word in said.stdout for word in ("Error", "Invalid")), said
        # The reader keeps one frame in hand until the next comes, or the pipe closes.
        for frame in frames:
            pipe.write(_RECORD.pack(0, 0, len(frame), len(frame)) + frame)
        pipe.close()
        _wait_for(lambda: len(outputs()) >= count, switch)
        time.sleep(0.3)
        assert switch.poll() is None, log.read_text()
        return outputs()
