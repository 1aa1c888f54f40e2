import random
import re
import signal
import socket
import struct
import sys
import time
from pathlib import Path

import grpc
import pytest

from closlab.proto import p4i
from closlab.support.status import StatusError
from tests.standalone.rig import LOG, MEASURE, PATIENCE_S, PLAIN, frame

pytestmark = pytest.mark.mininet

_SOL_PACKET, _PACKET_AUXDATA = 263, 8


def numbered(count, size=46, ether_type=PLAIN):
    return [frame(ether_type, number.to_bytes(size, "big")) for number in range(count)]


def pcap_frames(path):
    data, frames = path.read_bytes()[24:], []
    while data:
        seconds, _, length, _ = struct.unpack_from("IIII", data)
        assert abs(seconds - time.time()) < 3600
        frames.append(data[16 : 16 + length])
        data = data[16 + length :]
    return frames


def test_frames_of_any_size_cross_in_order(rig):
    rig.start()
    sizes = random.Random(1).choices([0, 46, 1500, *range(1950, 2040), 9000], k=3000)
    frames = [frame(payload=bytes([number % 256]) * size) for number, size in enumerate(sizes)]
    for first in range(0, len(frames), 20):  # enough to go round the ring
        assert rig.cross(*frames[first : first + 20]) == frames[first : first + 20]


def test_a_frame_that_another_program_sends_through_a_port_enters_the_switch(rig):
    rig.start()
    (rig.folder / "inject.py").write_text(
        f"import socket\nsocket.socket(socket.AF_PACKET, socket.SOCK_RAW).sendto({frame()!r}, ('sw0', 0))"
    )
    rig.run(f"{sys.executable} {rig.folder}/inject.py")
    assert rig.cross() == [frame()]


def test_vlan_tags_are_put_back(rig):
    rig.start("--pcap")
    rig.ends[7].setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
    tags = [(0x8100, 0xA005, 46), (0x8100, 0, 46), (0x88A8, 7, 46), (0x8100, 9, 5000)]
    frames = [frame(kind, struct.pack("!HH", tag, PLAIN) + bytes(size)) for kind, tag, size in tags]
    for (kind, tag, size), tagged in zip(tags, frames, strict=True):
        rig.ends[0].send(tagged)
        untagged, [(_, _, facts)], _, _ = rig.ends[7].recvmsg(9000, 64)
        assert untagged == frame(payload=bytes(size))
        assert struct.unpack_from("HH", facts, 16) == (tag, kind)
    assert pcap_frames(rig.folder / "sw0_in.pcap") == pcap_frames(rig.folder / "sw7_out.pcap") == frames
    assert pcap_frames(rig.folder / "sw0_out.pcap") == pcap_frames(rig.folder / "sw7_in.pcap") == []


def test_a_shaped_interface_fills_a_queue_of_64_packets(rig):
    rig.start()
    rig.run("tc qdisc add dev sw7 root tbf rate 2mbit burst 2000 limit 10mb")
    for each in numbered(600, 1000, MEASURE):
        rig.ends[0].send(each)
    arrived = [rig.ends[7].recv(2000) for _ in range(100)]  # now the queue has room for one more
    depths = [int.from_bytes(each[6:12], "big") for each in arrived + rig.cross()]
    assert (depths[0], max(depths)) == (0, 63)
    assert len(depths) < 600


def test_timestamps_are_microseconds(rig):
    rig.start()
    wall_us, stamps = [], []
    for _ in range(2):
        wall_us.append(time.monotonic() * 1e6)
        stamps += [int.from_bytes(each[:6], "big") for each in rig.cross(frame(MEASURE))]
        wall_us.append(time.monotonic() * 1e6)
        time.sleep(0.05)
    assert (wall_us[2] - wall_us[1]) / 2 < stamps[1] - stamps[0] < (wall_us[3] - wall_us[0]) * 2


