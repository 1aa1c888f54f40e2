import re

import pytest

from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from tests.standalone.rig import MEASURE, PROGRAM, frame

pytestmark = pytest.mark.mininet


def line_of(words):
    return next(number for number, line in enumerate(PROGRAM.read_text().splitlines(), 1) if words in line)


def test_the_log_has_each_step_in_bmv2s_words_with_its_source_line(rig):
    rig.start("--log-file", "log")
    rig.client.install(rig.program.p4info, rig.program.json)  # the log follows a new program
    rig.wire(7, 0)
    rig.wire(0, 7)
    rig.ends[2].send(frame())
    assert rig.cross(frame(MEASURE, b"\x05")) == []
    rig.client.entries("wires")  # this waits for the pass to be logged
    text = (rig.folder / "log.txt").read_text()
    packets = {}
    prefix = r"\[\d\d:\d\d:\d\d\.\d{3}\] \[bmv2\] \[[TDE]\] \[thread \d+\] \[(\d)\.0\] \[cxt 0\] "
    for number, step in re.findall(rf"^{prefix}(.*)", text, re.MULTILINE):
        packets.setdefault(number, []).append(step)
    by_ending = {steps[-1]: steps for steps in packets.values()}
    assert "Table 'In.wires': miss" in by_ending["Dropping packet at the end of ingress"]
    probe = by_ending["Priority out of range, dropping packet"]
    assert f"wires.p4({line_of('packet.extract(hdr.probe)')}) Extracting header 'probe'" in probe
    assert f'wires.p4({line_of("std.priority =")}) Condition "hdr.probe.isValid()" is true' in probe
    expected = [
        "Processing packet received on port 0",
        "Table 'In.wires': hit with handle 1",
        "Action entry is In.forward - 7,",
        f"wires.p4({line_of('action forward')}) Primitive std.egress_spec = port "
        "(standard_metadata.egress_spec is now 7)",
        "Egress port is 7",
    ]
    assert [
        step for step in by_ending["Transmitting packet of size 26 out of port 7"] if step in expected
    ] == expected
    assert re.search(r"Looking up key:\n\* \S*ingress_port *: 0002\n", text)


def test_without_a_pipeline_the_error_is_bmv2s(rig):
    rig.start(program=False)
    with pytest.raises(StatusError, match="No forwarding pipeline config set for this device") as refusal:
        rig.client.channel.get_pipeline(p4r.GetForwardingPipelineConfigRequest(device_id=3))
    assert refusal.value.code == Code.FAILED_PRECONDITION
