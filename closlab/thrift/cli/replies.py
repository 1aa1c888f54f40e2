"""Lays out tables, entries and profiles as BMv2's CLI does."""

from collections.abc import Iterator, Sequence
from typing import Any

from closlab.thrift.outline import Action, Profile, Table
from closlab.thrift.wire import standard

SECTION = "=" * 10
ITEM = "*" * 10


def table_line(table: Table) -> str:
    """Describes a table's keys."""
    keys = ",\t".join(f"{key.name}({key.kind}, {key.width})" for key in table.keys)
    return f"{table.name:30} [implementation={table.profile and table.profile.name}, mk={keys}]"


def action_line(action: Action) -> str:
    """Describes an action's parameters."""
    params = ",\t".join(f"{name}({width})" for name, width in action.params)
    return f"{action.name:30} [{params}]"


def written_key(params: Sequence[Any]) -> str:
    """Echoes the key that a command is about to write."""
    parts = (f"{_kind(param)}-{'' if param.valid else _match(param, ':')}" for param in params)
    return f"{'match key:':21}" + "\t".join(parts)


def written_action(name: str, data: Sequence[bytes]) -> str:
    """Echoes the action that a command is about to write."""
    return f"{'action:':21}{name}\n{'runtime data:':21}" + "\t".join(value.hex(":") for value in data)


def entry_lines(table: Table, entry: Any) -> Iterator[str]:
    """Shows an entry that was read from the switch."""
    yield f"Dumping entry {entry.entry_handle:#x}"
    yield "Match key:"
    width = max([20, *(len(key.name) for key in table.keys)])
    for key, param in zip(table.keys, entry.match_key, strict=False):
        yield f"* {key.name:{width}}: {_kind(param):10}{_match(param, '')}"
    if entry.options.priority is not None and entry.options.priority >= 0:
        yield f"Priority: {entry.options.priority}"
    yield target_line(entry.action_entry)
    if entry.life:
        yield f"Life: {entry.life.time_since_hit_ms}ms since hit, timeout is {entry.life.timeout_ms}ms"


def target_line(target: Any) -> str:
    """Shows what an entry runs."""
    kinds = standard.BmActionEntryType
    if target.action_type == kinds.MBR_HANDLE:
        return f"Index: member({target.mbr_handle})"
    if target.action_type == kinds.GRP_HANDLE:
        return f"Index: group({target.grp_handle})"
    return _call_line(target) if target.action_type == kinds.ACTION_DATA else "EMPTY"


def member_lines(member: Any) -> str:
    """Shows a profile's member."""
    return f"Dumping member {member.mbr_handle}\n{_call_line(member)}"


def group_lines(group: Any) -> str:
    """Shows a selector's group."""
    return f"Dumping group {group.grp_handle}\nMembers: {group.mbr_handles}"


def profile_lines(switch: Any, profile: Profile) -> Iterator[str]:
    """Reads and shows a whole profile."""
    yield f"{SECTION}\nMEMBERS"
    yield from (f"{ITEM}\n{member_lines(each)}" for each in switch.bm_mt_act_prof_get_members(profile.name))
    if profile.has_selector:
        yield f"{SECTION}\nGROUPS"
        yield from (f"{ITEM}\n{group_lines(each)}" for each in switch.bm_mt_act_prof_get_groups(profile.name))


def _call_line(call: Any) -> str:
    return f"Action entry: {call.action_name} - {', '.join(value.hex() for value in call.action_data)}"


def _kind(param: Any) -> str:
    return str(standard.BmMatchParamType._VALUES_TO_NAMES[param.type])


def _match(param: Any, separator: str) -> str:
    def digits(data: bytes) -> str:
        return data.hex(separator) if separator else data.hex()

    kind = _kind(param)
    if kind == "LPM":
        return f"{digits(param.lpm.key)}/{param.lpm.prefix_length}"
    if kind == "TERNARY":
        return f"{digits(param.ternary.key)} &&& {digits(param.ternary.mask)}"
    if kind == "RANGE":
        return f"{digits(param.range.start)} -> {digits(param.range.end_)}"
    return f"{param.valid.key:02x}" if kind == "VALID" else digits(param.exact.key)
