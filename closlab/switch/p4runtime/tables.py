"""Table entries, with their direct counters and meters (§9.1)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from closlab.errors import CloslabError
from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from closlab.switch.description import Call, Entry, Rates, Target
from closlab.switch.p4runtime import parsing
from closlab.switch.p4runtime.binding import TableInfo
from closlab.switch.p4runtime.codec import INSERT, MODIFY, check_presence, invalid, only_modify
from closlab.switch.p4runtime.idle import IdleTimers
from closlab.switch.p4runtime.parsing import EntryAction, Key, Written
from closlab.switch.p4runtime.profiles import Profile
from closlab.switch.pipeline import Pipeline

# In P4Runtime the highest priority wins; in the pipeline, as in BMv2's JSON, the lowest.
_TOP_PRIORITY = (1 << 31) - 1


@dataclass(slots=True, eq=False)
class Row:
    """An entry in the pipeline."""

    pipeline: Pipeline
    handle: int
    written: Written

    @property
    def rates(self) -> Rates | None:
        """The settings of the entry's direct meter, if it has any."""
        meter = self.written.table.compiled.direct_meter
        return self.pipeline.read_meter(meter, self.handle) if meter else None

    def last_hit_ps(self) -> int:
        """Returns when a packet last matched the entry, or else when it was added."""
        return self.pipeline.last_hit_ps(self.written.table.name, self.handle)

    def describe(self, entry: p4r.TableEntry) -> None:
        """Fills in everything of the entry but its action and its direct resources."""
        self.fill_key(entry)
        _fill_extras(entry, self.written)

    def fill_key(self, entry: p4r.TableEntry) -> None:
        """Fills in the fields that identify the entry."""
        entry.table_id = self.written.table.id
        match, entry.priority = self.written.key
        parsing.fill_match(entry, self.written.table.fields, match)


