"""BMv2's priorities, depths and rates, and its ports. A course's Thrift modules set them."""

import sys

import pytest

from closlab.p4tools.stand_ins.client_modules import client_modules
from tests.standalone.rig import MEASURE, frame

pytestmark = pytest.mark.mininet

_CLIENT = """
import bmpy_utils
from bm_runtime.standard import Standard
from bm_runtime.standard.ttypes import *
from sswitch_runtime import SimpleSwitch

services = [("standard", Standard.Client), (None, None), ("simple_switch", SimpleSwitch.Client)]
standard, _, switch = bmpy_utils.thrift_connect("localhost", 9090, services)
"""


def probe(priority, size=1000):
    return frame(MEASURE, bytes([priority]) + bytes(size))


def call(rig, code):
    for name, text in {**client_modules(), "script.py": _CLIENT + code}.items():
        (rig.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (rig.folder / name).write_text(text)
    return rig.run(f"{sys.executable} {rig.folder}/script.py")


def test_a_high_priority_frame_overtakes_on_a_shaped_interface(rig):
    rig.start("--priority-queues", "8")
    rig.run("tc qdisc add dev sw7 root tbf rate 200kbit burst 2000 limit 10mb")  # 25 frames a second
    for priority in [0] * 60 + [7]:
        rig.ends[0].send(probe(priority))
    # The token bucket lets two by and the kernel holds two. The socket's usual buffer would take all 60.
    assert 7 in [rig.ends[7].recv(2000)[14] for _ in range(12)]


def test_a_priority_without_a_queue_is_dropped_and_the_switch_says_why(rig):
    rig.start("--priority-queues", "3")
    assert {each[14] for each in rig.cross(*map(probe, range(8)))} == {0, 1, 2}
    assert "larger --priority-queues" in rig.process.stderr.readline()


def test_each_queue_has_its_own_rate_and_depth(rig):
    rig.start("--priority-queues", "2")
    call(rig, "switch.set_egress_priority_queue_rate(7, 1, 10); switch.set_egress_queue_depth(7, 4)")
    for priority in [1] * 20 + [0]:
        rig.ends[0].send(probe(priority))
    arrived = [rig.ends[7].recv(2000) for _ in range(6)]
    assert 0 in [each[14] for each in arrived[:5]]  # it didn't wait for the higher queue's turn
    slow = [each for each in arrived if each[14]]
    left_us = [int.from_bytes(each[:6], "big") for each in slow]
    assert [time_us - left_us[0] for time_us in left_us] == [0, 100_000, 200_000, 300_000, 400_000]
    assert [int.from_bytes(each[6:12], "big") for each in slow] == [0, 0, 1, 2, 3]  # the first left at once
    call(rig, "switch.set_all_egress_queue_rates(0)")
    assert len(rig.cross()) < 5  # the others were dropped

    call(rig, "switch.set_all_egress_queue_rates(1)")
    for _ in range(4):
        rig.ends[0].send(probe(1))
    rig.client.install(rig.program.p4info, rig.program.json)  # this drops what is held back
    rig.wire(0, 7)
    call(rig, "switch.set_all_egress_queue_rates(0)")
    assert len(rig.cross()) < 4


def test_ports_come_and_go_and_refusals_reach_the_client(rig):
    rig.start()
    said = call(
        rig,
        """
standard.bm_dev_mgr_remove_port(7)
standard.bm_dev_mgr_add_port("sw7", 300, "")
print([(port.port_num, port.iface_name) for port in standard.bm_dev_mgr_show_ports()])
exact = BmMatchParam(type=BmMatchParamType.EXACT, exact=BmMatchParamExact(bytes(2)))
entry = standard.bm_mt_get_entry_from_key(0, "In.wires", [exact], BmAddEntryOptions(priority=0))
standard.bm_mt_modify_entry(0, "In.wires", entry.entry_handle, "In.forward", [(300).to_bytes(2, "big")])
try:
    standard.bm_mt_delete_entry(0, "In.wires", 99)
except InvalidTableOperation as error:
    print(TableOperationErrorCode._VALUES_TO_NAMES[error.code])
""",
    )
    assert said == "[(0, 'sw0'), (2, 'sw2'), (300, 'sw7')]\nINVALID_HANDLE\n"
    assert rig.cross(frame()) == [frame()]
