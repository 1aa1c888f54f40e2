"""The built-in compiler, from P4_16 for v1model to BMv2 JSON and P4Info.

`passes.py` runs the four stages in order. `front/` parses the text, `check/` turns the syntax into the typed tree
of `tree.py`, `lower/` turns that into the flow graphs of `ir.py`, and `emit/` writes the two outputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from closlab.compiler.source import CompileError

if TYPE_CHECKING:
    from closlab.proto import p4i

__all__ = ["CompileError", "Compiled", "compile_program", "preprocess"]


@dataclass(frozen=True)
class Compiled:
    """A compiled program. `sources` lists the files read, the main one first, except the built-in includes."""

    json: bytes
    p4info: p4i.P4Info
    sources: tuple[Path, ...]
    warnings: tuple[str, ...]

    @cached_property
    def serialized_p4info(self) -> bytes:
        """The P4Info as bytes, which are quick to compare and to look up."""
        return self.p4info.SerializeToString(deterministic=True)


def compile_program(
    path: Path, *, include_dirs: Sequence[Path] = (), defines: Sequence[str] = ()
) -> Compiled:
    """Compiles the file or raises `CompileError`. A define is `NAME` or `NAME=VALUE`."""
    from closlab.compiler.passes import run_passes  # imported late, since a cached program is not compiled

    return Compiled(*run_passes(path, include_dirs, defines))


def preprocess(
    path: Path, *, include_dirs: Sequence[Path] = (), defines: Sequence[str] = ()
) -> tuple[str, tuple[Path, ...]]:
    """Returns the program as one text without macros, and the files that were read. It raises `CompileError`."""
    from closlab.compiler.front.preprocessor import Preprocessor

    preprocessor = Preprocessor(include_dirs, defines, [])
    return preprocessor.text(path), tuple(preprocessor.sources)
