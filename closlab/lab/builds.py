"""Builds once what every sandbox would otherwise build for itself."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from closlab.confine import view
from closlab.engine.binding import build_core, core
from closlab.lab.submissions import copy_readable, copy_readable_file, make_readable_folder
from closlab.support.cache import cache_root, cached

_IMPORTS = (
    "closlab.lab.confined_grader, closlab.confine.inside, closlab.targets.virtual, closlab.compiler.passes, "
    "closlab.switch.generator, closlab.workloads.streams.frames, closlab.uet_layers, "
    "closlab.confine.apps, closlab.confine.fabrics"
)


def package_state() -> Iterator[str]:
    """Changes when any of closlab's files does."""
    for folder, inner, files in os.walk(view.PACKAGE, followlinks=True):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        yield from (f"{name} {os.stat(os.path.join(folder, name)).st_mtime_ns}" for name in sorted(files))


def write_bytecode() -> None:
    """Imports what the sandboxes will, since they can't save bytecode and would each compile it again."""

    def write(_: Path) -> None:
        command = [sys.executable, "-c", f"import sys; del sys.path[0]; import {_IMPORTS}"]
        subprocess.run(command, env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""}, capture_output=True)

    cached("bytecode", [sys.executable, str(view.PACKAGE), *package_state()], write)


def copy_engine(cache: Path) -> None:
    """Starts a cache with the engine and the switch's runtime, which are slow to build and hold no answer."""
    from closlab.switch.runtime import build_runtime

    core()
    make_readable_folder(cache)
    libraries = [build_core(), build_runtime("tables")]
    for library in libraries:
        _copy_product(library.parent, cache, only=library.name)
    for declarations in (cache_root() / "ffi").iterdir():
        if not declarations.name.startswith("partial-"):
            _copy_product(declarations, cache)


def copy_products(source: Path, cache: Path) -> None:
    """Adds what a sandbox has built in its own cache, as opposed to what it was given."""
    for product in source.glob("*/*"):
        if not product.is_symlink():
            _copy_product(product, cache)


def _copy_product(product: Path, cache: Path, only: str | None = None) -> None:
    make_readable_folder(cache / product.parent.name)
    copy = cache / product.parent.name / product.name
    if product.is_file():
        copy_readable_file(product, copy)
    elif only:
        make_readable_folder(copy)
        copy_readable_file(product / only, copy / only)
    else:
        copy_readable(product, copy)
