"""Table entries and action profiles, packed into the words that the generated C reads."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from closlab.support.handles import HandlePool
from closlab.switch.description import Action, Call, Entry, Group, Key, Match, Member, Profile, Table, Target
from closlab.switch.errors import ControlError
from closlab.switch.layout import (
    CALL_GROUP,
    CALL_MEMBER,
    ENTRY_HEAD_WORDS,
    Lookup,
    TableLayout,
    split_words,
    words_for,
)
from closlab.switch.runtime import address_of, ffi, library

HIGHEST_PRIORITY_NUMBER = (1 << 32) - 1
HEAVIEST_GROUP = 1 << 20
_DUPLICATE = 1

T = TypeVar("T")


def check_width(value: object, width: int, what: str) -> int:
    """Returns the value if it is a number that fits in `width` bits, and raises `ControlError` if not."""
    if not isinstance(value, int) or value < 0 or value >> width:
        raise ControlError("invalid", f"{what} is {value!r}, which isn't a number of {width} bits")
    return value


def pack_call(owner: str, actions: Mapping[str, Action], numbers: Mapping[str, int], call: Call) -> list[int]:
    """Packs an action's number and its arguments into words."""
    action = actions.get(call.action)
    if action is None:
        raise ControlError("invalid", f"{owner} has no action {call.action}")
    if len(call.args) != len(action.params):
        raise ControlError(
            "invalid", f"{call.action} takes {len(action.params)} arguments, not {len(call.args)}"
        )
    words = [numbers[call.action]]
    for value, (name, width) in zip(call.args, action.params, strict=True):
        words += split_words(check_width(value, width, name), words_for(width))
    return words


def _pair(key: Key, match: Match) -> tuple[int, int]:
    if not isinstance(match, tuple) or len(match) != 2:
        raise ControlError("invalid", f"the {key.kind} key {key.name} takes a pair of numbers, not {match!r}")
    return check_width(match[0], key.width, key.name), check_width(match[1], key.width, key.name)


def pack_match(table: Table, layout: TableLayout, match: Sequence[Match]) -> tuple[list[int], int]:
    """Packs a match, and returns the words of the key and of its ranges, and the key's mask."""
    if len(match) != len(table.keys):
        raise ControlError("invalid", f"{table.name} has {len(table.keys)} keys, not {len(match)}")
    packed = packed_mask = 0
    bounds: list[int] = []
    for key, part, shift, used in zip(table.keys, match, layout.key_shifts, layout.key_masks, strict=True):
        full = (1 << key.width) - 1
        if key.kind == "range":
            low, high = (0, full) if part is None else _pair(key, part)
            if low > high:
                raise ControlError("invalid", f"the range of {key.name} is empty: {low} is above {high}")
            bounds += split_words(low, words_for(key.width)) + split_words(high, words_for(key.width))
            continue
        if key.kind == "exact" or (key.kind == "optional" and isinstance(part, int)):
            value, mask = check_width(part, key.width, key.name), full
            value &= used
        elif part is None:
            continue
        else:
            value, mask = _pair(key, part)
            if key.kind == "lpm":
                if mask > key.width:
                    raise ControlError("invalid", f"a prefix of {mask} bits is longer than {key.name}")
                mask = full ^ full >> mask
        packed |= (value & mask & used) << shift
        packed_mask |= mask << shift
    return split_words(packed, layout.key_words) + bounds, packed_mask


class Handles(HandlePool[T]):
    """A pool whose unknown handles are refused."""

    def __init__(self, what: str) -> None:
        super().__init__()
        self._what = what

    def get(self, handle: int) -> T:
        """The item with this handle."""
        if handle not in self.items:
            raise ControlError("missing", f"there is no {self._what} with handle {handle}")
        return self.items[handle]


