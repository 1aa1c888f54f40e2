"""One switch's running copy of a program, and the control calls on it."""

import contextlib
import itertools
import math
import mmap
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeVar

from closlab.engine.chassis import DROP_PORT
from closlab.errors import RunError
from closlab.switch.description import Call, Crc, Entry, Group, Learned, Logged, Match, Member, Rates, Target
from closlab.switch.errors import ControlError
from closlab.switch.layout import (
    COUNTER_WORDS,
    CRC_WORDS,
    METER_WORDS,
    WORD_MASK,
    Fit,
    Lookup,
    bytes_for,
    page_count,
    split_words,
    words_for,
)
from closlab.switch.program import Program
from closlab.switch.registers import RegisterCells
from closlab.switch.runtime import address_of, ffi, library
from closlab.switch.tables import ProfileStore, TableStore, check_width, initial_default

T = TypeVar("T")

_METER = struct.Struct("=QQ" + 2 * "QQQQ")  # `Meter` in runtime/externs.h
_LONG_PERIOD_S = 10**6  # for a meter whose rates have fractions
_SMALLEST_MAPPED = 64 << 10
_CELL_FORMATS = {1: "B", 2: "H", 4: "I", 8: "Q"}
_PLACEHOLDER = re.compile(r"\\([{}])|\{[^}]*\}")

# Large blocks all start at the same place in a page, where many switches would fight for one cache set.
_staggers = itertools.cycle(words % 512 for words in range(0, 64 * 40, 40))


def _named(objects: Mapping[str, T], kind: str, name: str) -> T:
    if name not in objects:
        raise ControlError("missing", f"the program has no {kind} named {name}")
    return objects[name]


def _check_index(name: str, index: int, size: int) -> int:
    if not 0 <= index < size:
        raise ControlError("out of range", f"{name} has {size} cells, so none at index {index}")
    return index


def _zeroed_words(count: int) -> Any:
    """Allocates zeroed memory that costs nothing until it is touched. calloc may clear a recycled block at once."""
    try:
        if 8 * count < _SMALLEST_MAPPED:
            return ffi.new("uint64_t[]", count)
        pages = mmap.mmap(-1, 8 * count, flags=mmap.MAP_PRIVATE)
    except (MemoryError, OSError):
        raise RunError(f"there is no memory for a switch's {8 * count:,} bytes of state") from None
    with contextlib.suppress(AttributeError, OSError):  # only some systems have huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return ffi.from_buffer("uint64_t[]", pages)


def _pack_replicas(replicas: Sequence[tuple[int, int]]) -> list[int]:
    words = (
        check_width(rid, 16, "an instance") << 32 | check_width(port, 32, "a port") for port, rid in replicas
    )
    return [len(replicas), *words]


def _unpack_replicas(words: Sequence[int]) -> list[tuple[int, int]]:
    return [(word & 0xFFFFFFFF, word >> 32) for word in words[1:]]


def _pack_meter(rates: Rates | None, now_ps: int) -> bytes:
    if rates is None:
        return bytes(_METER.size)
    if not 0 <= rates.committed_rate <= rates.peak_rate < math.inf:
        raise ControlError("invalid", "a meter's committed rate must be between 0 and its peak rate")
    peak, committed = (
        check_width(burst, 63, "a burst") for burst in (rates.peak_burst, rates.committed_burst)
    )
    both = (rates.peak_rate, rates.committed_rate)
    has_fractions = any(not math.isclose(each, round(each)) for each in both)
    period_s = _LONG_PERIOD_S if has_fractions and rates.peak_rate * _LONG_PERIOD_S < WORD_MASK else 1
    peak_rate, rate = (min(round(each * period_s), WORD_MASK) for each in both)
    return _METER.pack(period_s, now_ps, peak_rate, peak, peak, 0, rate, committed, committed, 0)


@lru_cache(maxsize=64)
def _initial_defaults(program: Program) -> list[tuple[slice, list[int]]]:
    layouts = program.layout.table_layouts
    calls = (
        (layouts[name].default, initial_default(table, layouts[name]))
        for name, table in program.tables.items()
    )
    return [(slice(offset, offset + len(call)), call) for offset, call in calls]


