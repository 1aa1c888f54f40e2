"""Builds P4Runtime entities from names and Python values. Nothing here talks to a switch."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from closlab.controller.runtime.schema import Action, Extern, Field, Schema, Table
from closlab.controller.runtime.values import MatchValue, Value, add_match, to_bytes, to_int
from closlab.errors import InputError
from closlab.proto import p4r

Match = Mapping[str, MatchValue]
Params = Mapping[str, Value]
# A port, or a port and the `egress_rid` that its copy carries.
Replica = int | tuple[int, int]

# The widths of v1model's standard metadata, and of P4Runtime's own numbers.
_PORT, _INSTANCE = Field(0, "port", 9), Field(0, "instance", 16)
_GROUP, _SESSION = Field(0, "multicast group", 16), Field(0, "clone session", 32)
_PRIORITY, _LENGTH = Field(0, "priority", 31), Field(0, "length in bytes", 31)


class Call(NamedTuple):
    """An action with its arguments. Among a selector's choices it is taken in proportion to `weight`."""

    action: str
    params: Params = MappingProxyType({})
    weight: int = 1


class Builder:
    """Checks names and widths against the schema, and raises `InputError` with the cause."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    @property
    def schema(self) -> Schema:
        """The program's tables, actions and externs, by name."""
        return self._schema

    def has_table(self, name: str) -> bool:
        """Whether the program has this table."""
        return name in self.schema.tables

    def table_entry(
        self,
        table: str,
        match: Match | None = None,
        action: str | None = None,
        params: Params | None = None,
        priority: int = 0,
        *,
        member: int | None = None,
        group: int | None = None,
        choices: Iterable[Call] | None = None,
        idle_timeout_ns: int = 0,
    ) -> p4r.Entity:
        """Builds a table entry (§9.1) with an action, a member, a group or one-shot choices.

        To delete one, give none.
        """
        info = self.schema.tables[table]
        entity = p4r.Entity()
        entry = entity.table_entry
        _fill_key(entry, info, match or {}, priority)
        if idle_timeout_ns:
            entry.idle_timeout_ns = idle_timeout_ns
        if (action, member, group, choices).count(None) < 3:
            raise InputError(f"table {info.name}: give only one of action, member, group and choices")
        if action is not None:
            called = info.actions[action]
            if info.profile_id:
                raise InputError(f"table {info.name} has an action profile: give a member, group or choices")
            if called.id in info.default_only:
                raise InputError(f"table {info.name} allows {called.name} only as its default action")
            _fill_action(entry.action.action, called, params or {})
        elif member is not None:
            entry.action.action_profile_member_id = member
        elif group is not None:
            entry.action.action_profile_group_id = group
        elif choices is not None:
            one_shot = entry.action.action_profile_action_set
            one_shot.SetInParent()
            for call in choices:
                choice = one_shot.action_profile_actions.add(weight=call.weight)
                _fill_action(choice.action, info.actions[call.action], call.params)
        return entity

    def default_entry(
        self, table: str, action: str | None = None, params: Params | None = None
    ) -> p4r.Entity:
        """Builds the entry that says what a miss does (§9.1.3).

        Without an action, it restores the program's default.
        """
        info = self.schema.tables[table]
        if info.const_default:
            raise InputError(f"the default action of table {info.name} is const")
        entity = p4r.Entity(table_entry=p4r.TableEntry(table_id=info.id, is_default_action=True))
        if action is not None:
            called = info.actions[action]
            if called.id in info.table_only:
                raise InputError(f"table {info.name} does not allow {called.name} as its default action")
            _fill_action(entity.table_entry.action.action, called, params or {})
        return entity

    def member(
        self, profile: str, member_id: int, action: str | None = None, params: Params | None = None
    ) -> p4r.Entity:
        """Builds an action profile's member: an action that entries and groups share by its id, from 1 up (§9.2.1)."""
        info = self.schema.profiles[profile]
        member = p4r.ActionProfileMember(action_profile_id=info.id, member_id=member_id)
        if action is not None:
            _fill_action(member.action, info.actions[action], params or {})
        return p4r.Entity(action_profile_member=member)

    def group(
        self, profile: str, group_id: int, members: Iterable[int] | Mapping[int, int] = ()
    ) -> p4r.Entity:
        """Builds a group among whose members a selector hashes. Give their ids, or a weight for each id (§9.2.2)."""
        info = self.schema.profiles[profile]
        group = p4r.ActionProfileGroup(
            action_profile_id=info.id, group_id=group_id, max_size=info.max_group_size
        )
        weights = members.items() if isinstance(members, Mapping) else ((id, 1) for id in members)
        for member_id, weight in weights:
            group.members.add(member_id=member_id, weight=weight)
        return p4r.Entity(action_profile_group=group)

    def multicast_group(self, group_id: int, replicas: Iterable[Replica] = ()) -> p4r.Entity:
        """Builds the multicast group that a packet goes to when the program sets `mcast_grp` to this id (§9.5.1)."""
        entity = p4r.Entity()
        group = entity.packet_replication_engine_entry.multicast_group_entry
        group.multicast_group_id = _id(group_id, _GROUP)
        group.replicas.extend(_replicas(replicas))
        return entity

    def clone_session(
        self, session_id: int, replicas: Iterable[Replica] = (), truncate_bytes: int = 0
    ) -> p4r.Entity:
        """Builds a clone session: where clones with this id go, and the length they are cut to (§9.5.2)."""
        entity = p4r.Entity()
        session = entity.packet_replication_engine_entry.clone_session_entry
        session.session_id = _id(session_id, _SESSION)
        session.packet_length_bytes = to_int(truncate_bytes, _LENGTH)
        session.replicas.extend(_replicas(replicas))
        return entity

    def digest_entry(
        self, digest: str, max_list_size: int = 1, max_timeout_ns: int = 0, ack_timeout_ns: int = 10**9
    ) -> p4r.Entity:
        """Builds a subscription to a digest.

        A digest is not sent again until it is acknowledged or times out (§9.8).
        """
        config = p4r.DigestEntry.Config(
            max_list_size=max_list_size, max_timeout_ns=max_timeout_ns, ack_timeout_ns=ack_timeout_ns
        )
        entry = p4r.DigestEntry(digest_id=self.schema.digests[digest].id, config=config)
        return p4r.Entity(digest_entry=entry)

    def counter_entry(
        self, counter: str, at: int | Match | None = None, packets: int = 0, bytes: int = 0, priority: int = 0
    ) -> p4r.Entity:
        """Builds a counter's value `at` one index, at every index, or at a direct counter's entry (§9.3)."""
        info = self.schema.counters[counter]
        data = p4r.CounterData(packet_count=packets, byte_count=bytes)
        if info.table_id:
            key = self._direct_key(info, at, priority)
            return p4r.Entity(direct_counter_entry=p4r.DirectCounterEntry(table_entry=key, data=data))
        entry = p4r.CounterEntry(counter_id=info.id, index=cell(info, at), data=data)
        return p4r.Entity(counter_entry=entry)

    def meter_entry(
        self,
        meter: str,
        at: int | Match | None = None,
        committed: tuple[int, int] | None = None,
        peak: tuple[int, int] | None = None,
        priority: int = 0,
    ) -> p4r.Entity:
        """Builds a meter's two buckets, each (units a second, burst). With neither, all is green (§9.4)."""
        info = self.schema.meters[meter]
        config = None
        if rates := committed or peak:
            (cir, cburst), (pir, pburst) = rates, peak or rates
            config = p4r.MeterConfig(cir=cir, cburst=cburst, pir=pir, pburst=pburst)
        if info.table_id:
            key = self._direct_key(info, at, priority)
            return p4r.Entity(direct_meter_entry=p4r.DirectMeterEntry(table_entry=key, config=config))
        return p4r.Entity(meter_entry=p4r.MeterEntry(meter_id=info.id, index=cell(info, at), config=config))

    def register_entry(self, register: str, at: int | None, value: Value) -> p4r.Entity:
        """Builds a register's value `at` one index, or at every index (§9.7). A bare BMv2 refuses these."""
        info = self.schema.registers[register]
        if len(info.fields) != 1:
            raise InputError(f"register {info.name} does not hold single numbers")
        (field,) = info.fields
        number = to_int(value, Field(0, info.name, field.width, signed=field.signed))
        entry = p4r.RegisterEntry(register_id=info.id, index=cell(info, at))
        if field.signed:
            entry.data.bitstring = number.to_bytes(
                max(number, ~number).bit_length() // 8 + 1, "big", signed=True
            )
        else:
            entry.data.bitstring = to_bytes(number)
        return p4r.Entity(register_entry=entry)

    def value_set_entry(self, value_set: str, members: Iterable[Value | Sequence[MatchValue]]) -> p4r.Entity:
        """Builds the whole contents of a parser's value set. With several fields, each member is a tuple (§9.6)."""
        info = self.schema.value_sets[value_set]
        entry = p4r.ValueSetEntry(value_set_id=info.id)
        for member in members:
            values = member if len(info.fields) > 1 and isinstance(member, tuple | list) else [member]
            if len(values) != len(info.fields):
                raise InputError(f"value set {info.name} has {len(info.fields)} fields, unlike {member!r}")
            added = entry.members.add()
            for field, value in zip(info.fields, values, strict=True):
                add_match(added, field, value)  # type: ignore[arg-type]
        return p4r.Entity(value_set_entry=entry)

    def _direct_key(self, info: Extern, match: int | Match | None, priority: int) -> p4r.TableEntry:
        table = self.schema.tables.with_id(info.table_id)
        if not isinstance(match, Mapping):
            raise InputError(f"{info.name} belongs to the entries of {table.name}: give an entry's match")
        key = p4r.TableEntry()
        _fill_key(key, table, match, priority)
        return key


