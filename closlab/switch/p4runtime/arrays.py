"""Indirect counters (§9.3.2), indirect meters (§9.4.2) and registers (§9.7).

A read copies its numbers at once, but makes its entities only when asked, so that packets can move meanwhile.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from closlab.switch.description import Rates
from closlab.switch.p4runtime import parsing
from closlab.switch.p4runtime.binding import ArrayInfo, Binding
from closlab.switch.p4runtime.codec import invalid, lookup, only_modify, select
from closlab.switch.pipeline import Pipeline


class Arrays:
    """One switch's indirect counters and meters, and registers."""

    def __init__(self, binding: Binding, pipeline: Pipeline) -> None:
        self._binding = binding
        self._pipeline = pipeline

    def write_counter(self, type: int, entry: p4r.CounterEntry) -> None:
        """Sets one cell of a counter, or every cell if there is no index."""
        only_modify(type, "a counter")
        info = lookup(self._binding.counters, entry.counter_id, "counter")
        cells, counts = cells_of(info, entry), parsing.parse_counts(entry.data)
        for index in cells if entry.HasField("data") else ():
            self._pipeline.write_counter(info.name, index, *counts)

    def read_counters(self, pattern: p4r.CounterEntry) -> Iterable[p4r.Entity]:
        """Reads one cell, one whole counter, or all counters."""
        parts = []
        for info in select(self._binding.counters, pattern.counter_id, "counter"):
            cells = cells_of(info, pattern)
            if len(cells) == 1:
                counts = [self._pipeline.read_counter(info.name, cells[0])]
            else:
                counts = self._pipeline.read_counters(info.name)
            parts.append(_counter_entities(info, cells, counts))
        return chain(*parts)

    def write_meter(self, type: int, entry: p4r.MeterEntry) -> None:
        """Sets one cell of a meter, or every cell if there is no index."""
        only_modify(type, "a meter")
        info = lookup(self._binding.meters, entry.meter_id, "meter")
        if entry.HasField("counter_data"):
            raise parsing.no_colour_counters()
        rates = parsing.parse_rates(entry.config) if entry.HasField("config") else None
        for index in cells_of(info, entry):
            self._pipeline.write_meter(info.name, index, rates)

    def read_meters(self, pattern: p4r.MeterEntry) -> Iterable[p4r.Entity]:
        """Reads one cell, one whole meter, or all meters."""
        if pattern.HasField("counter_data"):
            raise parsing.no_colour_counters()
        meters = select(self._binding.meters, pattern.meter_id, "meter")
        cells = [(info, index) for info in meters for index in cells_of(info, pattern)]
        return map(_meter_entity, cells, [self._pipeline.read_meter(info.name, at) for info, at in cells])

    def write_register(self, type: int, entry: p4r.RegisterEntry) -> None:
        """Sets one cell of a register, or every cell if there is no index."""
        only_modify(type, "a register")
        info = lookup(self._binding.registers, entry.register_id, "register")
        cells, bits = cells_of(info, entry), info.shape.bits(entry.data, info.name)
        if len(cells) == 1:
            self._pipeline.write_register(info.name, cells[0], bits)
        else:
            self._pipeline.fill_register(info.name, bits)

    def read_registers(self, pattern: p4r.RegisterEntry) -> Iterable[p4r.Entity]:
        """Reads one cell, one whole register, or all registers."""
        parts = []
        for info in select(self._binding.registers, pattern.register_id, "register"):
            cells = cells_of(info, pattern)
            if len(cells) == 1:
                values = [self._pipeline.read_register(info.name, cells[0])]
            else:
                values = self._pipeline.read_registers(info.name)
            parts.append(register_entities(info, cells, values))
        return chain(*parts)

    def settings(self) -> Iterator[p4r.Entity]:
        """The meters that the controller has set."""
        for info in self._binding.meters.values():
            for index in range(info.size):
                if rates := self._pipeline.read_meter(info.name, index):
                    yield _meter_entity((info, index), rates)

    def inherit(self, old: "Arrays") -> None:
        """Copies the counters and registers whose names, and widths, are unchanged, as far as they fit."""
        before, after = old._binding.program, self._binding.program
        for name, register in after.registers.items():
            if name in before.registers and before.registers[name].width == register.width:
                self._pipeline.write_registers(name, old._pipeline.read_registers(name)[: register.size])
        for name, counter in after.counters.items():
            if name in before.counters and not counter.table and not before.counters[name].table:
                for index, counts in enumerate(old._pipeline.read_counters(name)[: counter.size]):
                    if any(counts):
                        self._pipeline.write_counter(name, index, *counts)


def cells_of(info: ArrayInfo, entry: p4r.CounterEntry | p4r.MeterEntry | p4r.RegisterEntry) -> range:
    """Returns the indexes that an entry names: its own, or all of them if it has none."""
    if not entry.HasField("index"):
        return range(info.size)
    index = entry.index.index
    if index < 0:
        raise invalid("an index can't be negative")
    if index >= info.size:
        raise StatusError(Code.OUT_OF_RANGE, f"{info.name} has indices 0 to {info.size - 1}, not {index}")
    return range(index, index + 1)


def _counter_entities(info: ArrayInfo, cells: range, counts: list[tuple[int, int]]) -> Iterator[p4r.Entity]:
    for index, pair in zip(cells, counts, strict=True):
        entity = p4r.Entity()
        entry = entity.counter_entry
        entry.counter_id, entry.index.index = info.id, index
        parsing.fill_counts(entry.data, pair)
        yield entity


def _meter_entity(cell: tuple[ArrayInfo, int], rates: Rates | None) -> p4r.Entity:
    entity = p4r.Entity()
    entity.meter_entry.meter_id, entity.meter_entry.index.index = cell[0].id, cell[1]
    parsing.fill_rates(entity.meter_entry.config, rates)
    return entity


def register_entities(info: ArrayInfo, cells: range, values: list[int]) -> Iterator[p4r.Entity]:
    """Yields the answer to a read of these cells of a register."""
    for index, value in zip(cells, values, strict=True):
        entity = p4r.Entity()
        entry = entity.register_entry
        entry.register_id, entry.index.index = info.id, index
        info.shape.fill(entry.data, iter((value,)))
        yield entity
