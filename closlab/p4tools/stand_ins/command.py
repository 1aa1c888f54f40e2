"""`closlab stand-ins`: writes the stand-ins into a folder, or removes them. It never touches a file that isn't one."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from closlab.errors import InputError
from closlab.p4tools.stand_ins.launch import NAMES
from closlab.support.real_tools import MARK, is_marked

_LONGEST_SHEBANG = 127  # bytes, on older kernels

_SCRIPT = """\
{shebang}
{mark}
import site
import sys

if {parent!a} not in sys.path:  # closlab may be in the home of the user who called sudo
    site.addsitedir({parent!a})
from closlab.p4tools.stand_ins.launch import launch

launch({name!a}, {engine!a})
"""

# Prints a Python's folder of packages, and then those of the named modules that it lacks.
_SURVEY = """
import importlib.util, sys, sysconfig
print(sysconfig.get_path("purelib"))
print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))
"""


def main(argv: list[str]) -> int:
    """Runs the command and gives its exit status."""
    parser = argparse.ArgumentParser(
        prog="closlab stand-ins", description=f"Writes programs named {', '.join(NAMES)}, which run closlab."
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a folder on your PATH; sudo also searches /usr/local/bin")
    add("--python", metavar="PYTHON", help="also give this Python BMv2's client modules, such as bm_runtime")
    add("--remove", action="store_true", help="remove what the same command wrote")
    options = parser.parse_args(argv)
    folder = options.folder.absolute()
    programs = [folder / name for name in NAMES]
    packages, lacks_thrift = _survey(options.python) if options.python else (None, False)
    modules = _modules(packages) if packages else {}
    if options.remove:
        print(f"removed {_remove([*programs, *modules], packages)} files")
        return 0
    if taken := [str(path) for path in programs if _is_foreign(path)]:
        raise InputError(
            f"{', '.join(taken)}: this is not a stand-in, so nothing was written; name another folder"
        )
    _write(_scripts(folder), 0o755)
    print(f"wrote {', '.join(NAMES)} to {folder}")
    if packages:
        _write_modules(modules, packages)
    if lacks_thrift:
        print(f"the modules need Apache's package: {options.python} -m pip install thrift")
    _check_path(programs)
    return 0


def _is_foreign(path: Path) -> bool:
    return os.path.lexists(path) and (path.is_symlink() or not is_marked(path))


def _scripts(folder: Path) -> dict[Path, str]:
    """Returns the programs. Each names this Python, so that it works under sudo, whatever the PATH."""
    from closlab.engine.binding import build_core

    shebang = f"#!{sys.executable} -E"  # a course's PYTHONPATH may hold an old protobuf
    if shlex.quote(sys.executable) != sys.executable or len(os.fsencode(shebang)) > _LONGEST_SHEBANG:
        shebang = f'#!/bin/sh\n""":"\nexec {shlex.quote(sys.executable)} -E "$0" "$@"\n":"""'
    values = {"parent": str(Path(__file__).parents[3]), "engine": str(build_core().parent)}
    return {folder / name: _SCRIPT.format(shebang=shebang, mark=MARK, name=name, **values) for name in NAMES}


def _survey(python: str) -> tuple[Path, bool]:
    """Returns another Python's folder of packages, and whether it lacks Apache's `thrift`."""
    try:
        said = subprocess.run([python, "-I", "-c", _SURVEY, "thrift"], capture_output=True, text=True)
    except OSError as error:
        raise InputError(f"--python {python}: {error.strerror}") from None
    if said.returncode or len(lines := said.stdout.splitlines()) != 2 or not os.path.isabs(lines[0]):
        raise InputError(f"--python {python}: this doesn't run as Python 3")
    return Path(lines[0]), bool(lines[1])


def _modules(packages: Path) -> dict[Path, str]:
    from closlab.p4tools.stand_ins.client_modules import client_modules

    return {packages / name: f"{MARK}\n{text}" for name, text in client_modules().items()}


def _write_modules(modules: dict[Path, str], packages: Path) -> None:
    """Writes each package, unless the real one is there."""

    def package(path: Path) -> str:
        first, *rest = path.relative_to(packages).with_suffix("").parts
        return f"p4.{rest[0]}" if first == "p4" else first

    real = {package(path) for path in modules if _is_foreign(path)}
    _write({path: text for path, text in modules.items() if package(path) not in real}, 0o644)
    if written := sorted(set(map(package, modules)) - real):
        print(f"wrote {', '.join(written)} to {packages}")
    if real:
        print(f"kept the {', '.join(sorted(real))} that this Python already has")


def _write(files: dict[Path, str], mode: int) -> None:
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(text))
            path.chmod(mode)
        except OSError as error:
            remedy = "; use sudo, or a folder of your own" if isinstance(error, PermissionError) else ""
            raise InputError(f"can't write {path}: {error.strerror}{remedy}") from None


def _remove(paths: list[Path], packages: Path | None) -> int:
    ours = [path for path in paths if path.exists() and not _is_foreign(path)]
    for path in ours:
        path.unlink()
        if not (packages and path.is_relative_to(packages)):
            continue
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()
        for folder in (path.parent / "__pycache__", *path.parents):
            if packages in folder.parents:
                with suppress(OSError):  # only an empty folder goes, which Python would take for a package
                    folder.rmdir()
    return len(ours)


def _check_path(programs: list[Path]) -> None:
    """Says what to do if a shell would not find these programs by their names."""
    found = {path: shutil.which(path.name) for path in programs}
    if missed := [other for path, other in found.items() if not (other and path.samefile(other))]:
        why = f"{missed[0]} comes first on your PATH" if missed[0] else "that folder is not on your PATH"
        print(f'{why}; to use the stand-ins: export PATH={shlex.quote(str(programs[0].parent))}:"$PATH"')
