"""Turns what a program's probes report into steps, leaving out the tables and variables that its compiler added."""

import json
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from closlab.compiler import Compiled
from closlab.p4tools.trace.names import field_name, local_name, show, show_match
from closlab.p4tools.trace.record import Step, Value
from closlab.switch.layout import Probe, Reading, Source, words_for
from closlab.switch.pipeline import Pipeline

_TEMPORARY = re.compile(r"(tmp|result|retval|inlinedRetval)(_\d+)*(\.|$)")


def word_count(probe: Probe) -> int:
    """Returns how many 64-bit words a probe reports."""
    return 1 + sum(words_for(reading.width) for reading in probe.readings)


def numbers_in(readings: Sequence[Reading], words: Sequence[int]) -> list[int]:
    """Returns the value of each reading, from the words that a probe reports after its index."""
    numbers, unread = [], iter(words)
    for reading in readings:
        if 0 < reading.width <= 64:
            number = next(unread)
        else:
            number = sum(next(unread) << 64 * place for place in range(words_for(reading.width)))
        is_negative = reading.signed and number >> reading.width - 1
        numbers.append(number - (1 << reading.width) if is_negative else number)
    return numbers


def _value(name: str, reading: Reading, number: int) -> Value:
    return Value(name, number, show(name, reading.width, number))


def _is_next_case(before: Step, step: Step) -> bool:
    """The built-in compiler makes a `switch` one condition for each case, and only the last one tried is shown."""
    is_same = (before.kind, before.file, before.line, before.source) == (
        step.kind,
        step.file,
        step.line,
        step.source,
    )
    return is_same and step.kind == "condition" and not before.result and "(" not in (step.source or "")


class Interpreter:
    """Turns probes' reports into steps for one program, whose main file is `main`."""

    def __init__(self, main: Path, program: Compiled) -> None:
        self._folder = main.absolute().parent
        self._files = program.sources
        # The tables and actions that a compiler adds to hold plain statements aren't in the P4Info.
        self._tables = {table.preamble.name for table in program.p4info.tables}
        self._actions = {action.preamble.name for action in program.p4info.actions}
        document = json.loads(program.json)
        self._structs = {header["name"] for header in document["headers"] if header["metadata"]}
        scalars = (kind for kind in document["header_types"] if kind["name"].startswith("scalars"))
        dotted = [field[0] for kind in scalars for field in kind["fields"] if "." in field[0]]
        # User metadata is the first struct among the scalars. p4c names it by its type, and numbers its fields.
        owner = dotted[0].partition(".")[0] if dotted else ""
        fields = [f"scalars.{name}" for name in dotted if name.startswith(f"{owner}.")]
        by_p4c = "p4c" in str(document.get("__meta__", {}).get("compiler"))
        self._metadata = {
            name: position if by_p4c else None
            for position, name in enumerate(fields)
            if owner not in ("tmp", "result")
        }

    def steps(self, reports: Sequence[tuple[Probe, list[int]]], pipeline: Pipeline) -> list[Step]:
        """Returns the steps of one stage, which `pipeline` has just run."""
        steps: list[Step] = []
        near: Source | None = None
        in_action = False
        for probe, words in reports:
            near = probe.source or self._declaration(probe, near) or near
            if probe.kind == "return":
                in_action = False
            elif step := self._step(probe, words, near, pipeline):
                step.in_action = in_action
                in_action |= step.kind == "action"
                if steps and _is_next_case(steps[-1], step):
                    steps.pop()
                steps.append(step)
        return steps

    def _step(self, probe: Probe, words: list[int], near: Source | None, pipeline: Pipeline) -> Step | None:
        name, numbers = probe.name.replace("[]", f"[{words[0]}]"), numbers_in(probe.readings, words[1:])
        text = probe.source.text.rstrip("; ") if probe.source else None
        step = Step(probe.kind, name, near and self._file_name(near.file), near and near.line, text)
        readings = list(zip(probe.readings, numbers, strict=True))
        match probe.kind:
            case "state":
                return None if "$" in name else step
            case "extract":
                step.name = field_name(name)
                step.values = [_value(reading.name, reading, number) for reading, number in readings]
            case "select":
                step.values = [_value(self._key_name(each.name), each, number) for each, number in readings]
                return None if "$" in name or any("$" in value.name for value in step.values) else step
            case "condition":
                step.result = bool(numbers[0])
                return step if text else None
            case "table":
                step.values = [_value(reading.name, reading, number) for reading, number in readings[1:]]
                step.result = bool(numbers[0]) if step.values else None
                if step.result and (entry := pipeline.entry_at(name, numbers[0])):
                    step.entry = ", ".join(map(show_match, pipeline.program.tables[name].keys, entry.match))
                if name not in self._tables and re.fullmatch(r"switch_\d+_table", name):  # p4c's `switch`
                    step.kind, step.name, step.result, step.entry = "select", "switch", None, None
                    step.values = [_value("an expression", *reading) for reading in readings[1:]]
                return step if step.values or name in self._tables else None
            case "action":
                step.values = [_value(reading.name, reading, number) for reading, number in readings]
                return step if step.values or name in self._actions else None
            case "variable":
                if name.startswith("standard_metadata.") or name in self._metadata:
                    step.kind, step.name = "metadata", field_name(name, self._metadata.get(name))
                elif local := local_name(name, text or ""):
                    step.kind, step.name = "local", local
                else:
                    return None
                step.values = [_value(step.name, *readings[0])]
            case "field" | "register":
                step.name = field_name(name) if probe.kind == "field" else name
                step.before, *step.values = (_value(step.name, *reading) for reading in readings)
                return None if _TEMPORARY.match(name) else step
        return step

    def _key_name(self, name: str) -> str:
        if name in self._metadata or name.partition(".")[0] not in self._structs - {"standard_metadata"}:
            return name if name == "lookahead" else field_name(name, self._metadata.get(name))
        name = name.removeprefix("scalars.")
        return "an expression" if _TEMPORARY.match(name) else name

    def _file_name(self, name: str) -> str:
        """Returns a file's path from the main file's folder, or just its name if it lies elsewhere."""
        path = Path(os.path.normpath(self._folder / name))
        return str(path.relative_to(self._folder)) if path.is_relative_to(self._folder) else path.name

    def _declaration(self, probe: Probe, near: Source | None) -> Source | None:
        """Finds the line of a state or action, which p4c doesn't record: its last declaration before `near`."""
        found = self._declared.get((probe.kind, probe.name.rpartition(".")[2]), [])
        before = [
            source
            for source in found
            if near
            and self._file_name(source.file) == self._file_name(near.file)
            and source.line <= near.line
        ]
        return before[-1] if before else found[0] if found else None

    @cached_property
    def _declared(self) -> dict[tuple[str, str], list[Source]]:
        declared: dict[tuple[str, str], list[Source]] = {}
        for file in self._files:
            for number, line in enumerate(file.read_text(errors="replace").split("\n"), 1):
                for kind, name in re.findall(r"\b(state|action)\s+(\w+)\s*[({]", line.partition("//")[0]):
                    declared.setdefault((kind, name), []).append(Source(str(file), number, ""))
        return declared
