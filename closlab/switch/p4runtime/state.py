"""One installed program and all that has been written to it. It passes each entity to the object that keeps it (§9)."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from closlab.engine.chassis import Chassis
from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from closlab.switch.description import Entry
from closlab.switch.errors import ControlError, Reason
from closlab.switch.p4runtime.arrays import Arrays
from closlab.switch.p4runtime.binding import Binding, ProfileInfo, TableInfo
from closlab.switch.p4runtime.codec import DELETE, INSERT, MODIFY, invalid, lookup, select
from closlab.switch.p4runtime.digests import Digests
from closlab.switch.p4runtime.idle import IdleTimers
from closlab.switch.p4runtime.parsing import no_colour_counters, parse_entry
from closlab.switch.p4runtime.profiles import Profile
from closlab.switch.p4runtime.replication import Replication
from closlab.switch.p4runtime.tables import Table
from closlab.switch.p4runtime.value_sets import ValueSets
from closlab.switch.pipeline import Pipeline

_CODES: dict[Reason, Code] = {
    "invalid": Code.INVALID_ARGUMENT,
    "missing": Code.NOT_FOUND,
    "duplicate": Code.ALREADY_EXISTS,
    "full": Code.RESOURCE_EXHAUSTED,
    "constant": Code.PERMISSION_DENIED,
    "in use": Code.FAILED_PRECONDITION,
    "out of range": Code.OUT_OF_RANGE,
}


class State:
    """The state of one installed program. Call it with the chassis paused.

    A refused update raises `StatusError` and changes nothing.
    """

    def __init__(self, binding: Binding, pipeline: Pipeline, chassis: Chassis, ports_down: set[int]) -> None:
        self.binding = binding
        self.pipeline = pipeline
        self.packet_in, self.packet_out = binding.packet_in, binding.packet_out
        self.digests = Digests(binding.digests, chassis)
        self._chassis = chassis
        self._ports_down = ports_down
        self._tables: dict[int, Table] = {}  # these two are filled on first use
        self._profiles: dict[int, Profile] = {}
        self._arrays = Arrays(binding, pipeline)
        self._value_sets = ValueSets(binding.value_sets, pipeline.set_value_set)
        self._replication = Replication(pipeline)
        self._idle = IdleTimers(chassis)

    def write(self, update: p4r.Update) -> None:
        """Applies one update."""
        type, entity = update.type, update.entity
        if type not in (INSERT, MODIFY, DELETE):
            raise invalid("an update is an INSERT, a MODIFY or a DELETE")
        kind = entity.WhichOneof("entity")
        try:
            if kind == "table_entry" and type != DELETE:
                written = parse_entry(self.binding, entity.table_entry.SerializeToString())
                self._table(written.table).write(type, written)
            else:
                self._write_other(type, kind, entity)
        except ControlError as error:
            raise StatusError(_CODES[error.reason], str(error)) from None

    def _write_other(self, type: int, kind: str | None, entity: p4r.Entity) -> None:
        if kind == "table_entry":
            self._table_of(entity.table_entry).delete(entity.table_entry)
        elif kind == "action_profile_member":
            member = entity.action_profile_member
            self._profile_with(member.action_profile_id).write_member(type, member)
        elif kind == "action_profile_group":
            group = entity.action_profile_group
            self._profile_with(group.action_profile_id).write_group(type, group)
        elif kind == "direct_counter_entry":
            counter = entity.direct_counter_entry
            self._table_of(counter.table_entry).write_counter(type, counter)
        elif kind == "direct_meter_entry":
            meter = entity.direct_meter_entry
            self._table_of(meter.table_entry).write_meter(type, meter)
        elif kind == "counter_entry":
            self._arrays.write_counter(type, entity.counter_entry)
        elif kind == "meter_entry":
            self._arrays.write_meter(type, entity.meter_entry)
        elif kind == "register_entry":
            self._arrays.write_register(type, entity.register_entry)
        elif kind == "value_set_entry":
            self._value_sets.write(type, entity.value_set_entry)
        elif kind == "packet_replication_engine_entry":
            self._replication.write(type, entity.packet_replication_engine_entry)
        elif kind == "digest_entry":
            self.digests.write(type, entity.digest_entry)
        elif kind == "extern_entry":
            raise _no_externs()
        else:
            raise invalid("the update has no entity")

    def read(self, pattern: p4r.Entity) -> Iterable[p4r.Entity]:
        """Returns what matches the pattern now. The result may be iterated after packets move again."""
        kind = pattern.WhichOneof("entity")
        if kind == "table_entry":
            entry, now_ps = pattern.table_entry, self._chassis.now_ps()
            return [found for table in self._tables_of(entry) for found in table.read(entry, now_ps)]
        if kind == "action_profile_member":
            member = pattern.action_profile_member
            profiles = self._profiles_with(member.action_profile_id, member.member_id)
            return [found for profile in profiles for found in profile.read_members(member.member_id)]
        if kind == "action_profile_group":
            group = pattern.action_profile_group
            profiles = self._profiles_with(group.action_profile_id, group.group_id)
            return [found for profile in profiles for found in profile.read_groups(group.group_id)]
        if kind == "direct_counter_entry":
            entry = pattern.direct_counter_entry.table_entry
            tables = [t for t in self._tables_of(entry) if entry.table_id or t.info.compiled.direct_counter]
            return [found for table in tables for found in table.read_counters(entry)]
        if kind == "direct_meter_entry":
            if pattern.direct_meter_entry.HasField("counter_data"):
                raise no_colour_counters()
            entry = pattern.direct_meter_entry.table_entry
            tables = [t for t in self._tables_of(entry) if entry.table_id or t.info.compiled.direct_meter]
            return [found for table in tables for found in table.read_meters(entry)]
        if kind == "counter_entry":
            return self._arrays.read_counters(pattern.counter_entry)
        if kind == "meter_entry":
            return self._arrays.read_meters(pattern.meter_entry)
        if kind == "register_entry":
            return self._arrays.read_registers(pattern.register_entry)
        if kind == "value_set_entry":
            return self._value_sets.read(pattern.value_set_entry)
        if kind == "packet_replication_engine_entry":
            return self._replication.read(pattern.packet_replication_engine_entry)
        if kind == "digest_entry":
            return self.digests.read(pattern.digest_entry.digest_id)
        if kind is None:
            raise invalid("the pattern has no entity")
        if pattern.extern_entry.extern_type_id or pattern.extern_entry.extern_id:
            raise _no_externs()
        return []

    def inherit(self, old: "State") -> None:
        """Copies from the previous program what the controller wrote, which must all fit, and what packets wrote,
        if it fits.
        """
        for update in old._changes():
            try:
                self.write(update)
            except StatusError as error:
                raise invalid(f"the new program can't keep the switch's state: {error.message}") from None
        self._arrays.inherit(old._arrays)
        for counter in old.read(p4r.Entity(direct_counter_entry=p4r.DirectCounterEntry())):
            with suppress(StatusError):
                self.write(p4r.Update(type=p4r.Update.MODIFY, entity=counter))

    def keep_settings(self, old: "State") -> None:
        """Copies from another state of the same program what BMv2 keeps when it is reset."""
        self.pipeline.keep_settings(old.pipeline)
        self.digests = old.digests
        self._replication.keep_sessions(old._replication)
        for name in self.pipeline.program.value_sets:
            self.follow_value_set(name, self.pipeline.value_set(name))

    def follow_entry(self, table: str, entry: Entry, handle: int | None) -> None:
        """Records an entry that was written straight to the pipeline, or with no handle was deleted from it."""
        for info in self.binding.tables.values():
            if info.name == table:
                self._table(info).follow(entry, handle)

    def follow_value_set(self, name: str, values: list[int]) -> None:
        """Records the contents of a value set that were written straight to the pipeline."""
        self._value_sets.follow(name, values)

    def port_changed(self, port: int) -> None:
        """Updates the selectors' groups after a port has gone down or come up."""
        for profile in self._profiles.values():
            profile.port_changed(port)

    def due_ps(self) -> int | None:
        """When `expire` next has something to do."""
        times = [self._idle.due_ps, self.digests.due_ps()]
        return min((time for time in times if time is not None), default=None)

    def expire(self) -> list[p4r.StreamMessageResponse]:
        """Returns the digest lists and idle notifications that are due."""
        return self.digests.expire() + self._idle.expire()

    def _changes(self) -> Iterator[p4r.Update]:
        """The updates that would bring a fresh switch to what the controller has written here."""
        inserted = [*self._replication.everything(), *self.digests.read(0)]
        for profile in self._profiles.values():
            inserted += [*profile.read_members(0), *profile.read_groups(0)]
        yield from (p4r.Update(type=p4r.Update.INSERT, entity=entity) for entity in inserted)
        for table in self._tables.values():
            yield from table.changes()
        meters = self.read(p4r.Entity(direct_meter_entry=p4r.DirectMeterEntry()))
        modified = [*self._arrays.settings(), *self._value_sets.settings()]
        modified += [meter for meter in meters if meter.direct_meter_entry.HasField("config")]
        yield from (p4r.Update(type=p4r.Update.MODIFY, entity=entity) for entity in modified)

    def _table(self, info: TableInfo) -> Table:
        if info.id not in self._tables:
            profile = self._profile(info.profile) if info.profile else None
            self._tables[info.id] = Table(info, self.pipeline, profile, self._idle)
        return self._tables[info.id]

    def _table_of(self, entry: p4r.TableEntry) -> Table:
        return self._table(lookup(self.binding.tables, entry.table_id, "table"))

    def _tables_of(self, pattern: p4r.TableEntry) -> list[Table]:
        if not pattern.table_id and (pattern.match or pattern.priority or pattern.action.action.action_id):
            raise invalid("a read of all tables can't filter by match, priority or action")
        return [self._table(info) for info in select(self.binding.tables, pattern.table_id, "table")]

    def _profile(self, info: ProfileInfo) -> Profile:
        if info.id not in self._profiles:
            self._profiles[info.id] = Profile(info, self.pipeline, self._ports_down)
        return self._profiles[info.id]

    def _profile_with(self, id: int) -> Profile:
        return self._profile(lookup(self.binding.profiles, id, "action profile"))

    def _profiles_with(self, id: int, item_id: int) -> list[Profile]:
        if item_id and not id:
            raise invalid("a member or group is read by its own id and its action profile's")
        return [self._profile(info) for info in select(self.binding.profiles, id, "action profile")]


def _no_externs() -> StatusError:
    return StatusError(Code.UNIMPLEMENTED, "v1model has no externs beyond those with entities of their own")
