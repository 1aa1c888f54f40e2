"""Finds `simple_switch_grpc` on this machine, or the program that is to run in its place."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from closlab.errors import InputError
from closlab.support.real_tools import not_found, real_tool

SWITCH = "simple_switch_grpc"
VARIABLE = "CLOSLAB_BMV2"  # names another program that takes the same flags


def switch_path() -> str:
    """Returns the switch's path, or raises an `InputError` that says how to install it."""
    chosen = os.environ.get(VARIABLE, "").strip()
    if path := shutil.which(chosen) if chosen else real_tool(SWITCH):
        return os.path.abspath(path)
    if chosen:
        raise InputError(f"{VARIABLE} names {chosen!r}, which is neither a program's path nor on PATH")
    raise InputError(
        f"{not_found(SWITCH)}: install p4lang's p4lang-bmv2 package, or build "
        "https://github.com/p4lang/behavioral-model with PI, Thrift and nanomsg; `--target mininet` needs neither"
    )


@cache
def switch_version(path: str) -> str:
    """Returns the switch's name and version for a run's summary, or raises `InputError` if it doesn't run."""
    said = subprocess.run([path, "--version"], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if said.returncode or not said.stdout.split():
        raise InputError(f"{path} does not run: {said.stderr.strip() or f'status {said.returncode}'}")
    first_line = said.stdout.strip().splitlines()[0]
    # BMv2 prints only a number. A stand-in says what it is, under whichever name it was found.
    return f"{Path(path).name} {first_line.split()[0]}" if first_line[0].isdigit() else first_line