class ProfileStore:
    """An action profile's members and groups."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self._numbers = {name: number for number, name in enumerate(profile.actions, 1)}
        sizes = (
            sum(words_for(param.width) for param in action.params) for action in profile.actions.values()
        )
        self._call_words = 1 + max(sizes, default=0)
        self._members: Handles[Any] = Handles(f"member of {profile.name}")
        self._groups: Handles[Any] = Handles(f"group of {profile.name}")
        self.groups: dict[Group, tuple[list[Member], Any]] = {}
        self.calls: dict[Member, Call] = {}
        self.uses: Counter[Target] = Counter()

    def members_of(self, group: Group) -> list[Member]:
        """A group's members, by handle."""
        return self.groups[group][0]

    def pack(self, target: Member | Group) -> list[int]:
        """The call that refers to a member or a group."""
        if isinstance(target, Member):
            return [CALL_MEMBER, address_of(self._members.get(target.handle))]
        return [CALL_GROUP, address_of(self._groups.get(target.handle))]

    def set_member(self, member: Member | None, call: Call) -> Member:
        """Changes a member, or with None adds one."""
        words = pack_call(self.profile.name, self.profile.actions, self._numbers, call)
        if member is None:
            member = Member(self._members.add(ffi.new("uint64_t[]", self._call_words)))
        self._members.get(member.handle)[0 : len(words)] = words
        self.calls[member] = call
        return member

    def set_group(self, group: Group | None, weights: Mapping[Member, int]) -> Group:
        """Changes a group, or with None adds one."""
        if not self.profile.has_selector:
            raise ControlError("invalid", f"{self.profile.name} has no selector, so it can't have groups")
        if any(weight < 1 for weight in weights.values()) or sum(weights.values()) > HEAVIEST_GROUP:
            raise ControlError("invalid", f"weights must be positive and add up to at most {HEAVIEST_GROUP}")
        members = sorted(weights, key=lambda member: member.handle)
        choices = [address for member in members for address in [self.pack(member)[1]] * weights[member]]
        if group is None:
            group = Group(self._groups.add(ffi.new("uint64_t[]", 2)))
        array = ffi.new("uint64_t[]", choices)
        self._groups.get(group.handle)[0:2] = [len(choices), address_of(array)]
        self._forget(group)
        self.groups[group] = members, array
        self.uses.update(members)
        return group

    def delete(self, target: Member | Group) -> None:
        """Removes a member or a group that nothing uses."""
        handles = self._members if isinstance(target, Member) else self._groups
        handles.get(target.handle)
        if self.uses[target]:
            raise ControlError("in use", f"{target} of {self.profile.name} is still in use")
        if isinstance(target, Group):
            self._forget(target)
        else:
            del self.calls[target]
        handles.remove(target.handle)

    def _forget(self, group: Group) -> None:
        if group in self.groups:
            self.uses.subtract(self.groups.pop(group)[0])