class Table:
    """One table in one switch."""

    def __init__(
        self, info: TableInfo, pipeline: Pipeline, profile: Profile | None, idle: IdleTimers
    ) -> None:
        self.info = info
        self._pipeline = pipeline
        self._profile = profile
        self._idle = idle
        self._rows: dict[Key, Row] = {}
        self._default: Written | None = None  # unless it is the program's
        if info.compiled.const_entries:
            self._adopt_const_entries()

    def write(self, type: int, written: Written) -> None:
        """Inserts or modifies an entry."""
        if written.is_default:
            self._write_default(type, written)
        elif type == INSERT:
            self._insert(written)
        else:
            self._modify(written)

    def delete(self, entry: p4r.TableEntry) -> None:
        """Deletes the entry that has this key. The message's other fields are ignored."""
        key = parsing.parse_key(self.info, entry)
        if entry.is_default_action:
            raise invalid("a default entry can be modified, but not inserted or deleted")
        self._check_mutable()
        row = self._row(key)
        self._pipeline.delete_entry(self.info.name, row.handle)
        del self._rows[key]
        self._release(row.written.action)
        self._idle.watch(row, 0)

    def follow(self, entry: Entry, handle: int | None) -> None:
        """Records an entry that was written straight to the pipeline, or with no handle was deleted from it."""
        priority = _TOP_PRIORITY - entry.priority if self.info.has_priority else 0
        key = parsing.canonical_match(self.info.fields, entry.match), priority
        action = entry.target if isinstance(entry.target, Call) else None
        row = self._rows.get(key)
        if row:
            self._release(row.written.action)
            row.written = row.written._replace(action=action)
            if handle is None:
                del self._rows[key]
                self._idle.watch(row, 0)
        elif handle is not None:
            self._rows[key] = Row(self._pipeline, handle, Written(self.info, key, action))

    def read(self, pattern: p4r.TableEntry, now_ps: int) -> Iterator[p4r.Entity]:
        """The entries that pass the pattern's filters, with the extras that it asks for (§9.1.6)."""
        info, compiled = self.info, self.info.compiled
        with_age = pattern.HasField("time_since_last_hit")
        if with_age and pattern.table_id and (not info.has_timeout or pattern.is_default_action):
            raise invalid(f"these entries of {info.name} have no time_since_last_hit")
        if pattern.HasField("meter_counter_data"):
            raise parsing.no_colour_counters()
        if pattern.is_default_action:
            parsing.parse_key(info, pattern)
            yield self._read_default()
            return
        for row in self._filtered(pattern):
            entity = p4r.Entity()
            entry = entity.table_entry
            row.describe(entry)
            entry.is_const = info.const_entries
            if row.written.action is not None:
                parsing.fill_action(entry.action, info, row.written.action)
            if compiled.direct_counter and pattern.HasField("counter_data"):
                counts = self._pipeline.read_counter(compiled.direct_counter, row.handle)
                parsing.fill_counts(entry.counter_data, counts)
            if pattern.HasField("meter_config"):
                parsing.fill_rates(entry.meter_config, row.rates)
            if with_age and info.has_timeout:
                entry.time_since_last_hit.elapsed_ns = (now_ps - row.last_hit_ps()) // 1000
            yield entity

    def changes(self) -> Iterator[p4r.Update]:
        """The updates that would make a fresh table like this one, but for its counters and meters."""
        default = self._pipeline.default(self.info.name)
        if self._default or (isinstance(default, Call) and default != self.info.compiled.default):
            yield p4r.Update(type=p4r.Update.MODIFY, entity=self._read_default())
        if not self.info.const_entries:
            for entity in self.read(p4r.TableEntry(), 0):
                yield p4r.Update(type=p4r.Update.INSERT, entity=entity)

    def write_counter(self, type: int, message: p4r.DirectCounterEntry) -> None:
        """Sets an entry's direct counter (§9.3.1)."""
        only_modify(type, "a counter")
        counter, row = parsing.direct_counter(self.info), self._owner(message.table_entry)
        if message.HasField("data"):
            self._pipeline.write_counter(counter, row.handle, *parsing.parse_counts(message.data))

    def read_counters(self, pattern: p4r.TableEntry) -> Iterator[p4r.Entity]:
        """Reads the direct counter of one entry, or of all."""
        counter = parsing.direct_counter(self.info)
        for row in self._owners(pattern):
            entity = p4r.Entity()
            found = entity.direct_counter_entry
            row.fill_key(found.table_entry)
            parsing.fill_counts(found.data, self._pipeline.read_counter(counter, row.handle))
            yield entity

    def write_meter(self, type: int, message: p4r.DirectMeterEntry) -> None:
        """Sets an entry's direct meter (§9.4.1)."""
        only_modify(type, "a meter")
        parsing.direct_meter(self.info)
        if message.HasField("counter_data"):
            raise parsing.no_colour_counters()
        rates = parsing.parse_rates(message.config) if message.HasField("config") else None
        self._set_rates(self._owner(message.table_entry), rates)

    def read_meters(self, pattern: p4r.TableEntry) -> Iterator[p4r.Entity]:
        """Reads the direct meter of one entry, or of all."""
        parsing.direct_meter(self.info)
        for row in self._owners(pattern):
            entity = p4r.Entity()
            row.fill_key(entity.direct_meter_entry.table_entry)
            parsing.fill_rates(entity.direct_meter_entry.config, row.rates)
            yield entity

    def _insert(self, written: Written) -> None:
        info, action = self.info, written.action
        self._check_mutable()
        if action is None:
            raise invalid("a new entry needs an action")
        if written.key in self._rows:
            check_presence(INSERT, True, "the entry")
        match, priority = written.key
        target = self._acquire(action)
        try:
            handle = self._pipeline.add_entry(info.name, match, target, priority and _TOP_PRIORITY - priority)
        except CloslabError:
            self._release(action)
            raise
        row = self._rows[written.key] = Row(self._pipeline, handle, written)
        if written.counts or written.rates or written.idle_timeout_ns:
            self._apply_extras(row)

    def _modify(self, written: Written) -> None:
        if written.action is not None or written.idle_timeout_ns:
            self._check_mutable()
        row = self._row(written.key)
        if written.action is None:
            written = written._replace(action=row.written.action)
        else:
            target = self._acquire(written.action)
            try:
                self._pipeline.modify_entry(self.info.name, row.handle, target)
            except CloslabError:
                self._release(written.action)
                raise
            self._release(row.written.action)
        row.written = written
        self._apply_extras(row)

    def _apply_extras(self, row: Row) -> None:
        """Sets an entry's counter, meter and timeout.

        Without new values a counter keeps counting, but a meter is reset (§9.1.7).
        """
        written = row.written
        if written.counts:
            self._pipeline.write_counter(parsing.direct_counter(self.info), row.handle, *written.counts)
        if written.rates or row.rates:
            self._set_rates(row, written.rates)
        self._idle.watch(row, written.idle_timeout_ns)

    def _set_rates(self, row: Row, rates: Rates | None) -> None:
        self._pipeline.write_meter(parsing.direct_meter(self.info), row.handle, rates)

    def _write_default(self, type: int, written: Written) -> None:
        """Sets or resets the table's default action (§9.1.3)."""
        only_modify(type, "a default entry")
        if self.info.const_default:
            raise parsing.const_default(self.info)
        if written.counts or written.rates:
            raise _no_default_resources()
        assert isinstance(written.action, Call | None)
        self._pipeline.set_default(self.info.name, written.action)
        self._default = written if written.action else None

    def _read_default(self) -> p4r.Entity:
        entity = p4r.Entity(table_entry=p4r.TableEntry(table_id=self.info.id, is_default_action=True))
        entry, actions = entity.table_entry, self.info.actions
        entry.is_const = self.info.const_default
        if self._default:
            _fill_extras(entry, self._default)
        call = self._pipeline.default(self.info.name) or Call("NoAction")
        if isinstance(call, Call) and any(action.name == call.action for action in actions.values()):
            parsing.fill_call(entry.action.action, actions, call)
        return entity

    def _adopt_const_entries(self) -> None:
        """Records the program's const entries. The JSON ranks them 1 to N, and P4Runtime N to 1 (§9.1.4)."""
        entries = self._pipeline.entries(self.info.name)
        last = max(entry.priority for entry in entries.values())
        for handle, (match, target, priority) in entries.items():
            rank = min(last + 1 - priority, _TOP_PRIORITY) if self.info.has_priority else 0
            key = parsing.canonical_match(self.info.fields, match), rank
            written = Written(self.info, key, target if isinstance(target, Call) else None)
            self._rows.setdefault(key, Row(self._pipeline, handle, written))

    def _filtered(self, pattern: p4r.TableEntry) -> Iterable[Row]:
        rows: Iterable[Row] = self._rows.values()
        if pattern.match:
            match = parsing.parse_match(self.info.fields, pattern.match, self.info.name)
            if pattern.priority or not self.info.has_priority:
                key = match, pattern.priority
                rows = [self._rows[key]] if key in self._rows else []
            else:
                rows = [row for row in rows if row.written.key[0] == match]
        if pattern.priority:
            rows = [row for row in rows if row.written.key[1] == pattern.priority]
        if pattern.metadata:
            rows = [row for row in rows if row.written.metadata == pattern.metadata]
        if pattern.controller_metadata:
            rows = [row for row in rows if row.written.controller_metadata == pattern.controller_metadata]
        if action_id := pattern.action.action.action_id:
            if action_id not in self.info.actions:
                raise invalid(f"{self.info.name} has no action with id {action_id}")
            name = self.info.actions[action_id].name
            rows = [
                row for row in rows if isinstance(call := row.written.action, Call) and call.action == name
            ]
        return rows

    def _owner(self, entry: p4r.TableEntry) -> Row:
        """The entry that a direct counter or meter belongs to."""
        if entry.is_default_action:
            raise _no_default_resources()
        key = p4r.TableEntry(match=entry.match, priority=entry.priority)
        return self._row(parsing.parse_key(self.info, key))

    def _owners(self, pattern: p4r.TableEntry) -> Iterable[Row]:
        one = pattern.match or pattern.priority or pattern.is_default_action
        return [self._owner(pattern)] if one else self._rows.values()

    def _row(self, key: Key) -> Row:
        check_presence(MODIFY, key in self._rows, "the entry")
        return self._rows[key]

    def _check_mutable(self) -> None:
        if self.info.const_entries:
            raise StatusError(Code.PERMISSION_DENIED, f"the entries of {self.info.name} are const")

    def _acquire(self, action: EntryAction) -> Target:
        if self._profile:
            return self._profile.acquire(action)
        assert isinstance(action, Call)
        return action

    def _release(self, action: EntryAction | None) -> None:
        if self._profile and action is not None:
            self._profile.release(action)


def _fill_extras(entry: p4r.TableEntry, written: Written) -> None:
    entry.metadata = written.metadata
    entry.controller_metadata = written.controller_metadata
    entry.idle_timeout_ns = written.idle_timeout_ns


def _no_default_resources() -> StatusError:
    return StatusError(Code.UNIMPLEMENTED, "a default entry has no direct counter or meter")