def cell(info: Extern, at: int | Match | None) -> p4r.Index | None:
    """Checks an index into a counter, meter or register. None stands for every index."""
    if at is None:
        return None
    if not isinstance(at, int) or not 0 <= at < info.size:
        raise InputError(f"{info.name} has indices 0 to {info.size - 1}, not {at!r}")
    return p4r.Index(index=at)


def entry_key(entry: p4r.TableEntry) -> bytes:
    """Returns what tells a table entry from every other."""
    return p4r.TableEntry(
        table_id=entry.table_id, match=entry.match, priority=entry.priority
    ).SerializeToString()


def _fill_key(entry: p4r.TableEntry, table: Table, match: Match, priority: int) -> None:
    entry.table_id = table.id
    given = {table.fields[name]: value for name, value in match.items()}
    if len(given) < len(match):
        raise InputError(f"table {table.name}: {', '.join(match)} name the same field twice")
    for field in table.fields:
        value = given.get(field)
        if value is not None:
            add_match(entry, field, value)
        elif field.id in table.exact_fields:
            raise InputError(f"table {table.name} needs a value for its exact field {field.name}")
    if table.needs_priority and not priority:
        raise InputError(
            f"table {table.name} has a ternary, range or optional field, so an entry needs a priority from 1"
        )
    if priority:
        if not table.needs_priority:
            raise InputError(f"table {table.name} has only exact and lpm fields, so it takes no priority")
        entry.priority = to_int(priority, _PRIORITY)


def _fill_action(message: p4r.Action, action: Action, params: Params) -> None:
    message.action_id = action.id
    given = {action.params[name]: value for name, value in params.items()}
    for param in action.params:
        if param not in given:
            raise InputError(f"action {action.name} needs a value for {param.name}")
        message.params.add(param_id=param.id, value=to_bytes(to_int(given[param], param)))


def _id(value: int, field: Field) -> int:
    if not (number := to_int(value, field)):
        raise InputError(f"a {field.name}'s id counts from 1")
    return number


def _replicas(replicas: Iterable[Replica]) -> list[p4r.Replica]:
    pairs = [replica if isinstance(replica, tuple) else (replica, 0) for replica in replicas]
    numbers = [(to_int(port, _PORT), to_int(instance, _INSTANCE)) for port, instance in pairs]
    if len(set(numbers)) < len(numbers):
        raise InputError(f"two replicas have the same port and instance: {numbers}")
    # `egress_port` is deprecated for `port`, but every release of BMv2 reads it.
    return [p4r.Replica(egress_port=port, instance=instance) for port, instance in numbers]
