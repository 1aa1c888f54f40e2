"""`closlab compile`: the built-in compiler behind the command lines of p4c-bm2-ss and of the `p4c` driver."""

import argparse
import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from closlab.compiler import Compiled, compile_program, preprocess
from closlab.errors import InputError
from closlab.version import VERSION

_FORMATS = {".txt": "text", ".txtpb": "text", ".json": "json", ".bin": "binary", ".binpb": "binary"}

# p4c's flags that change nothing here: they tune its passes, or name its warnings.
_IGNORED = """--Wwarn --Winfo --emit-externs --toJSON-no-src -v --debug -g -c --compile -S -e --nocpp
    --parser-inline-opt --loopsUnroll -O0 -O1 -O2 -O3""".split()  # noqa: SIM905
_IGNORED_WITH_VALUE = ("--maxErrorCount", "-T", "-Xassembler", "-Xlinker")
_NAMED_WARNING = re.compile(r"--W(disable|info|warn|error)=")
_PASSED_ON = re.compile(r"-X(p4c|preprocessor)(=(?P<flags>.*))?", re.DOTALL)


class _Arguments(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}")


def _language(name: str) -> str:
    if name in ("p4-14", "p4_14", "14"):
        raise argparse.ArgumentTypeError(
            "P4_14 is not supported; convert the program with p4c's `p4test --pp`"
        )
    return name


def _parser() -> argparse.ArgumentParser:
    parser = _Arguments(prog="closlab compile", description="Compiles P4_16 for v1model.", allow_abbrev=False)
    add = parser.add_argument
    add("program", type=Path, metavar="PROGRAM.p4")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help="write the BMv2 JSON to this file. A folder, or a path that ends in /, gets PROGRAM.json and "
        "PROGRAM.p4i. Without -o the program is only checked",
    )
    add("--p4runtime-files", default="", metavar="FILE,...", help="write P4Info: .txtpb, .txt, .json or .bin")
    add("--p4runtime-file", type=Path, metavar="FILE", help="write P4Info in --p4runtime-format")
    add("--p4runtime-format", choices=("binary", "json", "text"), default="binary")
    add(
        "-I",
        dest="folders",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="look for includes here",
    )
    add("-D", dest="macros", action="append", default=[], metavar="NAME[=VALUE]", help="define a macro")
    add("-U", dest="macros", action="append", type="-{}".format, metavar="NAME", help="undo an earlier -D")
    add(
        "-E",
        dest="only_preprocess",
        action="store_true",
        help="only preprocess, into the folder or to stdout",
    )
    add("--p4v", type=_language, choices=("16",))
    add("--std", "-x", type=_language, choices=("p4-16", "p4_16", "16"))
    add("--target", "-b", choices=("bmv2",))
    add("--arch", "-a", choices=("v1model",))
    add("--Werror", action="store_true", help="fail on a warning")
    add("--Wdisable", action="store_true", help="hide warnings")
    add(
        "--ndebug",
        dest="macros",
        action="append_const",
        const="__NO_ASSERTIONS__",
        help="leave out assert and assume",
    )
    add(*_IGNORED, action="store_true", help=argparse.SUPPRESS)
    add(*_IGNORED_WITH_VALUE, help=argparse.SUPPRESS)
    targets = ("--help-targets", "--target-help", "--targets-help")
    add(*targets, action="version", version="bmv2-v1model", help=argparse.SUPPRESS)
    add("-V", "--version", action="version", version=f"closlab compile {VERSION}")
    return parser


def main(argv: list[str], *, is_driver: bool = False) -> int:
    """Runs the command and gives its exit status. For the driver, `-o` is always a folder, and is `.` by default."""
    try:
        options = _parser().parse_args([word for word in _unwrapped(argv) if not _NAMED_WARNING.match(word)])
        _compile(options, _output_folder(options.output, is_driver))
    except InputError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except SystemExit:  # --help and --version
        pass
    return 0


def _unwrapped(argv: list[str]) -> Iterator[str]:
    """Yields the arguments, with those that the driver would pass on to its own programs in place."""
    words = iter(argv)
    for word in words:
        if not (passed := _PASSED_ON.fullmatch(word)):
            yield word
            continue
        try:
            yield from shlex.split(passed["flags"] or next(words, ""))
        except ValueError as error:
            raise InputError(f"closlab compile: {word}: {error}") from None


def _output_folder(output: str | None, is_driver: bool) -> Path | None:
    if is_driver or (output and (output.endswith("/") or Path(output).is_dir())):
        return Path(output or ".")
    return None


def _defines(macros: list[str]) -> list[str]:
    """Returns the definitions that stand after each -D and -U in turn. A -U is its name after a dash."""
    defines: list[str] = []
    for macro in macros:
        name = macro.removeprefix("-").partition("=")[0]
        defines = [each for each in defines if each.partition("=")[0] != name]
        defines += [] if macro.startswith("-") else [macro]
    return defines


def _p4info_formats(options: argparse.Namespace) -> dict[Path, str]:
    formats = {}
    for path in map(Path, filter(None, options.p4runtime_files.split(","))):
        if path.suffix not in _FORMATS:
            raise InputError(f"{path}: can't tell P4Info's format; end the name with {', '.join(_FORMATS)}")
        formats[path] = _FORMATS[path.suffix]
    if options.p4runtime_file:
        formats[options.p4runtime_file] = options.p4runtime_format
    return formats


def _compile(options: argparse.Namespace, folder: Path | None) -> None:
    program, defines, formats = options.program, _defines(options.macros), _p4info_formats(options)
    outputs: dict[Path, bytes] = {}
    if folder or options.only_preprocess:
        text, sources = preprocess(program, include_dirs=options.folders, defines=defines)
        if not folder:
            print(text, end="")
        elif program.suffix != ".p4i":
            outputs[folder / f"{program.stem}.p4i"] = text.encode()
    if not options.only_preprocess:
        compiled = compile_program(program, include_dirs=options.folders, defines=defines)
        sources = compiled.sources
        if compiled.warnings and not options.Wdisable:
            if options.Werror:
                raise InputError(compiled.warnings[0].replace(": warning: ", ": error: ", 1))
            print(*compiled.warnings, sep="\n", file=sys.stderr)
        if folder or options.output:
            path = folder / f"{program.stem}.json" if folder else Path(options.output)
            outputs[path] = json.dumps(json.loads(compiled.json), indent=2).encode() + b"\n"
        outputs.update((path, _render_p4info(compiled, form)) for path, form in formats.items())
    _write(outputs, folder, sources)


def _write(outputs: dict[Path, bytes], folder: Path | None, sources: Sequence[Path]) -> None:
    for path, content in outputs.items():
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            if path.exists() and any(map(path.samefile, sources)):
                raise InputError(f"{path}: this is one of the program's sources; write to another file")
            path.write_bytes(content)
        except FileExistsError:
            raise InputError(f"{folder}: this is a file, and -o must name a folder") from None
        except OSError as error:
            raise InputError(f"{path}: can't write: {error.strerror}") from None


def _render_p4info(compiled: Compiled, form: str) -> bytes:
    from google.protobuf import json_format, text_format

    if form == "binary":
        return compiled.p4info.SerializeToString(deterministic=True)
    if form == "json":
        return json_format.MessageToJson(compiled.p4info, sort_keys=True).encode() + b"\n"
    heading = "# proto-file: p4/config/v1/p4info.proto\n# proto-message: p4.config.v1.P4Info\n\n"
    return (heading + text_format.MessageToString(compiled.p4info)).encode()