class TableStore:
    """A table's entries and default. Each entry's memory is owned here and indexed by `runtime/tables.c`."""

    def __init__(
        self,
        table: Table,
        layout: TableLayout,
        words: Any,
        profile: ProfileStore | None,
        on_new_action: Callable[[], None],
    ) -> None:
        self.table = table
        self.layout = layout
        self.default: Target | None = table.default
        self.entries: Handles[tuple[Entry, Any]] = Handles(f"entry of {table.name}")
        self.called: set[str] = set()  # the actions that any entry has ever called
        self.defaulted: set[str] = set()  # the actions that have ever been set as the default
        self._words = words
        self._profile = profile
        self._on_new_action = on_new_action
        self._by_key: dict[tuple[int, ...], int] | None = None  # kept only once `find` has been called

    def find(self, match: Sequence[Match], priority: int) -> int | None:
        """Returns the handle of the entry that has this match and priority."""
        if self._by_key is None:
            entries = self.entries.items.items()
            self._by_key = {self._key(entry.match, entry.priority): handle for handle, (entry, _) in entries}
        return self._by_key.get(self._key(match, priority))

    def words_of(self, handle: int) -> Any:
        """Returns a pointer to an entry's words, starting at its key."""
        return self.entries.get(handle)[1] + ENTRY_HEAD_WORDS

    def add(self, entry: Entry, now_ps: int) -> int:
        """Adds an entry, and returns its handle."""
        table, layout = self.table, self.layout
        if layout.lookup is Lookup.KEYLESS:
            raise ControlError("invalid", f"{table.name} has no key, so it can't have entries")
        words, mask = pack_match(table, layout, entry.match)
        priority = 0
        if layout.lookup is Lookup.RANKED:
            priority = check_width(entry.priority, 32, "the priority")
        elif layout.lookup is Lookup.PREFIX:
            priority = HIGHEST_PRIORITY_NUMBER - mask.bit_count()
        words += self._pack(entry.target, self.called)
        words += [0] * (layout.entry_words - len(words))
        if layout.last_hit is not None:
            words[layout.last_hit] = now_ps
        memory = ffi.new("uint64_t[]", [0, priority << 32 | self.entries.upcoming(), *words])
        masks = split_words(mask, layout.key_words)
        index, tables = self._words + layout.root, library("tables")
        status = tables.table_insert(index, layout.lookup, memory, masks, layout.key_words, layout.call)
        if status == _DUPLICATE:
            raise ControlError("duplicate", f"{table.name} already has an entry with this match")
        if status:
            raise ControlError("full", f"there is no memory for another entry of {table.name}")
        if len(self.entries.items) >= table.size:  # checked last: a duplicate is that even in a full table
            tables.table_remove(index, layout.lookup, memory, masks, layout.key_words)
            raise ControlError("full", f"{table.name} is full: it holds {table.size} entries")
        self._swap_use(None, entry.target)
        if self._by_key is not None:
            self._by_key[self._key(entry.match, entry.priority)] = self.entries.upcoming()
        return self.entries.add((entry, memory))

    def modify(self, handle: int, target: Target) -> None:
        """Changes what an entry runs."""
        entry, memory = self.entries.get(handle)
        call = self._pack(target, self.called)
        self.words_of(handle)[self.layout.call : self.layout.call + len(call)] = call
        self._swap_use(entry.target, target)
        self.entries.items[handle] = Entry(entry.match, target, entry.priority), memory

    def delete(self, handle: int) -> None:
        """Removes an entry."""
        entry, memory = self.entries.get(handle)
        layout = self.layout
        masks = split_words(pack_match(self.table, layout, entry.match)[1], layout.key_words)
        library("tables").table_remove(
            self._words + layout.root, layout.lookup, memory, masks, layout.key_words
        )
        self._swap_use(entry.target, None)
        self.entries.remove(handle)
        if self._by_key is not None:
            del self._by_key[self._key(entry.match, entry.priority)]

    def set_default(self, target: Target | None) -> None:
        """Sets what a miss runs; None restores the program's default."""
        call = (
            initial_default(self.table, self.layout) if target is None else self._pack(target, self.defaulted)
        )
        self._words[self.layout.default : self.layout.default + len(call)] = call
        self._swap_use(self.default, target)
        self.default = self.table.default if target is None else target

    def _key(self, match: Sequence[Match], priority: int) -> tuple[int, ...]:
        words, mask = pack_match(self.table, self.layout, match)
        return *words, mask, priority if self.table.has_priority else 0

    def _pack(self, target: Target, seen: set[str]) -> list[int]:
        if self._profile is None and isinstance(target, Call):
            call = pack_call(self.table.name, self.table.actions, self.layout.actions, target)
            if target.action not in seen:
                seen.add(target.action)
                self._on_new_action()
            return call
        if self._profile is not None and isinstance(target, Member | Group):
            return self._profile.pack(target)
        wanted = "a call of an action" if self._profile is None else "a member or a group"
        raise ControlError("invalid", f"an entry of {self.table.name} takes {wanted}, not {target!r}")

    def _swap_use(self, old: Target | None, new: Target | None) -> None:
        if self._profile is not None:
            for target, change in ((old, -1), (new, 1)):
                if isinstance(target, Member | Group):
                    self._profile.uses[target] += change


def initial_default(table: Table, layout: TableLayout) -> list[int]:
    """The call that a miss runs until the control plane sets another."""
    return (
        [0] if table.default is None else pack_call(table.name, table.actions, layout.actions, table.default)
    )
