"""The log of each packet's steps. It has BMv2's words, which scripts look for, and the P4 source line of each step."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from pathlib import PurePath

from closlab.p4tools.standalone.log_format import OUT_OF_RANGE, TRACE, Line
from closlab.p4tools.trace.names import show
from closlab.p4tools.trace.steps import numbers_in
from closlab.p4tools.trace.tap import MOST_REPORTS, Pass, Tap, length_of
from closlab.switch.layout import Probe, Source
from closlab.switch.pipeline import Pipeline
from closlab.switch.runtime import address_of
from closlab.thrift.wire import entry_handle

_MOST_KNOWN = 20_000
_PARSER_STEPS = ("state", "extract", "select", "reject")

log = logging.getLogger(__package__)


class PacketLog:
    """Listens to whichever traced pipeline a switch runs. A packet is `[NUMBER.COPY]`, as in BMv2."""

    def __init__(self, priorities: int, on_failure: Callable[[BaseException], None]) -> None:
        self.failed = on_failure
        self._priorities = priorities
        self._level = log.getEffectiveLevel()
        self._numbers = count()
        # By address. The engine uses its buffers again, so a packet that a queue drops leaves nothing for long.
        self._names: dict[int, tuple[int, int]] = {}
        self._slots: dict[str, dict[int, tuple[int, object]]] = {}  # each table's entries, by their addresses
        self._known: dict[tuple[int, ...], list[Line]] = {}  # most steps repeat, so their lines are kept
        self._tap: Tap | None = None

    def follow(self, pipeline: Pipeline) -> None:
        """Logs this pipeline's packets from now on, in place of the earlier one's."""
        if self._tap:
            self._tap.close()
        self._pipeline = pipeline
        self._known.clear()
        self._slots.clear()
        self._tap = Tap("", pipeline, self)

    def wants(self, switch: str, packet: int, port: int | None) -> bool:
        return True

    def passed_ingress(self, switch: str, packet: int, port: int | None, done: Pass) -> None:
        name = self._names.pop(packet, (0, 0)) if port is None else (next(self._numbers), 0)
        how = "recirculated packet" if port is None else f"packet received on port {port}"
        lines = [(logging.DEBUG, f"Processing {how}"), *self._steps(done)]
        self._write(name, lines + self._handovers(name, done, "ingress"))

    def passed_egress(self, switch: str, packet: int, port: int, queue: int, done: Pass, sent: int) -> None:
        name = self._names.pop(packet, (0, 0))
        lines = [(logging.DEBUG, "Pipeline 'egress': start"), *self._steps(done)]
        lines += self._handovers(name, done, "egress")
        if sent:
            lines.append((logging.DEBUG, f"Transmitting packet of size {length_of(sent)} out of port {port}"))
        self._write(name, lines)

    def _write(self, name: tuple[int, int], lines: list[Line]) -> None:
        if self._level > TRACE:
            lines = [line for line in lines if line[0] >= self._level]
        tag = f"[{name[0]}.{name[1]}] [cxt 0] "
        log.handle(logging.makeLogRecord({"levelno": logging.DEBUG, "lines": lines, "tag": tag}))

    def _handovers(self, name: tuple[int, int], done: Pass, stage: str) -> list[Line]:
        lines = [(logging.DEBUG, f"Pipeline '{stage}': end")]
        is_only = stage == "ingress" and len(done.handovers) == 1
        for copy, handover in enumerate(done.handovers, name[1] + (not is_only)):
            if handover.kind == "drop":
                lines.append((logging.DEBUG, f"Dropping packet at the end of {stage}"))
            elif handover.kind == "recirculate":
                self._names[handover.packet] = name
                lines.append((logging.DEBUG, "Recirculating packet"))
            elif handover.priority >= self._priorities:
                lines.append((logging.ERROR, OUT_OF_RANGE))
            else:
                self._names[handover.packet] = name[0], copy
                words = "Egress port is" if is_only else "Replicating packet on port"
                lines.append((logging.DEBUG, f"{words} {handover.port}"))
        return lines

    def _steps(self, done: Pass) -> list[Line]:
        lines: list[Line] = []
        in_parser = False
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        for probe, words in done.reports:
            kind = probe.kind
            if kind in _PARSER_STEPS:
                in_parser = True
            elif in_parser and kind in ("table", "condition"):
                in_parser = False
                lines.append((logging.DEBUG, "Pipeline 'ingress': start"))
            key = (id(probe), words[0]) if kind == "extract" else (id(probe), *words)
            if (known := self._known.get(key)) is None:
                known = self._known[key] = _step(probe, words)
            lines += known
            if kind == "table":
                verdict = self._hit(probe.name, words[1]) if words[1] else "miss"
                lines.append((logging.DEBUG, f"Table '{probe.name}': {verdict}"))
        if len(done.reports) == MOST_REPORTS:
            lines.append((logging.DEBUG, f"The steps after the first {MOST_REPORTS} are not shown"))
        return lines

    def _hit(self, table: str, address: int) -> str:
        entries = self._pipeline.table(table).entries
        slot, memory = self._slots.get(table, {}).get(address, (-1, None))
        if slot not in entries.items or entries.items[slot][1] is not memory:  # the table has changed
            self._slots[table] = {address_of(each): (at, each) for at, (_, each) in entries.items.items()}
            slot = self._slots[table][address][0]
        return f"hit with handle {entry_handle(slot, entries.reuses[slot])}"


def _hex(number: int, width: int) -> str:
    return f"{number % (1 << width):0{(width + 7) // 8 * 2}x}"


def _lookup(probe: Probe, numbers: list[int]) -> list[Line]:
    column = max(20, *(len(key.name) for key in probe.readings))
    keys = zip(probe.readings[1:], numbers[1:], strict=True)  # the first is the entry
    shown = "".join(f"\n* {key.name:{column}}: {_hex(number, key.width)}" for key, number in keys)
    return [(logging.DEBUG, f"Looking up key:{shown}")] if shown else []


@cache
def _place(source: Source | None) -> str:
    return f"{PurePath(source.file).name}({source.line}) " if source else ""


def _step(probe: Probe, words: Sequence[int]) -> list[Line]:
    """Returns the lines of a step, except for the outcome of a table's lookup."""
    if probe.kind == "return":
        return []
    place, text = _place(probe.source), probe.source.text.strip("; ") if probe.source else probe.name
    name = probe.name.replace("[]", f"[{words[0]}]")
    if probe.kind == "state":
        return [(logging.DEBUG, f"{place}Parser 'parser' entering state '{name}'")]
    if probe.kind == "extract":
        return [(logging.DEBUG, f"{place}Extracting header '{name}'")]
    if probe.kind == "reject":
        return [(logging.ERROR, f"Exception while parsing: {name}")]
    if probe.kind == "call":
        return [(TRACE, f"{place}Primitive {text}")]
    numbers = numbers_in(probe.readings, words[1:])
    if probe.kind == "table":
        return [(TRACE, f"{place}Applying table '{name}'"), *_lookup(probe, numbers)]
    if probe.kind == "select":
        key = "".join(_hex(number, each.width) for each, number in zip(probe.readings, numbers, strict=True))
        return [(logging.DEBUG, f"{place}Parser state '{name}': key is {key}")]
    if probe.kind == "condition":
        return [(TRACE, f'{place}Condition "{text}" is {"true" if numbers[0] else "false"}')]
    if probe.kind == "action":
        arguments = "".join(f"{number:x}," for number in numbers)
        return [(logging.DEBUG, f"Action entry is {name} - {arguments}"), (TRACE, f"{place}Action {name}")]
    value = show(name, probe.readings[-1].width, numbers[-1])
    return [(TRACE, f"{place}Primitive {text} ({name.removeprefix('scalars.')} is now {value})")]
