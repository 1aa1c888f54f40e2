"""Finds p4c and BMv2 on the PATH, where closlab's own stand-ins may have the same names."""

import os
import re
import shutil
from pathlib import Path

MARK = "# Written by `closlab stand-ins`, which also removes it."

# A script that a user wrote to the same end, or a link to `closlab-switch-grpc`.
_RUNS_CLOSLAB = rb"closlab\.p4tools\.|\bcloslab(-switch(-grpc)?|['\"]? +(compile|switch|cli))['\"]?\s"
_HEAD_BYTES = 8192


def is_marked(path: Path) -> bool:
    """Whether `closlab stand-ins` wrote this file."""
    return MARK.encode() in _head(path)


def real_tool(name: str) -> str | None:
    """Returns the first program of this name on the PATH that isn't closlab in disguise."""
    for folder in os.get_exec_path():
        if path := shutil.which(name, path=folder or "."):
            head = _head(Path(path))
            if not (head.startswith(b"#!") and re.search(_RUNS_CLOSLAB, head)):
                return path
    return None


def not_found(name: str) -> str:
    """Says that `real_tool` found nothing, in words that are true even if a stand-in is there."""
    if path := shutil.which(name):
        return f"{name} is not on PATH, except for closlab's own stand-in at {path}"
    return f"{name} is not on PATH"


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:
        return b""
