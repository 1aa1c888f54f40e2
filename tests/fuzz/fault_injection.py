"""Runs a scenario in virtual time with fault_injector.c around every switch's pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from closlab.engine import EngineChassis
from closlab.engine.binding import CORE
from closlab.support.native import build_library, load_ffi, read_sources
from tests.scenarios import flow, leaf_spine, scenario

_VERBS = [
    flow("h0", "h2", "200KB", verb="write", name="write", burst=5000),
    flow("h1", "h2", "200KB", verb="send", name="send", qps=2),
    flow("h3", "h0", "200KB", verb="read", name="read", burst=7001, idle="1us"),
]
_WRITES = [{"kind": "incast", "size": "200KB"}, flow("h0", "h3", "200KB", burst=30_000)]
_RING = {"kind": "collective", "size": "8KB", "iterations": 20}


def _design(*workloads: Any, nic: Any = (), **switch: Any) -> dict[str, Any]:
    nic = {"mtu": 512, "timeout": "20us", "retries": 200, **dict(nic)}
    return scenario(leaf_spine(delay="100ns"), *workloads, nic=nic, switch=switch, stop="400us")


# Between them they send every kind of frame that the engine parses.
DESIGNS = {
    "selective": _design(*_VERBS, _RING, balance="spray"),
    "go-back-n": _design(*_VERBS, _RING, nic={"recovery": "go-back-n"}, forwarding="cut-through"),
    "timely": _design(*_WRITES, nic={"congestion_control": "timely"}),
    "hpcc": _design(*_WRITES, _RING, nic={"congestion_control": "hpcc"}),
    "homa": _design(*_WRITES, _RING, nic={"congestion_control": "homa"}),
    "credits": _design(*_VERBS, flow_control="credit"),
    "cells": _design(*_VERBS, nic={"congestion_control": "none"}, flow_control={"kind": "voq", "cell": 256}),
    "isolation": _design(*_WRITES, nic={"congestion_control": "none"}, isolation="cft"),
    "source pauses": _design(*_WRITES, nic={"congestion_control": "none"}, sfc="source"),
    "uet": _design(*_WRITES, _VERBS[2], _RING, nic={"transport": "uet"}, trimming={"queue": 3000}),
    "uet credits": _design(*_VERBS, _RING, nic={"transport": "uet", "congestion_control": "nscc+rccc"}),
    "aggregation": _design(_RING | {"algorithm": "in-network"}),
}


@cache
def _injector() -> tuple[Any, Any]:
    sources = read_sources(Path(__file__).parent) | {"pipeline.h": read_sources(CORE)["switch/pipeline.h"]}
    ffi = load_ffi(sources["fault_injector.h"])
    return ffi, ffi.dlopen(str(build_library("engine", sources, ["fault_injector.c"])))


@contextmanager
def inject_faults(seed: int, **per_mille: int) -> Iterator[Any]:
    """Injects faults into the fabrics built inside the block, and yields the count of each.

    The keywords are `duplicate`, `delay` and `damage`, each a probability in parts per thousand.
    """
    ffi, lib = _injector()
    faults = ffi.new("Faults *", {"random": seed, **{name: [odds] for name, odds in per_mille.items()}})
    attach, injectors = EngineChassis.attach, []

    def attach_inside_an_injector(chassis: EngineChassis, address: int) -> None:
        injectors.append(memory := ffi.new("char[]", lib.INJECTOR_BYTES))
        lib.injector_init(memory, ffi.cast("void *", chassis.address), ffi.cast("void *", address), faults)
        attach(chassis, address and int(ffi.cast("uintptr_t", memory)))

    with patch.object(EngineChassis, "attach", attach_inside_an_injector):
        yield faults
