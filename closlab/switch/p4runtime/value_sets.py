"""A parser's value sets (§9.6)."""

from collections.abc import Callable

from closlab.proto import p4r
from closlab.support.bits import split_fields
from closlab.support.status import Code, StatusError
from closlab.switch.description import Match
from closlab.switch.p4runtime import parsing
from closlab.switch.p4runtime.binding import ValueSetInfo
from closlab.switch.p4runtime.codec import lookup, only_modify, select


class ValueSets:
    """One switch's value sets. `fill` gives the parser a set's name and its members."""

    def __init__(self, infos: dict[int, ValueSetInfo], fill: Callable[[str, list[int]], None]) -> None:
        self._infos = infos
        self._fill = fill
        self._members: dict[int, list[tuple[Match, ...]]] = {}

    def write(self, type: int, entry: p4r.ValueSetEntry) -> None:
        """Replaces all the members of a value set."""
        only_modify(type, "a value set")
        info = lookup(self._infos, entry.value_set_id, "value set")
        if entry.members and any(field.kind != "exact" for field in info.fields.values()):
            raise StatusError(Code.UNIMPLEMENTED, "a value set can match only exactly")
        members = [parsing.parse_match(info.fields, member.match, info.name) for member in entry.members]
        if len(set(members)) < len(members):
            raise StatusError(Code.ALREADY_EXISTS, "a member is in the value set twice")
        if len(members) > info.size:
            raise StatusError(Code.RESOURCE_EXHAUSTED, f"{info.name} holds only {info.size} members")
        widths = [field.width for field in info.fields.values()]
        self._fill(info.name, [_side_by_side(member, widths) for member in members])
        self._members[info.id] = members

    def follow(self, name: str, numbers: list[int]) -> None:
        """Records the members that were written straight to the parser."""
        for info in self._infos.values():
            if info.name == name and all(field.kind == "exact" for field in info.fields.values()):
                widths = [field.width for field in info.fields.values()]
                self._members[info.id] = [split_fields(number, widths) for number in numbers]

    def read(self, pattern: p4r.ValueSetEntry) -> list[p4r.Entity]:
        """Reads one value set, or all of them."""
        found = []
        for info in select(self._infos, pattern.value_set_id, "value set"):
            entry = p4r.ValueSetEntry(value_set_id=info.id)
            for member in self._members.get(info.id, ()):
                parsing.fill_match(entry.members.add(), info.fields, member)
            found.append(p4r.Entity(value_set_entry=entry))
        return found

    def settings(self) -> list[p4r.Entity]:
        """The value sets that have members."""
        return [entity for entity in self.read(p4r.ValueSetEntry()) if entity.value_set_entry.members]


def _side_by_side(values: tuple[Match, ...], widths: list[int]) -> int:
    number = 0
    for value, width in zip(values, widths, strict=True):
        assert isinstance(value, int)
        number = number << width | value
    return number
