"""Carries out the preprocessor's directives: includes, conditionals and definitions."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from closlab.compiler.front.conditions import holds
from closlab.compiler.front.lexer import Token, lex_lines, lex_text, spell
from closlab.compiler.front.macros import Macros
from closlab.compiler.source import BUILTIN_INCLUDES, CompileError, SourceFile, Span, describe, read_source

_MAX_INCLUDE_DEPTH = 64
_MAX_LINES = 1_000_000
_VERSION = "V1MODEL_VERSION"
_OTHER_ARCHITECTURES = (
    "psa.p4",
    "pna.p4",
    "tna.p4",
    "t2na.p4",
    "ebpf_model.p4",
    "ubpf_model.p4",
    "xdp_model.p4",
)


@dataclass
class _Conditional:
    opened: Span
    active: bool
    decided: bool
    had_else: bool = False


class Preprocessor:
    """Turns a file into the tokens of the whole program."""

    def __init__(self, include_dirs: Sequence[Path], defines: Sequence[str], warnings: list[str]) -> None:
        self.sources: list[Path] = []
        self._include_dirs = list(include_dirs)
        self._warnings = warnings
        self._macros = Macros()
        self._files: dict[Path, tuple[SourceFile, list[list[Token]]]] = {}
        self._once: set[Path] = set()
        self._output: list[Token] = []
        self._lines = 0
        for define in ("__TARGET_BMV2__", *defines):
            name, equals, value = define.partition("=")
            tokens = lex_text(f"{name} {value if equals else 1}", "<command line>")
            if not name.strip() or not tokens or tokens[0].kind != "name":
                raise CompileError(f"error: can't define {define!r}: write NAME or NAME=VALUE")
            self._macros.define(tokens[0], tokens[1:])

    def run(self, path: Path) -> list[Token]:
        """The program's tokens, the last of kind `end`."""
        file = self._process(path, None, 0)
        end = len(file.text.rstrip())
        return [*self._output, Token("end", "", Span(file, end, end))]

    def text(self, path: Path) -> str:
        """The program as text that compiles alike. The built-in files stay includes, as only they have externs."""
        lines: list[str] = []
        for file, tokens in groupby(self.run(path)[:-1], lambda token: token.span.file):
            if not file.builtin:
                lines += [spell(list(line)) for _, line in groupby(tokens, lambda token: token.span.line)]
            elif (include := f"#include <{file.name}>") not in lines:
                lines.append(include)
        if _VERSION in self._macros:
            version = spell(self._macros.expand(lex_text(_VERSION, "<command line>")))
            lines.insert(0, f"#define {_VERSION} {version}")
        return "".join(f"{line}\n" for line in lines)

    def _process(self, path: Path, included_at: Span | None, depth: int) -> SourceFile:
        identity = Path(os.path.realpath(path))
        if identity not in self._files:
            file = read_source(path, included_at)
            self._files[identity] = file, lex_lines(file)
            if not file.builtin:
                self.sources.append(path)
        file, lines = self._files[identity]
        if identity in self._once:
            return file
        self._lines += len(lines)
        if self._lines > _MAX_LINES and included_at:
            raise CompileError(f"the includes come to more than {_MAX_LINES:,} lines", included_at)
        conditionals: list[_Conditional] = []
        text: list[Token] = []
        for line in lines:
            active = not conditionals or conditionals[-1].active
            if line[0].text != "#":
                if active:
                    text += line
            elif len(line) > 1 and not self._conditional(line[1], line[2:], conditionals) and active:
                if line[1].text in ("include", "define", "undef"):
                    self._output += self._macros.expand(text)
                    text = []
                self._directive(line[1], line[2:], path, depth)
        if conditionals:
            raise CompileError("this conditional has no #endif", conditionals[-1].opened)
        self._output += self._macros.expand(text)
        return file

    def _conditional(self, word: Token, rest: list[Token], stack: list[_Conditional]) -> bool:
        """Handles the directive if it is one of the #if family."""
        if word.text in ("if", "ifdef", "ifndef"):
            skipping = bool(stack) and not stack[-1].active
            active = not skipping and self._test(word, rest)
            stack.append(_Conditional(word.span, active, active or skipping))
            return True
        if word.text not in ("elif", "else", "endif"):
            return False
        if not stack:
            raise CompileError(f"#{word.text} without #if", word.span)
        top = stack[-1]
        if word.text == "endif":
            stack.pop()
        elif top.had_else:
            raise CompileError(f"#{word.text} after #else", word.span)
        else:
            top.had_else = word.text == "else"
            top.active = not top.decided and (top.had_else or self._test(word, rest))
            top.decided |= top.active
        return True

    def _test(self, word: Token, rest: list[Token]) -> bool:
        if word.text in ("if", "elif"):
            return holds(rest, self._macros, word.span)
        return (_macro_name(word, rest).text in self._macros) == (word.text == "ifdef")

    def _directive(self, word: Token, rest: list[Token], path: Path, depth: int) -> None:
        match word.text:
            case "define":
                name = _macro_name(word, rest)
                if self._macros.define(name, rest[1:]):
                    self._warnings.append(describe("warning", f"macro '{name.text}' is redefined", name.span))
            case "undef":
                self._macros.undefine(_macro_name(word, rest).text)
            case "include":
                span = rest[0].span.to(rest[-1].span) if rest else word.span
                if depth >= _MAX_INCLUDE_DEPTH:
                    raise CompileError("includes nest too deeply: does a file include itself?", span)
                self._process(self._find(rest, path, span), span, depth + 1)
            case "error":
                raise CompileError(f"#error {spell(rest)}", word.span)
            case "warning":
                self._warnings.append(describe("warning", spell(rest), word.span))
            case "pragma":
                if spell(rest) == "once":
                    self._once.add(Path(os.path.realpath(path)))
            case _ if word.text != "line" and word.kind != "number":
                raise CompileError(f"unknown directive #{word.text}", word.span)

    def _find(self, operand: list[Token], includer: Path, span: Span) -> Path:
        text = spell(self._macros.expand(operand) if operand and operand[0].kind == "name" else operand)
        if text.startswith('"') and '"' in text[1:]:
            name = re.split(r'(?<!\\)"', text)[1].replace('\\"', '"')  # a path may hold an escaped quote
            folders = [includer.parent, *self._include_dirs]
        elif text.startswith("<") and ">" in text:
            name, folders = text[1 : text.index(">")], self._include_dirs
        else:
            raise CompileError('#include needs "FILE" or <FILE>', span)
        if name in ("core.p4", "v1model.p4"):  # even if a Makefile points at p4c's own
            return BUILTIN_INCLUDES / name
        for folder in folders:
            if os.path.isfile(folder / name):
                return folder / name
        if name.rpartition("/")[2] in _OTHER_ARCHITECTURES:
            raise CompileError(f"{name} is another architecture: only v1model.p4 is supported", span)
        raise CompileError(f"can't find the include file {name}", span)


def _macro_name(word: Token, rest: list[Token]) -> Token:
    if not rest or rest[0].kind != "name":
        raise CompileError(f"#{word.text} needs a macro's name", word.span)
    return rest[0]
