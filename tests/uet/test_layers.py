"""The Scapy layers against bytes that are written out from the layouts, and a NIC's frames against the layers."""

import pytest
from scapy.layers.inet import IP, UDP
from scapy.packet import Raw
from scapy.utils import rdpcap

from closlab.uet_layers import (
    Pds,
    PdsAck,
    PdsControl,
    PdsNack,
    PdsRequest,
    SesRequest,
    SesResponse,
    SesResponseWithData,
)
from tests.scenarios import flow, scenario, star

IDS = {"source_id": 5, "destination_id": 6}
SES = {
    "message_id": 1,
    "generation": 2,
    "job_id": 3,
    "process_id": 4,
    "resource_index": 5,
    "buffer_offset": 6,
}
SES |= {"initiator": 7, "key": 8, "message_length": 11}
SES_MIDDLE = "0001 02 000003 0004 0005 0000000000000006 00000007 0000000000000008"
ACK = {"flags": "marked", "ack_psn_offset": -2, "cumulative_psn": 4, **IDS}
SACK = {**ACK, "max_psn_range": 7, "sack_offset": 8, "sack_bitmap": 9, "out_of_order": 13}

LAYOUTS = [
    (PdsRequest, {"flags": "resent+ack_wanted", "clear_psn_offset": -3, "psn": 4, **IDS},
     "1198 fffd 00000004 0005 0006"),
    (PdsRequest, {"flags": "syn", "info": 1, "psn_offset": 0x234}, "1184 0000 00000000 0000 1234"),
    (PdsRequest, {"type": 13, "cc_id": 7, "credit_target": 8}, "6980 0000 00000000 0000 0000 07 000008"),
    (PdsAck, {"type": 7, **ACK}, "3820 fffe 00000004 0005 0006"),
    (PdsAck, {**SACK, "service_time": 10, "restore_window": 1, "window_penalty": 11, "received": 12},
     "4020 fffe 00000004 0005 0006 00 07 0008 0000000000000009 000a 8b 00000c 000d"),
    (PdsAck, {**SACK, "cc_type": 1, "credit": 10},
     "4020 fffe 00000004 0005 0006 10 07 0008 0000000000000009 00000a 000000 000d"),
    (PdsNack, {"flags": "resent", "code": 2, "vendor_code": 3, "psn": 4, **IDS, "value": 7},
     "5010 02 03 00000004 0005 0006 00000007"),
    (PdsControl, {"subtype": 7, "cookie": 3, "psn": 4, **IDS, "value": 7}, "5b80 0003 00000004 0005 0006 00000007"),
    (SesRequest, {**SES, "flags": "first", "header_data": 9}, f"01 01 {SES_MIDDLE} 0000000000000009 0000000b"),
    (SesRequest, {**SES, "opcode": 5, "flags": "last", "payload_length": 9, "message_offset": 10},
     f"05 02 {SES_MIDDLE} 00000009 0000000a 0000000b"),
    (SesResponse, {"list": 1, "opcode": 2, "message_id": 3, "generation": 4, "job_id": 5, "modified_length": 6},
     "42 01 0003 04 000005 00000006"),
    (SesResponseWithData, {"message_id": 3, "job_id": 4, "request_message_id": 5, "payload_length": 6,
                           "modified_length": 7, "message_offset": 8},
     "02 01 0003 00 000004 0005 0006 00000007 00000008"),
]  # fmt: skip


@pytest.mark.parametrize(("layer", "fields", "digits"), LAYOUTS)
def test_a_header_is_built_and_decoded_as_it_is_laid_out(layer, fields, digits):
    assert bytes(layer(**fields)) == bytes.fromhex(digits)
    decoded = (Pds if issubclass(layer, Pds) else layer)(bytes.fromhex(digits))
    assert type(decoded) is layer and {name: decoded.getfieldval(name) for name in fields} == fields


def test_other_traffic_to_the_same_port_stays_raw():
    assert type(UDP(bytes(UDP(sport=1, dport=4793) / bytes(20))).payload) is Raw


def capture(run, link, *workloads, target="virtual", **nic):
    result = run(scenario(star(5), *workloads, nic={"transport": "uet", **nic}), target, pcap=True)
    assert result.complete
    return result, [*rdpcap(str(result.folder / "pcap" / f"{link}-leaf0.pcap"))]


