"""Command files as a scenario's `entries`."""

from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from closlab.controller.runtime import Client, Schema
from closlab.controller.runtime.entries_file import read_entries
from closlab.errors import InputError
from closlab.switch.bench import Bench
from closlab.switch.p4runtime import Service
from closlab.switch.p4runtime.direct import DirectChannel
from closlab.thrift.cli import COMMANDS
from closlab.thrift.cli.session import CommandError
from tests.scenarios import flow, scenario
from tests.thrift.transcript import FOLDER, probe, program, result_of

ROUTER = Path(__file__).parents[1] / "fabric" / "own" / "router.p4"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "s1-commands.txt").write_text(text, encoding=encoding)
        return read_entries(path, Schema.of(program().p4info))

    return read


def loaded(entities):
    """Returns the `send` of a fresh switch to which P4Runtime has written these."""
    bench = Bench()
    service = Service(bench, 0)
    with closing(Client(partial(DirectChannel, service))) as client:
        client.become_primary()
        client.install(program().p4info, program().json)
        client.load(*entities)
    bench.service = service
    return lambda *args: [(port, result_of(frame)) for port, frame in bench.send(0, probe(*args))]


def test_a_file_leaves_a_switch_as_the_same_commands_do_over_thrift(switch, read):
    text, compared = "", 0
    for line in (FOLDER / "commands.txt").read_text().splitlines():
        name, *words = line.split() or ["#"]
        if words[:1] == ["send"] and words[1] not in ("REGISTER", "METER"):  # packets change those
            frame = (words[1], int(words[2], 0), int(words[3], 0))
            assert sorted(loaded(read(text))(*frame)) == sorted(switch.send(*frame)), line
            compared += 1
        elif name != "#" and COMMANDS[name].effect == "writes" and "indirect_set_default" not in name:
            try:
                switch.run(line)
            except CommandError:
                with pytest.raises(InputError, match=rf"s1-commands.txt:{text.count(chr(10)) + 1}: "):
                    read(text + line)
            else:
                text += "" if name == "meter_set_rates" else f"{line}\n"
    assert compared > 50


def test_registers_and_meters(read):
    send = loaded(
        read("""
            register_write cells 1 7
            register_write cells 2 9
            register_reset cells
            register_write cells 2 -1  // cut to 12 bits
            meter_array_set_rates policer 0:1 0:2
            table_add policed police 1 =>
            meter_array_set_rates limit 0:2 0:2
            table_add policed police 2 =>
            meter_set_rates limit 0 0:1 0:1
            table_dump policed
        """)
    )
    assert send("REGISTER", 1) + send("REGISTER", 2) == [(2, 0), (2, 0xFFF)]
    assert [send("METER", 1)[0][1] for _ in range(3)] == [0, 1, 2]
    assert [send("METER", 0, b)[0][1] for b in (1, 1, 2, 2, 2)] == [0, 2, 0, 0, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_may_be_saved_by_any_editor(read, encoding):
    typed = "# für Süd\r\n\r\n\ttable_add  routes answer\u00a010.0.0.0/8 => 7 1 # später \r\n"
    assert loaded(read(typed, encoding))("LPM", 10 << 24) == [(7, 1)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("table_ad routes", "did you mean 'table_add'"),
        ("table_add route answer 0/0 => 1 1", "did you mean 'routes'"),
        ("table_add routes answer 10.0.0.0 => 1 1", "write VALUE/LENGTH"),
        ("table_add routes answer 10.0.0.256/8 => 1 1", "or an IPv4 address"),
        ("table_add routes answer 0/0 => 1", "needs 2 parameters: port, result"),
        ("table_add routes answer 0/0 => 600 1", r"does not fit in bit<9>"),
        ("table_add acl answer 0&&&0 0->9 0&&&0 1 => 1 1", "must end with a priority"),
        ("table_add acl answer 0&&&0 0->9 1&&&1 1 => 1 1 1", "is optional"),
        ("table_delete routes 0", "no earlier line"),
        ("meter_set_rates policer 0 0.0000005:1 1:1", "not 0.5"),
        ("register_write cells 1", "write register_write REGISTER INDEX VALUE"),
        ("set_queue_rate 100", "set link rates"),
        ("set_crc32_parameters calc_0 1 2 3 true true", "P4Runtime has no way"),
        ("table_indirect_set_default by_member 0", "can't be a default"),
        ("shell ls", "not supported"),
    ],
)
def test_a_fault_has_its_file_line_and_cause(read, line, words):
    with pytest.raises(InputError, match=f"s1-commands.txt:3: .*{words}"):
        read(f"# a comment\n\n{line}\n")


def check_a_run(run, target, folder):
    """The spine reaches leaf1 only if every line is carried out in order."""
    (folder / "spine0.txt").write_text("""
        table_add routes forward 10.0.0.1/24 => 1
        table_add routes forward 10.0.1.0/24 => 1
        table_modify routes forward 1 => 2
        counter_write bytes 2 1000 0
    """)
    topology = {"kind": "leaf-spine", "leaves": 2, "spines": 1, "hosts_per_leaf": 2}
    nodes = {"spine*": {"program": f"{ROUTER}", "entries": f"{folder}/{{node}}.txt"}}
    settings = {"nodes": nodes, "measure": {"counters": ["MyIngress.bytes"]}}
    result = run(scenario(topology, flow("h0", "h2", 3 * 4096), **settings), target, compiler="builtin")
    assert result.complete
    assert result.counters["MyIngress.bytes"]["spine0"]["2"]["packets"] == 1003


def test_in_a_run(target, run, tmp_path):
    check_a_run(run, target, tmp_path)


@pytest.mark.mininet
@pytest.mark.bmv2
def test_in_a_run_on_bmv2(run, tmp_path):
    check_a_run(run, "bmv2", tmp_path)