class Pipeline:
    """A program's state in one switch. Hold `chassis.paused()` around each call.

    A refused call raises `ControlError`. Keep this object for as long as a chassis has its `address`.
    """

    def __init__(
        self, program: Program, chassis_address: int, seed: int = 0, drop_port: int = DROP_PORT
    ) -> None:
        self.program = program
        self.group_writes = 0  # how often a multicast group has been set
        self._tables: dict[str, TableStore] = {}
        self._profiles: dict[str, ProfileStore] = {}
        self._kept: dict[tuple[str, int | str], Any] = {}  # groups, sessions and value sets that C points to
        self._indexes = library("tables")
        stagger = next(_staggers)
        self._memory = _zeroed_words(stagger + ffi.sizeof("Switch") // 8 + program.layout.words)
        self._switch = ffi.cast("Switch *", self._memory + stagger)
        self._words = self._memory + (stagger + ffi.offsetof("Switch", "words") // 8)
        self._switch.chassis = ffi.cast("void *", chassis_address)
        self._switch.random = seed & WORD_MASK
        self._switch.drop_port = drop_port
        self._groups = ffi.addressof(self._switch, "groups")
        self._sessions = ffi.addressof(self._switch, "sessions")
        self._clock = ffi.cast("uint64_t **", chassis_address)  # a `Chassis` starts with `now_ps`
        self.address = address_of(self._switch)
        self._use_general_build: Callable[[], None] = partial(program.library.switch_start, self._switch)
        self._use_general_build()
        if program.layout.probes:  # a traced build is never fitted, and starting it again would remove a tap
            self._use_general_build = lambda: None
        for place, call in _initial_defaults(program):
            self._words[place] = call
        for name, table in program.tables.items():
            for entry in table.const_entries or ():
                self.table(name).add(entry, 0)

    def __del__(self) -> None:
        if not hasattr(self, "address"):
            return
        for index in (self._groups, self._sessions):
            self._indexes.table_free(index, Lookup.EXACT, 1)
        for name, register in self.program.registers.items():
            self._indexes.pages_free(self._array("register", name), page_count(register))
        for store in self._tables.values():
            self._indexes.table_free(
                self._words + store.layout.root, store.layout.lookup, store.layout.key_words
            )

    def needs(self) -> Fit:
        """Returns the actions that a fitted build has to allow for, to serve this switch."""
        stores = self._tables.items()
        return Fit(
            frozenset((name, action) for name, store in stores for action in store.called),
            frozenset((name, action) for name, store in stores for action in store.defaulted),
        )

    def use(self, fitted: Any) -> None:
        """Switches to a fitted build that allows for `needs`, until a write adds an action that it lacks."""
        fitted.switch_start(self._switch)

    def add_entry(self, table: str, match: Sequence[Match], target: Target, priority: int = 0) -> int:
        """Adds an entry and returns its handle. The lowest priority number wins."""
        return self._writable(table).add(Entry(tuple(match), target, priority), self._clock[0][0])

    def modify_entry(self, table: str, handle: int, target: Target) -> None:
        """Changes what an entry runs, and keeps its counter and meter."""
        self._writable(table).modify(handle, target)

    def delete_entry(self, table: str, handle: int) -> None:
        """Removes an entry; its handle may be given out again."""
        self._writable(table).delete(handle)

    def entries(self, table: str) -> dict[int, Entry]:
        """Returns a table's entries by handle, constant ones included."""
        return {handle: entry for handle, (entry, _) in self.table(table).entries.items.items()}

    def entry_at(self, table: str, address: int) -> Entry | None:
        """The entry that a probe of the tracing build points to."""
        entries = self.table(table).entries.items.values()
        return next((entry for entry, memory in entries if address_of(memory) == address), None)

    def set_default(self, table: str, target: Target | None) -> None:
        """Sets what a miss runs; None restores the program's default."""
        store = self.table(table)
        if store.table.const_default:
            raise ControlError("constant", f"the default action of {table} is constant")
        store.set_default(target)

    def default(self, table: str) -> Target | None:
        """Returns what a table runs on a miss."""
        return self.table(table).default

    def last_hit_ps(self, table: str, handle: int) -> int:
        """Returns when an entry last matched, or else when it was added. Its table must support timeouts."""
        store = self.table(table)
        if store.layout.last_hit is None:
            raise ControlError("invalid", f"{table} doesn't support timeouts")
        return int(store.words_of(handle)[store.layout.last_hit])

    def add_member(self, profile: str, call: Call) -> Member:
        """Adds a member to an action profile."""
        return self.profile(profile).set_member(None, call)

    def modify_member(self, profile: str, member: Member, call: Call) -> None:
        """Changes what a member runs."""
        self.profile(profile).set_member(member, call)

    def delete_member(self, profile: str, member: Member) -> None:
        """Removes a member that no entry or group uses."""
        self.profile(profile).delete(member)

    def add_group(self, profile: str, weights: Mapping[Member, int]) -> Group:
        """Adds a group to an action selector. As in BMv2, members are ranked by handle."""
        return self.profile(profile).set_group(None, weights)

    def modify_group(self, profile: str, group: Group, weights: Mapping[Member, int]) -> None:
        """Replaces a group's members. An empty group runs no action."""
        self.profile(profile).set_group(group, weights)

    def delete_group(self, profile: str, group: Group) -> None:
        """Removes a group that no entry uses."""
        self.profile(profile).delete(group)

    def read_counter(self, counter: str, index: int) -> tuple[int, int]:
        """Returns one cell's packets and bytes. A direct counter's index is an entry's handle."""
        words = self._counter(counter, index)
        return words[0], words[1]

    def read_counters(self, counter: str) -> list[tuple[int, int]]:
        """Returns the packets and bytes of every cell of an indirect counter."""
        found = _named(self.program.counters, "counter", counter)
        if found.table is not None:
            raise ControlError("invalid", f"{counter} is a direct counter: read it by entry")
        words = ffi.unpack(self._array("counter", counter), COUNTER_WORDS * found.size)
        return list(zip(words[::2], words[1::2], strict=True))

    def write_counter(self, counter: str, index: int, packets: int, byte_count: int) -> None:
        """Sets a counter. A direct counter's index is an entry's handle."""
        self._counter(counter, index)[0:2] = [
            check_width(count, 64, "a count") for count in (packets, byte_count)
        ]

    def read_meter(self, meter: str, index: int) -> Rates | None:
        """Returns a meter's settings, if it has any. A direct meter's index is an entry's handle."""
        period_s, _, peak_rate, peak_burst, _, _, rate, burst, _, _ = _METER.unpack(self._meter(meter, index))
        if period_s > 1:
            rate, peak_rate = rate / period_s, peak_rate / period_s
        return Rates(rate, burst, peak_rate, peak_burst) if period_s else None

    def write_meter(self, meter: str, index: int, rates: Rates | None) -> None:
        """Sets a meter and fills its buckets; with None it marks everything green."""
        self._meter(meter, index)[:] = _pack_meter(rates, self._clock[0][0])

    def fill_meter(self, meter: str, rates: Rates) -> None:
        """Sets every cell of a meter, or a direct meter for each entry that its table has now."""
        found, packed = _named(self.program.meters, "meter", meter), _pack_meter(rates, self._clock[0][0])
        if found.table is None:
            ffi.memmove(self._array("meter", meter), packed * found.size, len(packed) * found.size)
        else:
            for handle in self.table(found.table).entries.items:
                self._meter(meter, handle)[:] = packed

    def read_register(self, register: str, index: int) -> int:
        """Returns one cell of a register, unsigned."""
        cells = self._cells(register)
        return int.from_bytes(cells.read(_check_index(register, index, cells.register.size), 1), "little")

    def read_registers(self, register: str) -> list[int]:
        """Returns every cell of a register, unsigned."""
        cells = self._cells(register)
        memory, size = cells.read(0, cells.register.size), cells.cell_bytes
        if size in _CELL_FORMATS:
            return list(struct.unpack(f"={len(memory) // size}{_CELL_FORMATS[size]}", memory))
        return [
            int.from_bytes(memory[start : start + size], "little") for start in range(0, len(memory), size)
        ]

    def write_register(self, register: str, index: int, value: int) -> None:
        """Sets one cell of a register."""
        self.write_registers(register, [value], index)

    def fill_register(self, register: str, value: int) -> None:
        """Sets every cell of a register to one value."""
        cells = self._cells(register)
        check_width(value, cells.register.width, f"a value of {register}")
        cells.write(0, value.to_bytes(cells.cell_bytes, "little") * cells.register.size)

    def write_registers(self, register: str, values: Sequence[int], start: int = 0) -> None:
        """Sets consecutive cells of a register, from `start` on."""
        cells = self._cells(register)
        size = cells.cell_bytes
        if not values:
            return
        for index, value in ((start, min(values)), (start + len(values) - 1, max(values))):
            _check_index(register, index, cells.register.size)
            check_width(value, cells.register.width, f"a value of {register}")
        if size in _CELL_FORMATS:
            data = struct.pack(f"={len(values)}{_CELL_FORMATS[size]}", *values)
        else:
            data = b"".join(value.to_bytes(size, "little") for value in values)
        cells.write(start, data)

    def set_value_set(self, value_set: str, values: Iterable[int]) -> None:
        """Replaces a parser value set's contents."""
        width = _named(self.program.value_sets, "value set", value_set).width
        checked = [check_width(value, width, f"a value of {value_set}") for value in values]
        array = ffi.new(
            "uint64_t[]", [word for value in checked for word in split_words(value, words_for(width))]
        )
        self._array("value set", value_set)[0:2] = [len(checked), address_of(array)]
        self._kept["value set", value_set] = array

    def value_set(self, value_set: str) -> list[int]:
        """Returns a parser value set's contents."""
        size = words_for(_named(self.program.value_sets, "value set", value_set).width)
        words = list(self._kept.get(("value set", value_set), ()))
        return [sum(words[at + i] << 64 * i for i in range(size)) for at in range(0, len(words), size)]

    def set_crc(self, calculation: str, crc: Crc) -> None:
        """Sets the parameters of a calculation whose algorithm is crc16_custom or crc32_custom."""
        if ("crc", calculation) not in self.program.layout.offsets:
            raise ControlError("missing", f"the program has no custom CRC named {calculation}")
        width = 16 if self.program.layout.calculations[calculation] == "crc16_custom" else 32
        numbers = [check_width(number, width, "a CRC's parameter") for number in crc]
        self._array("crc", calculation)[0:CRC_WORDS] = [width, *numbers]

    def keep_settings(self, old: "Pipeline") -> None:
        """Copies the value sets, CRC parameters and clone sessions from another pipeline of the same program."""
        for kind, name in self.program.layout.offsets:
            if kind == "value set":
                self.set_value_set(name, old.value_set(name))
            elif kind == "crc":
                self._array(kind, name)[0:CRC_WORDS] = old._array(kind, name)[0:CRC_WORDS]
        for session, words in old._kept_words("session").items():
            self._replace("session", self._sessions, session, words)

    def multicast_groups(self) -> dict[int, list[tuple[int, int]]]:
        """Returns each group's (port, instance) pairs."""
        return {group: _unpack_replicas(words) for group, words in self._kept_words("group").items()}

    def clone_replicas(self, session: int) -> list[tuple[int, int]] | None:
        """Returns a session's (port, instance) pairs, or None if there is no such session."""
        words = self._kept_words("session").get(session)
        return None if words is None else _unpack_replicas(words[3:])

    def set_multicast_group(self, group: int, replicas: Sequence[tuple[int, int]] | None) -> None:
        """Sets a group's (port, instance) pairs, which are served in this order; None removes it."""
        words = None if replicas is None else _pack_replicas(replicas)
        self._replace("group", self._groups, check_width(group, 32, "a multicast group"), words)
        self.group_writes += 1

    def set_clone_session(
        self,
        session: int,
        replicas: Sequence[tuple[int, int]] | None,
        *,
        max_length: int = 0,
        priority: int | None = None,
        group: int | None = None,
    ) -> None:
        """Sends a session's clones to a group and to (port, instance) pairs, cut to any `max_length`.

        None removes it.
        """
        words = None
        if replicas is not None:
            words = [
                WORD_MASK if group is None else check_width(group, 32, "a multicast group"),
                min(check_width(max_length, 32, "a clone's length") or 0xFFFF, 0xFFFF),
                WORD_MASK if priority is None else check_width(priority, 32, "a priority"),
                *_pack_replicas(replicas),
            ]
        self._replace("session", self._sessions, check_width(session, 15, "a clone session"), words)

    def decode(self, message: bytes) -> Learned | Logged:
        """Decodes a digest or a log message that the pipeline has sent."""
        notice = self.program.layout.notices[int.from_bytes(message[:4], "big")]
        values, start = [], 4
        for width in notice.widths:
            end = start + bytes_for(abs(width))
            values.append(int.from_bytes(message[start:end], "big", signed=width < 0))
            start = end
        if notice.kind == "digest":
            return Learned(notice.text, tuple(values))
        if notice.kind == "error":
            return Logged(notice.text, is_error=True)
        unused = iter(values)
        return Logged(_PLACEHOLDER.sub(lambda found: found[1] or str(next(unused, found[0])), notice.text))

    def table(self, name: str) -> TableStore:
        """Returns the object that keeps a table's entries."""
        if name not in self._tables:
            table = _named(self.program.tables, "table", name)
            profile = None if table.profile is None else self.profile(table.profile)
            self._tables[name] = TableStore(
                table, self.program.layout.table_layouts[name], self._words, profile, self._use_general_build
            )
        return self._tables[name]

    def _writable(self, name: str) -> TableStore:
        store = self.table(name)
        if store.table.const_entries is not None:
            raise ControlError("constant", f"the entries of {name} are constant")
        return store

    def profile(self, name: str) -> ProfileStore:
        """Returns the object that keeps a profile's members and groups."""
        if name not in self._profiles:
            self._profiles[name] = ProfileStore(_named(self.program.profiles, "action profile", name))
        return self._profiles[name]

    def _array(self, kind: str, name: str) -> Any:
        return self._words + self.program.layout.offsets[kind, name]

    def _counter(self, name: str, index: int) -> Any:
        counter = _named(self.program.counters, "counter", name)
        if counter.table is None:
            return self._array("counter", name) + COUNTER_WORDS * _check_index(name, index, counter.size)
        store = self.table(counter.table)
        return store.words_of(index) + store.layout.counter

    def _meter(self, name: str, index: int) -> Any:
        meter = _named(self.program.meters, "meter", name)
        if meter.table is None:
            words = self._array("meter", name) + METER_WORDS * _check_index(name, index, meter.size)
        else:
            store = self.table(meter.table)
            words = store.words_of(index) + store.layout.meter
        return ffi.buffer(words, _METER.size)

    def _cells(self, name: str) -> RegisterCells:
        return RegisterCells(_named(self.program.registers, "register", name), self._array("register", name))

    def _kept_words(self, kind: str) -> dict[int, list[int]]:
        """The inverse of `_replace`, for every group or every session."""
        return {int(key): list(entry)[3:] for (each, key), entry in self._kept.items() if each == kind}

    def _replace(self, kind: str, index: Any, key: int, words: list[int] | None) -> None:
        if (old := self._kept.pop((kind, key), None)) is not None:
            self._indexes.table_remove(index, Lookup.EXACT, old, ffi.NULL, 1)
        if words is not None:
            entry = ffi.new("uint64_t[]", [0, 0, key, *words])
            if self._indexes.table_insert(index, Lookup.EXACT, entry, ffi.NULL, 1, 1):
                raise ControlError("full", f"there is no memory for another {kind}")
            self._kept[kind, key] = entry