def test_a_message_and_its_acks_decode_field_by_field(run, target):
    size = 8 * 4096 + 100
    _, frames = capture(run, "h0", flow("h0", "h1", size), target=target)
    requests, acks = ([frame for frame in frames if layer in frame] for layer in (PdsRequest, PdsAck))
    assert len(frames) == len(requests) + len(acks) and all(
        frame[IP].proto == 17 for frame in frames
    )  # no ICMP
    first = requests[0].psn
    assert [len(frame) for frame in requests] == [98 + 4096] * 8 + [98 + 100]
    for place, frame in enumerate(requests):
        pds, ses = frame[PdsRequest], frame[SesRequest]
        assert (frame[UDP].dport, frame[UDP].chksum, frame[IP].tos) == (4793, 0, 10 << 2 | 2)
        assert (pds.type, pds.next_header, pds.psn, pds.psn + pds.clear_psn_offset) == (
            2,
            3,
            first + place,
            first - 1,
        )
        assert pds.flags == ("ack_wanted" if place == 8 else 0)
        assert (ses.opcode, ses.message_id, ses.buffer_offset, ses.message_length) == (1, 0, 0, size)
        assert ses.flags == {0: "first", 8: "last"}.get(place, 0)
        assert not place or (ses.payload_length, ses.message_offset) == (len(frame) - 98, 4096 * place)
    assert [frame.cumulative_psn - first for frame in acks] == [0, 4, 8]
    for frame in acks:
        ack, request = frame[PdsAck], requests[frame.cumulative_psn - first]
        on_wire = sum(len(each) + 24 for each in requests if each.psn <= ack.cumulative_psn)
        assert (len(frame), frame[UDP].sport) == (42 + 32, request[UDP].sport)
        assert (ack.source_id, ack.destination_id) == (request.destination_id, request.source_id)
        assert (ack.type, ack.flags, ack.ack_psn_offset, ack.cc_type, ack.sack_bitmap) == (8, 0, 0, 0, 0)
        assert (ack.received, ack.out_of_order) == (-(-on_wire // 256), 0)


def test_trimmed_packets_nacks_and_bitmaps_decode_and_agree(run):
    result, frames = capture(run, "h0", {"kind": "incast", "size": "64KB"})
    trimmed = [frame for frame in frames if PdsRequest in frame and SesRequest not in frame]
    assert len(trimmed) == result.totals["trimmed"] > 0
    shapes = {(len(frame), frame[IP].len, frame[IP].tos >> 2) for frame in trimmed}
    assert shapes == {(60, 46, 14)} and trimmed[0][UDP].len == 8 + 12 + 44 + 4096
    nacks = [(frame.psn, frame[UDP].sport, frame[PdsNack].code) for frame in frames if PdsNack in frame]
    assert nacks == [(frame.psn, frame[UDP].sport, 2) for frame in trimmed]
    arrived, selected = set(), 0
    for frame in frames:
        if SesRequest in frame:
            arrived.add((frame[IP].src, frame.psn))
        elif PdsAck in frame:
            bits = [bit for bit in range(64) if frame.sack_bitmap >> bit & 1]
            named = [frame.ack_psn_offset, *(frame.sack_offset + bit for bit in bits)]
            assert {(frame[IP].dst, frame.cumulative_psn + offset) for offset in named} <= arrived
            selected += len(bits)
    assert selected


def test_a_read_decodes_field_by_field(run, target):
    """Two messages, of two packets and of one."""
    _, frames = capture(run, "h0", flow("h0", "h1", 5000 + 300, verb="read", burst=5000), target=target)
    requests, data = (
        [each for each in frames if layer in each] for layer in (SesRequest, SesResponseWithData)
    )
    first = requests[0].psn
    assert [
        (len(each), each[IP].tos, each.psn - first, each[PdsRequest].flags, each[SesRequest].flags)
        for each in requests
    ] == [(98, 48 << 2, place, "ack_wanted", "first+last") for place in (0, 1)]
    asked = [(each.opcode, each.message_id, each.buffer_offset, each.message_length) for each in requests]
    assert asked == [(2, 0, 0, 5000), (2, 1, 5000, 300)]
    acks = [each for each in frames if PdsAck in each and each[PdsAck].type == 7]
    assert [(len(each), each[IP].len, each.cumulative_psn - first) for each in acks] == [
        (60, 40, 0),
        (60, 40, 1),
    ]
    assert {(each.source_id, each[IP].src) for each in acks + data} == {
        (requests[0].destination_id, data[0][IP].src)
    }
    assert [
        (
            len(each) - 74,
            each.payload_length,
            each.request_message_id,
            each.message_offset,
            each.modified_length,
        )
        for each in data
    ] == [(4096, 4096, 0, 0, 5000), (904, 904, 0, 4096, 5000), (300, 300, 1, 0, 300)]


def test_credits_and_their_targets_decode(run):
    _, frames = capture(run, "h0", flow("h0", "h1", 50 * 4096), congestion_control="rccc")
    requests = [frame for frame in frames if PdsRequest in frame]
    credits = [frame.value >> 8 for frame in frames if PdsControl in frame and frame.subtype == 7]
    assert {(frame[PdsRequest].type, len(frame)) for frame in requests} == {(13, 102 + 4096)}
    assert credits == sorted(credits) and credits[-1] >= requests[-1].credit_target > 0
