"""Each kind of file that closlab reads: a good one, and a function that takes it as far as the start of a run."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from closlab.compiler import compile_program
from closlab.controller.runtime import Schema
from closlab.controller.runtime.entries_file import read_entries
from closlab.errors import InputError
from closlab.optical.queue import read_jobs
from closlab.p4tools.stf.runner import run_test
from closlab.p4tools.stf.syntax import read_text
from closlab.prepare.setup import prepare
from closlab.programs import load_program
from closlab.scenario.loader import load_scenario
from closlab.switch.generator import generate
from closlab.switch.generator.document import WIDEST
from tests.fuzz.extremes import SCENARIOS
from tests.p4runtime.rig import builder
from tests.scenarios import flow, star
from tests.thrift.transcript import program
from tests.traffic.planning import planned
from tests.traffic.samples import (
    COLLECTIVE,
    COMPUTE,
    FLOWS,
    MATRIX,
    RECEIVE,
    SEND,
    SIMAI,
    TOPOLOGY,
    node,
    trace,
)

TESTS = Path(__file__).parents[1]
SCENARIO = """\
topology: {kind: leaf-spine, leaves: 2, spines: 2, hosts_per_leaf: 2, host_rate: 100Gbps, loss: 0.1%}
switch: &switch {balance: {kind: flowlet, gap: 20us}, buffer: 4MiB}
nodes: {"spine*": *switch}
nic: {mtu: 1024, recovery: selective}
workload:
  - {name: bulk, kind: permutation, size: 4MB}
  - kind: flows
    flows: [{src: h0, dst: h2, size: 1000, start: 3us}]
events: [{at: 10us, fail: spine0}]
"""
SUM = node(3, COLLECTIVE, [1], comm_type=0, comm_size=4000)


class Reader(NamedTuple):
    sample: bytes
    read: Callable[[Path], object]
    name: str = "file"


def _fabric(path: Path) -> object:
    return planned(str(path), flow("h1", "h3", 1))


def _flows(path: Path, **keys: str) -> object:
    return planned(star(6), {"kind": "file", "path": str(path), **keys})


def _sizes(path: Path) -> object:
    return planned(star(2), {"kind": "poisson", "cdf": str(path), "duration": "2us"})


def _chakra(path: Path) -> object:
    path.with_name("step.1.et").write_bytes(trace([node(1, RECEIVE, comm_src=0, comm_size=9000), SUM]))
    return planned(star(2), {"kind": "chakra", "path": str(path.with_name("step"))})


def _stf(path: Path) -> object:
    return run_test(load_program(TESTS / "stf" / "marker.p4").json, read_text(path))


def _p4(path: Path) -> object:
    program = compile_program(path).json
    try:
        return generate(program)
    except InputError as error:
        assert re.search(f"limit|{WIDEST}", str(error)), "the switch refuses what the compiler wrote"
        raise


def _json_of(program: Path) -> bytes:
    """Without the places in the source, which are most of it."""
    tree = json.loads(
        load_program(program).json, object_hook=lambda keys: {k: keys[k] for k in keys if k != "source_info"}
    )
    return json.dumps(tree, separators=(",", ":")).encode()


def more_samples(kind: str) -> list[bytes]:
    """For a long campaign to start from."""
    programs = [
        TESTS / "switch" / "programs" / f"{name}.p4" for name in ("externs", "layers", "lookups", "paths")
    ]
    if kind == "scenario":
        return [json.dumps(each).encode() for each in SCENARIOS]
    return [*map({"P4": Path.read_bytes, "JSON": _json_of}[kind], programs)] if kind in ("P4", "JSON") else []


READERS = {
    "P4": Reader((TESTS / "stf" / "marker.p4").read_bytes(), _p4, "a.p4"),
    "JSON": Reader(_json_of(TESTS / "stf" / "marker.p4"), lambda path: generate(path.read_bytes())),
    "scenario": Reader(SCENARIO.encode(), lambda path: prepare(load_scenario(path), "virtual"), "a.yaml"),
    "ns-3 topology": Reader(TOPOLOGY.encode(), _fabric),
    "SimAI topology": Reader(SIMAI.encode(), _fabric),
    "ns-3 flows": Reader(FLOWS.encode(), _flows),
    "htsim matrix": Reader(MATRIX.encode(), lambda path: _flows(path, start_unit="us")),
    "CDF": Reader(b"Sizes\n0 0\n4000 22.5\n8000, 70\n2e4 100\n", _sizes),
    "Chakra": Reader(
        trace([node(0, COMPUTE, us=10, num_ops=5), node(1, SEND, [0], comm_dst=1, comm_size=9000), SUM]),
        _chakra,
        "step.0.et",
    ),
    "entries": Reader(
        (TESTS / "p4runtime" / "runtime.json").read_bytes(), lambda path: read_entries(path, builder().schema)
    ),
    "commands": Reader(
        b"""# entries
table_add acl answer 10.1.2.3&&&255.0.0.0 10->20 0&&&0 1 => 2 1 50
table_add routes answer 10.0.0.0/8 => 2 8
table_modify routes drop 0
act_prof_create_member hashed answer 2 10
table_indirect_add by_group 2 => 0
meter_set_rates policer 1 0.001:2 0.005:100
register_write cells 1 7
mc_mgrp_create 1
mc_node_create 10 7 2 | 3
mc_node_associate 1 0
mirroring_add_mc 2 1
pvs_add special 0x1234
""",
        lambda path: read_entries(path, Schema.of(program().p4info)),
        "commands.txt",
    ),
    "jobs": Reader(
        b'Jobs\nname,kind,gpus,arrival,Duration (h)\n"a",llm,64,0,2.5\nb,dlrm,8,15min,1\n', read_jobs
    ),
    "STF": Reader((TESTS / "stf" / "marker.stf").read_bytes(), _stf),
}
