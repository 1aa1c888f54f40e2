"""What a program shows to its control plane, by JSON name."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

MatchKind = Literal["exact", "lpm", "ternary", "range", "optional"]

# One key's part of an entry. exact: the value; lpm: (value, prefix length); ternary: (value, mask);
# range: (low, high); optional: the value, or as ternary. None matches anything, except for an exact key.
Match = int | tuple[int, int] | None


class Call(NamedTuple):
    """An action with its arguments, in the order of its parameters."""

    action: str
    args: tuple[int, ...] = ()


@dataclass(frozen=True)
class Member:
    """The handle of an action profile's member."""

    handle: int


@dataclass(frozen=True)
class Group:
    """The handle of an action selector's group."""

    handle: int


# What an entry runs: a call in a plain table, a member or a group in one with a profile.
Target = Call | Member | Group


class Entry(NamedTuple):
    """A table entry. As in BMv2, the lowest priority number wins."""

    match: tuple[Match, ...]
    target: Target
    priority: int = 0


class Rates(NamedTuple):
    """A two-rate meter's settings. Bursts are in bytes or packets, and rates in the same unit per second."""

    committed_rate: float
    committed_burst: int
    peak_rate: float
    peak_burst: int


class Crc(NamedTuple):
    """A custom CRC's parameters, as the usual catalogues of CRCs give them."""

    polynomial: int
    initial: int
    final_xor: int
    reflects_input: bool
    reflects_result: bool


class Param(NamedTuple):
    """An action's parameter."""

    name: str
    width: int


class Action(NamedTuple):
    """An action. Several may share a name, one for each table that lists it."""

    name: str
    params: tuple[Param, ...]


class Key(NamedTuple):
    """A table's key. Signed values are given in two's complement."""

    name: str
    kind: MatchKind
    width: int


class Table(NamedTuple):
    """A table. `number` counts the program's tables from 0, and each other kind of object is numbered likewise."""

    name: str
    number: int
    keys: tuple[Key, ...]
    actions: dict[str, Action]
    size: int
    default: Call | None
    const_default: bool
    const_entries: tuple[Entry, ...] | None  # if not None, installed at the start and fixed
    profile: str | None
    direct_counter: str | None
    direct_meter: str | None
    has_counters: bool
    has_timeout: bool

    @property
    def has_priority(self) -> bool:
        """Whether entries may overlap, and so need priorities."""
        return any(key.kind in ("ternary", "range", "optional") for key in self.keys)


class Profile(NamedTuple):
    """An action profile, or with `has_selector` an action selector."""

    name: str
    number: int
    size: int
    has_selector: bool
    actions: dict[str, Action]


class Register(NamedTuple):
    """An array of registers."""

    name: str
    number: int
    size: int
    width: int


class Counter(NamedTuple):
    """An array of counters, or the direct counter of `table`."""

    name: str
    number: int
    size: int
    table: str | None


class Meter(NamedTuple):
    """An array of meters, or the direct meter of `table`."""

    name: str
    number: int
    size: int
    table: str | None
    unit: Literal["bytes", "packets"]


class Digest(NamedTuple):
    """A learn list, with the width of each value that it carries."""

    name: str
    number: int
    widths: tuple[int, ...]


class ValueSet(NamedTuple):
    """A parser value set. A value is its fields side by side, with no padding."""

    name: str
    number: int
    width: int
    size: int | None


class Learned(NamedTuple):
    """A digest from the data plane."""

    digest: str
    values: tuple[int, ...]


class Logged(NamedTuple):
    """The text of a `log_msg`, or with `is_error` of a failed `assert` or `assume`."""

    text: str
    is_error: bool = False
