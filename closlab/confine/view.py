"""Which of the machine's files a sandbox sees: programs, libraries and closlab itself, all read-only."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from closlab.support.native import c_compiler

PACKAGE = Path(__file__).resolve().parents[1]
SCRATCH = Path("/tmp")  # the only folder that a sandbox can write to; it is the sandbox's own, in memory
CACHE = SCRATCH / "closlab-cache"
BUILT = Path("/run/closlab/built")  # products that the cache starts with

# An installation's folder may also hold its owner's work, as /usr/src does, so only these parts are shown.
_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg")
_SYSTEM_FILES = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols", "/etc/services")
_PASSED_ON = ("CC", "CLOSLAB_CFLAGS")  # they decide what is built


def mounts(hidden: Iterable[Path] = ()) -> list[str]:
    """Returns bubblewrap's arguments for the view. The `hidden` folders are left empty wherever it would show them."""
    shown: list[Path] = []
    arguments: list[str] = []
    for path in sorted({path for path in _wanted() if path.exists()}):
        if not any(path.is_relative_to(folder) for folder in shown):
            shown.append(path)
            arguments += showing(path, path)
    emptied: list[Path] = []
    for secret in sorted({folder.resolve() for folder in hidden if folder.is_dir()}):
        for path in shown:
            if secret.is_relative_to(path.resolve()):
                place = path / secret.relative_to(path.resolve())
                if not any(place.is_relative_to(folder) for folder in emptied):
                    emptied.append(place)
                    arguments += ["--tmpfs", str(place), "--remount-ro", str(place)]
    return arguments


def showing(path: Path, place: Path) -> list[str]:
    """Returns bubblewrap's arguments that show a file or a folder at a place, read-only."""
    # Left to itself, bubblewrap would make the folders above it for their owner alone.
    return ["--dir", str(place.parent), "--ro-bind", str(path), str(place)]


def environment() -> dict[str, str]:
    """Returns a sandbox's environment, which has only the compiler's settings from this process's."""
    programs = [Path(sys.executable).parent, *(path.parent for path in _compiler_files())]
    return {
        **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        "PATH": ":".join(dict.fromkeys([*map(str, programs), "/usr/local/bin", "/usr/bin", "/bin"])),
        "PYTHONPATH": ":".join(map(str, dict.fromkeys([PACKAGE.parent, *_libraries()]))),
        "HOME": str(SCRATCH),
        "LANG": "C.UTF-8",
        "CLOSLAB_CACHE": str(CACHE),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYDANTIC_DISABLE_PLUGINS": "__all__",  # else it reads every package's metadata
        "MALLOC_ARENA_MAX": "2",  # each arena takes 64 MiB of the address space
        "OPENBLAS_NUM_THREADS": "1",
    }


def _wanted() -> Iterator[Path]:
    programs = [hop for path in (Path(sys.executable), *_compiler_files()) for hop in _hops(path)]
    prefixes = {Path(name) for name in ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)}
    prefixes |= {path.resolve().parents[1] for path in programs if path.resolve().parent.name == "bin"}
    for prefix in prefixes:
        yield from (prefix / part for part in _PARTS)
        yield from prefix.glob("*-linux-gnu")  # the system headers of conda's compiler
    yield from programs
    yield from map(Path, _SYSTEM_FILES)
    yield from _libraries()
    yield PACKAGE
    yield from (path.resolve() for path in PACKAGE.iterdir() if path.is_symlink())  # as in a checkout


def _libraries() -> list[Path]:
    """The folders of installed packages. The rest of `sys.path` may be the user's own work."""
    return [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]


def _compiler_files() -> list[Path]:
    """The programs in the compiler's command, which may start with a wrapper."""
    return [Path(found).absolute() for word in c_compiler() if (found := shutil.which(word))]


def _hops(path: Path) -> Iterator[Path]:
    """A program's path, and each path that its symbolic links lead through."""
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        yield path
