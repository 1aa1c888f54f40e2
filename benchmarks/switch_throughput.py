"""iperf3 and a flood of 64-byte frames through one switch: the built-in one, and BMv2 if it is on PATH.

    python benchmarks/switch_throughput.py [--rounds N] [--seconds S]

Both switches run the same JSON, by turns, in namespaces of the benchmark's own. The exit status is 1 if a
median ratio is below its goal.
"""

import argparse
import ctypes
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from closlab.programs import P4C, load_program
from closlab.support.native import build_library
from closlab.support.real_tools import real_tool
from closlab.targets.mininet.network import namespace_of
from closlab.targets.mininet.requirements import sandbox_command, search_path

BMV2 = "simple_switch_grpc"
BUILT_IN = "built-in"
TCP_GOAL, FLOOD_GOAL = 2, 8
GRPC_PORT, IPERF_PORT, FLOOD_PORT = 9559, 5201, 9
FLOOD_SOURCE = Path(__file__).with_name("flood.c")
FLOOD_PAYLOAD = bytes(18)  # with Ethernet's, IP's and UDP's headers and the FCS, 64 bytes


class Figures(NamedTuple):
    """`*_cpu_us` is the switch's processor time for each frame delivered, which other load disturbs less."""

    tcp_gbps: float
    tcp_cpu_us: float
    flood_kpps: float
    flood_cpu_us: float


class Host:
    """A namespace with one interface, whose other end, `port<number>`, is in the benchmark's."""

    def __init__(self, number: int, other: int) -> None:
        self.address, self.mac = f"10.0.0.{number}", f"02:00:00:00:00:0{number}"
        holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        self._process = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout
        self._process.stdout.readline()
        self.pid = self._process.pid
        _run(f"ip link add port{number} up type veth peer name eth0 netns {self.pid}")
        with namespace_of(self.pid):
            _run(f"ip link set eth0 address {self.mac} up")
            _run(f"ip address add {self.address}/24 dev eth0")
            _run(f"ip neigh add 10.0.0.{other} lladdr 02:00:00:00:00:0{other} dev eth0")
            _run("ethtool --offload eth0 tx off rx off sg off tso off gso off")

    def frames_received(self) -> int:
        return int(Path(f"/proc/{self.pid}/net/dev").read_text().partition("eth0:")[2].split()[1])


def _run(command: str) -> str:
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


def _cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _listens(pid: int, port: int) -> bool:
    tables = (path.read_text() for path in Path(f"/proc/{pid}/net").glob("tcp*"))
    return any(re.search(rf":{port:04X} 0+:0000 0A ", table) for table in tables)


@contextmanager
def _server(command: list[str], port: int) -> Iterator[int]:
    """Gives the process id once the command listens on a TCP port."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        while not _listens(process.pid, port):
            time.sleep(0.05)
            if process.poll() is not None:
                raise SystemExit(f"{command[0]} ended with status {process.returncode}")
        yield process.pid
    finally:
        process.kill()
        process.wait()


def _tcp(sender: Host, receiver: Host, seconds: int) -> float:
    with _server(["nsenter", f"--net=/proc/{receiver.pid}/ns/net", "iperf3", "-s"], IPERF_PORT):
        with namespace_of(sender.pid):
            report = json.loads(_run(f"iperf3 -c {receiver.address} -t {seconds} --json"))
        return float(report["end"]["sum_received"]["bits_per_second"]) / 1e9


def _flood(sender: Host, receiver: Host, seconds: int) -> float:
    library = ctypes.CDLL(str(build_library("flood", {"flood.c": FLOOD_SOURCE.read_text()}, ["flood.c"])))
    frame = bytes(
        Ether(src=sender.mac, dst=receiver.mac)
        / IP(src=sender.address, dst=receiver.address)
        / UDP(dport=FLOOD_PORT)
        / FLOOD_PAYLOAD
    )
    with namespace_of(sender.pid):
        source = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        source.bind(("eth0", 0))
    with namespace_of(receiver.pid):
        sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    with source, sink:
        sink.bind(("", FLOOD_PORT))  # or the host would answer with ICMP
        before, start = receiver.frames_received(), time.monotonic()
        while time.monotonic() - start < seconds:
            if library.send_batch(source.fileno(), frame, len(frame)) < 0:
                raise SystemExit("the flood could not be sent")
        return (receiver.frames_received() - before) / (time.monotonic() - start) / 1e3


def _measure(command: list[str], sender: Host, receiver: Host, seconds: int) -> Figures:
    def with_cost(load: Callable[[Host, Host, int], float]) -> tuple[float, float]:
        cpu_s, frames = _cpu_s(pid), sender.frames_received() + receiver.frames_received()
        rate = load(sender, receiver, seconds)
        frames = sender.frames_received() + receiver.frames_received() - frames
        return rate, (_cpu_s(pid) - cpu_s) * 1e6 / frames

    with _server(command, GRPC_PORT) as pid:
        return Figures(*with_cost(_tcp), *with_cost(_flood))


def _compare(program: Path, rounds: int, seconds: int) -> int:
    _run("ip link set lo up")
    _run("mount -t sysfs sysfs /sys")  # BMv2 looks for its interfaces there
    sender, receiver = Host(1, other=2), Host(2, other=1)
    flags = ["-i", "1@port1", "-i", "2@port2", str(program)]
    commands = {BUILT_IN: [sys.executable, "-m", "closlab", "switch", *flags]}
    if path := real_tool(BMV2):
        commands[BMV2] = [path, "--notifications-addr", f"ipc://{program.parent}/notices", *flags]
    results: dict[str, list[Figures]] = {name: [] for name in commands}
    print(f"{'':20}{'TCP Gb/s':>12}{'CPU us/frame':>14}{'flood kpps':>12}{'CPU us/frame':>14}")
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append(figures := _measure(command, sender, receiver, seconds))
            print(f"{name:20}" + "{:12.2f}{:14.2f}{:12.1f}{:14.2f}".format(*figures), flush=True)
    if BMV2 not in results:
        print(f"{BMV2} is not on PATH, so there is nothing to compare with")
        return 0
    pairs = list(zip(results[BUILT_IN], results[BMV2], strict=True))
    tcp = [ours.tcp_gbps / theirs.tcp_gbps for ours, theirs in pairs]
    flood = [ours.flood_kpps / theirs.flood_kpps for ours, theirs in pairs]
    for name, ratios, goal in (("TCP", tcp, TCP_GOAL), ("flood", flood, FLOOD_GOAL)):
        print(
            f"{name}: {median(ratios):.1f} times BMv2 ({min(ratios):.1f} to {max(ratios):.1f}; goal {goal})"
        )
    return int(median(tcp) < TCP_GOAL or median(flood) < FLOOD_GOAL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each measurement")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["PATH"] = search_path()
    if not (options.inside and os.getpid() == 1):
        return subprocess.call([*sandbox_command(iperf3=True), sys.executable, *sys.argv, "--inside"])
    compiled = load_program(Path(__file__).with_suffix(".p4"), "p4c" if real_tool(P4C) else "builtin")
    with tempfile.TemporaryDirectory(prefix="closlab-") as folder:
        program = Path(folder, "program.json")
        program.write_bytes(compiled.json)
        return _compare(program, options.rounds, options.seconds)


if __name__ == "__main__":
    sys.exit(main())
