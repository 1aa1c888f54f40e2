"""The submission's end of the link. It runs the submission's code, and imports only what it is asked to use."""

import importlib
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from closlab.confine.link import Link


class Server:
    """Runs functions of this package's modules for the checks. Each gets the server as its first argument."""

    def __init__(self, descriptor: int) -> None:
        self.kept: dict[int, Any] = {}  # the controllers and fabrics that the checks know by number
        self.link = Link(descriptor, True, {"run": self._run, "unreadable": _refuse})

    def _run(self, module: str, function: str, *arguments: Any) -> Any:
        return getattr(importlib.import_module(module), function)(self, *arguments)


def serve(descriptor: str, handed_in: str, folder: str) -> None:
    """Makes a writable copy of the submission, and answers the checks until they hang up."""
    shutil.copytree(handed_in, folder, symlinks=True)
    Server(int(descriptor)).link.serve()


def try_out() -> None:
    """Fails unless closlab's libraries can be imported and the C compiler works."""
    from closlab.support.native import build_library

    importlib.import_module("closlab.proto")
    build_library("trial", {"trial.c": "#include <stdio.h>\nint trial;\n"}, ["trial.c"])


def compile_p4(_: Server, path: Path) -> tuple[bytes, bytes, list[str], list[str]]:
    """Returns a program's JSON, P4Info, sources and warnings."""
    from closlab.programs import load_program

    program = load_program(path)
    return program.json, program.serialized_p4info, list(map(str, program.sources)), list(program.warnings)


def write_files(_: Server, files: Mapping[Path, bytes]) -> None:
    """Puts those of the lab's files in place that a run needs."""
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def execute(_: Server, command: Sequence[str], options: Mapping[str, Any]) -> tuple[int, str, str]:
    """Returns a command's exit status and both outputs."""
    done = subprocess.run(command, **options)
    return done.returncode, done.stdout, done.stderr


def _refuse(error: Exception) -> NoReturn:
    raise TypeError(f"an argument can't be copied into the submission's sandbox: {error}")
