"""Compiles a P4 program with either compiler, and keeps the result until a source changes."""

import json
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from closlab.compiler import Compiled, compile_program
from closlab.errors import InputError
from closlab.proto import p4i
from closlab.support import own_code
from closlab.support.cache import cached, content_hash, place_of, writing_to_cache
from closlab.support.real_tools import not_found, real_tool
from closlab.version import VERSION

COMPILERS = ("builtin", "p4c")
P4C = "p4c-bm2-ss"
SHIPPED_PROGRAM = (Path(__file__).parent / "p4src" / "fabric.p4").resolve()


def load_program(path: Path, compiler: str = "builtin") -> Compiled:
    """The program's BMv2 JSON and P4Info."""
    if compiler not in COMPILERS:
        raise InputError(f"unknown compiler {compiler!r}: choose {' or '.join(COMPILERS)}")
    if not path.is_file():
        raise InputError(f"{path}: no such P4 program")
    path = path.absolute()
    if own_code.delegate and own_code.delegate.holds(path):
        delegated: Compiled = own_code.delegate.program(path)
        return delegated
    identity = [_fingerprint(compiler), str(path)]
    # Which files a program includes is known only from its last compilation.
    listing = place_of("includes", identity)
    sources = _listed(listing)
    folder = place_of("program", [*identity, *_contents(sources)])
    if sources and folder.is_dir():
        return Compiled(
            json=(folder / "program.json").read_bytes(),
            p4info=p4i.P4Info.FromString((folder / "p4info.bin").read_bytes()),
            sources=sources,
            warnings=tuple(json.loads((folder / "warnings.json").read_bytes())),
        )
    before = _contents(sources)
    compiled = compile_program(path) if compiler == "builtin" else _run_p4c(path)
    if compiled.sources != sources or _contents(sources) == before:  # not saved again meanwhile
        _store(compiled, identity, listing)
    return compiled


def compiler_for_bmv2() -> tuple[str, list[str]]:
    """Returns the compiler for BMv2 when none is named: p4c, or else the built-in one with a warning."""
    if real_tool(P4C):
        return "p4c", []
    return "builtin", [f"{not_found(P4C)}, so the built-in compiler compiled the P4 for BMv2"]


def compiler_version(compiler: str) -> str:
    """What a summary records of the compiler."""
    if compiler == "builtin":
        return f"builtin {VERSION}"
    said = subprocess.run([_p4c_path(), "--version"], capture_output=True, text=True)
    words = (said.stdout + said.stderr).split()
    return f"p4c {words[words.index('Version') + 1]}" if "Version" in words[:-1] else "p4c"


def sets_priority(program_json: bytes) -> bool:
    """Whether a program chooses its packets' queues."""
    return bool(_facts(program_json)["sets_priority"])


def reads_register(program_json: bytes, name: str) -> bool:
    """Whether any action of a program reads this register."""
    return name in _facts(program_json)["read_registers"]


@cache
def _facts(program_json: bytes) -> Any:
    """Returns what a program's JSON shows about it. That is kept in the cache, since the JSON is slow to read."""

    def write(folder: Path) -> None:
        program = json.loads(program_json)
        steps = (step for action in program["actions"] for step in action["primitives"])
        read = {step["parameters"][1]["value"] for step in steps if step["op"] == "register_read"}
        facts = {"sets_priority": _assigns_priority(program), "read_registers": sorted(read)}
        (folder / "facts.json").write_text(json.dumps(facts))

    return json.loads((cached("program-facts", [program_json], write) / "facts.json").read_bytes())


def _assigns_priority(program: Any) -> bool:
    steps = [step for action in program["actions"] for step in action["primitives"]]
    steps += [
        step
        for parser in program["parsers"]
        for state in parser["parse_states"]
        for step in state["parser_ops"]
    ]
    return any(
        step["parameters"][:1] == [{"type": "field", "value": ["standard_metadata", "priority"]}]
        for step in steps
    )


def _store(compiled: Compiled, identity: list[str], listing: Path) -> None:
    def write(folder: Path) -> None:
        (folder / "program.json").write_bytes(compiled.json)
        (folder / "p4info.bin").write_bytes(compiled.p4info.SerializeToString())
        (folder / "warnings.json").write_text(json.dumps(compiled.warnings))

    cached("program", [*identity, *_contents(compiled.sources)], write)
    with writing_to_cache():
        listing.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=listing.parent) as scratch:
            (partial := Path(scratch, listing.name)).write_text(json.dumps(list(map(str, compiled.sources))))
            partial.replace(listing)


def _listed(listing: Path) -> tuple[Path, ...]:
    try:
        return tuple(Path(name) for name in json.loads(listing.read_bytes()))
    except (OSError, ValueError):
        return ()


def _contents(sources: tuple[Path, ...]) -> list[bytes]:
    return [source.read_bytes() if source.is_file() else b"\0gone" for source in sources]


@cache
def _fingerprint(compiler: str) -> str:
    """Changes when the compiler does."""
    if compiler == "p4c":
        files = [Path(_p4c_path())]
    else:
        folder = Path(__file__).parent / "compiler"
        files = sorted([*folder.rglob("*.py"), *folder.rglob("*.p4")])
    return content_hash(f"{file} {(stat := file.stat()).st_size} {stat.st_mtime_ns}" for file in files)


def _p4c_path() -> str:
    if path := real_tool(P4C):
        return path
    raise InputError(f"{not_found(P4C)}: install p4c, or use `--compiler builtin`")


def _run_p4c(path: Path) -> Compiled:
    with tempfile.TemporaryDirectory(prefix="closlab-p4c-") as scratch:
        output, p4info = Path(scratch, "program.json"), Path(scratch, "p4info.bin")
        # p4c hands the file's name to a shell, so it gets a plain name, from the file's own folder.
        if shlex.quote(path.name) != path.name:
            raise InputError(f"{path}: p4c can't read a file with such a name; use letters, digits and .-_")
        command = [_p4c_path(), "--p4v", "16", f"./{path.name}"]
        done = subprocess.run(
            [*command, "-o", str(output), "--p4runtime-files", str(p4info)],
            cwd=path.parent,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise InputError(f"p4c rejected {path}:\n{done.stderr.strip()}")
        expanded = subprocess.run([*command, "-E"], cwd=path.parent, capture_output=True).stdout
        return Compiled(
            json=output.read_bytes(),
            p4info=p4i.P4Info.FromString(p4info.read_bytes()),
            sources=_included(path, os.fsdecode(expanded)),
            warnings=(done.stderr.strip(),) if done.stderr.strip() else (),
        )


def _included(path: Path, expanded: str) -> tuple[Path, ...]:
    """The files named by the preprocessor's line markers, without p4c's own."""
    names = (line.split('"')[1] for line in expanded.splitlines() if line.startswith("# ") and '"' in line)
    files = (Path(os.path.normpath(path.parent / name)) for name in names if "p4include" not in name)
    return tuple(dict.fromkeys([path, *(file for file in files if file.is_file())]))