def test_cpu_and_drop_ports(rig):
    rig.start("--cpu-port", "255", "--drop-port", "2")
    rig.wire(2, 255)
    rig.wire(255, 7)
    rig.ends[2].send(frame())
    assert rig.client.next_event(PATIENCE_S).payload == frame()
    rig.client.packet_out(frame(payload=b"from the CPU"))
    assert rig.ends[7].recv(2000) == frame(payload=b"from the CPU")

    for port in (2, 5, 300):  # the drop port, and two with no interface
        rig.client.modify(rig.client.table_entry("wires", {"ingress_port": 7}, "forward", {"port": port}))
        rig.ends[7].send(frame())
        assert rig.cross() == []
    rig.ends[2].setblocking(False)
    with pytest.raises(BlockingIOError):
        rig.ends[2].recv(2000)


def test_without_a_cpu_port_packet_outs_are_dropped(rig):
    rig.start()
    rig.client.set_default("wires", "forward", {"port": 7})
    rig.client.packet_out(frame())
    rig.client.become_primary()  # its answer follows the packet on the stream
    assert rig.cross() == []


def test_bad_input_leaves_it_up_with_its_tables(rig):
    rig.start()
    entries, (p4info, json) = rig.client.entries("wires"), (rig.program.p4info, rig.program.json)
    for bad in (b"{", b"[]", b"\xff" * 99, json[: len(json) // 2], json.replace(b'"exact"', b'"exotic"')):
        with pytest.raises(StatusError, match="bad device config"):
            rig.client.install(p4info, bad)
    wrong = p4i.P4Info.FromString(p4info.SerializeToString())
    wrong.tables[0].match_fields[0].bitwidth = 77
    with pytest.raises(StatusError, match="bad P4Info"):
        rig.client.install(wrong, json)
    with grpc.insecure_channel(rig.address) as channel:
        for method in ("Write", "SetForwardingPipelineConfig", "GetForwardingPipelineConfig"):
            with pytest.raises(grpc.RpcError) as refusal:
                channel.unary_unary(f"/p4.v1.P4Runtime/{method}")(b"\xff\xff\xff")
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert rig.cross(frame(MEASURE, b""), frame(0x8100, b"\0"), frame()) == [frame()]
    assert rig.client.entries("wires") == entries


def test_it_outlives_a_link_that_flaps_or_goes(rig):
    rig.start("--log-console")
    for change, news in (("set sw0 down", "0 is down"), ("set sw0 up", "0 is up"), ("del sw2", "2 is down")):
        rig.run(f"ip link {change}")
        assert rig.wait_for(f"port {news}")
    rig.ends[0].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
    assert rig.cross(frame(LOG)) == [frame(LOG)]
    assert rig.wait_for("a frame on port 0")


def test_a_flood_of_packet_ins_takes_bounded_memory(rig):
    def resident_pages():
        return int(Path(f"/proc/{rig.process.pid}/statm").read_text().split()[1])

    rig.start("--cpu-port", "255")
    rig.wire(2, 255)
    rig.client.close()
    before, big = resident_pages(), frame(payload=bytes(1500))
    for _ in range(150_000):
        rig.ends[2].send(big)
    assert resident_pages() - before < 5000
    assert rig.cross() == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_listens_on_loopback_and_a_signal_ends_it_cleanly(rig, number):
    (rig.folder / "wires.json").write_bytes(rig.program.json)
    said = rig.launch("wires.json", "--nanolog", "ipc://log", "--debugger", "--log-file", "log")
    assert said == "Server listening on 127.0.0.1:9559\n"
    listeners = rig.run("ss -Hltn").splitlines()
    assert sorted(re.search(r"127.0.0.1]?:(\d+)", line)[1] for line in listeners) == ["9090", "9559"]
    rig.process.send_signal(number)
    (note,) = rig.process.stderr.read().splitlines()
    assert rig.process.wait() == 0
    assert "ignoring --nanolog, --debugger" in note
    assert "port 7 is sw7" in (rig.folder / "log.txt").read_text()


def test_it_names_the_missing_privilege(rig):
    assert not rig.launch("--no-p4", wrapper=["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw"])
    assert rig.process.wait() == 2
    assert (
        "can't open sw0: Operation not permitted; run as root or with CAP_NET_RAW"
        in rig.process.stderr.read()
    )
