"""A program's tables and externs: their description, and their places in a switch's memory."""

from typing import NamedTuple

from closlab.switch import description as d
from closlab.switch.errors import ControlError
from closlab.switch.generator.document import WIDEST, Node, by_id, by_name
from closlab.switch.generator.headers import Field, Headers, Struct
from closlab.switch.layout import (
    COUNTER_WORDS,
    CRC_WORDS,
    INDEX_WORDS,
    METER_WORDS,
    Layout,
    Lookup,
    Notice,
    TableLayout,
    cell_bytes,
    page_count,
    words_for,
)
from closlab.switch.tables import pack_match

LARGEST_STATE = 1 << 30  # bytes of registers, counters and meters in one switch
WIDEST_DIRECT_KEY = 12
WIDEST_KEY = 4096

_KINDS: dict[str, d.MatchKind] = {
    "exact": "exact",
    "valid": "exact",
    "lpm": "lpm",
    "ternary": "ternary",
    "range": "range",
    "optional": "optional",
}


class TableModel(NamedTuple):
    """A table, with the JSON of each of its actions."""

    node: Node
    table: d.Table
    layout: TableLayout
    actions: dict[str, Node]


def _place_keys(keys: tuple[d.Key, ...]) -> tuple[tuple[int, ...], int]:
    """Returns each key's lowest bit, and the total number of words.

    Ranges come first, and only a wide key spans words.
    """
    shifts, bits = [0] * len(keys), 0
    for index in sorted(range(len(keys)), key=lambda index: keys[index].kind != "range"):
        key = keys[index]
        if bits % 64 + key.width > 64:
            bits += -bits % 64
        shifts[index] = bits
        bits += 64 * words_for(key.width) if key.kind == "range" else key.width
    return tuple(shifts), words_for(bits)


def _choose_lookup(table: d.Table) -> Lookup:
    if not table.keys:
        return Lookup.KEYLESS
    if table.has_priority:
        return Lookup.RANKED
    if any(key.kind == "lpm" for key in table.keys):
        return Lookup.PREFIX
    return Lookup.DIRECT if sum(key.width for key in table.keys) <= WIDEST_DIRECT_KEY else Lookup.EXACT


def _read_match(node: Node, key: d.Key) -> d.Match:
    def number(name: str) -> int:
        return node[name].hexadecimal() % (1 << key.width)

    kind = node["match_type"]
    if kind.raw == "valid" and key.kind == "exact":
        return int(node["key"].flag())
    if kind.among(_KINDS, "match kind") != key.kind:
        raise kind.expected(f'"{key.kind}"')
    if key.kind == "range":
        return number("start"), number("end")
    if key.kind == "lpm":
        return number("key"), node["prefix_length"].integer(0, key.width)
    if key.kind == "exact" or (key.kind == "optional" and node["mask"].is_null):
        return number("key")
    return number("key"), number("mask")


def _describe_action(name: str, node: Node) -> d.Action:
    params = node["runtime_data"].items()
    return d.Action(name, tuple(d.Param(p["name"].text(), p["bitwidth"].integer(0, WIDEST)) for p in params))


class Model:
    """Everything that a program declares."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.headers = Headers(root)
        self.actions = by_id(root["actions"].items())
        self.calculations = by_name(root["calculations"].items())
        self.field_lists = by_id(root["field_lists"].items())
        self.learn_lists = by_id(root["learn_lists"].items())
        self.controls = by_name(root["pipelines"].items())
        self.signed_params: set[tuple[int, int]] = set()  # (action's id, position): given a negative constant
        self.offsets: dict[tuple[str, str], int] = {}
        self.notices: list[Notice] = []
        self.tables: dict[str, TableModel] = {}
        self.profiles: dict[str, d.Profile] = {}
        self._words = 0
        self._state_words = 0  # with every page of the registers
        self.meter_nodes = by_name(root["meter_arrays"].items())
        self._counter_nodes = by_name(root["counter_arrays"].items())
        controls = self.controls.values()
        self.profile_nodes = by_name(
            node for control in controls for node in control["action_profiles"].items()
        )
        for number, (name, node) in enumerate(self.profile_nodes.items()):
            self.profiles[name] = d.Profile(
                name, number, node["max_size"].integer(), node.has("selector"), {}
            )
        for name, node in by_name(node for control in controls for node in control["tables"].items()).items():
            self.tables[name] = self._read_table(name, node)
        self.value_sets = self._read_value_sets()
        self.counters = self._read_counters()
        self.meters = self._read_meters()
        self.registers = self._read_registers()
        self.digests = self._read_digests()
        for name, node in self.calculations.items():
            if node["algo"].raw in ("crc16_custom", "crc32_custom"):
                self.offsets["crc", name] = self._reserve(CRC_WORDS, node)

    def layout(self) -> Layout:
        """Returns what the control calls need to know of the program."""
        return Layout(
            {name: model.table for name, model in self.tables.items()},
            self.profiles,
            self.registers,
            self.counters,
            self.meters,
            self.digests,
            self.value_sets,
            {name: str(node["algo"].raw) for name, node in self.calculations.items()},
            {name: model.layout for name, model in self.tables.items()},
            self.offsets,
            self.notices,
            self._words,
        )

    def notice_number(self, notice: Notice) -> int:
        """Returns the number that starts this kind of message to Python."""
        if notice not in self.notices:
            self.notices.append(notice)
        return self.notices.index(notice)

    def field(self, node: Node) -> Field:
        """The field named by a pair of strings."""
        header, field = node.items(2)
        instance = header.among(self.headers.instances, "header")
        if field.raw == "$valid$":
            return Field(1)
        if isinstance(instance, Struct):
            return field.among(instance.variables, "field").field
        return field.among(instance.type.fields, "field")

    def _reserve(self, words: int, node: Node, pages: int = 0) -> int:
        """Returns the place of so many words of state, or of the pointers to their `pages`."""
        place = self._words
        self._words += pages or words
        self._state_words += words
        if 8 * self._state_words > LARGEST_STATE:
            raise node.error(f"a switch's state would exceed the limit of {LARGEST_STATE >> 30} GiB")
        return place

    def _read_key(self, node: Node) -> d.Key:
        kind, target = node["match_type"].among(_KINDS, "match kind"), node["target"]
        if node["match_type"].raw == "valid":
            width, name = 1, target.text()
        else:
            width, name = self.field(target).width, ".".join(part.text() for part in target.items())
        return d.Key(name if node["name"].is_null else node["name"].text(), kind, width)

    def _read_actions(self, node: Node) -> dict[str, Node]:
        if node.has("action_ids"):
            listed = [entry.with_id(self.actions, "action") for entry in node["action_ids"].items()]
        else:
            named = {action["name"].text(): action for action in self.actions.values()}
            listed = [entry.among(named, "action") for entry in node["actions"].items()]
        actions: dict[str, Node] = {}
        for action in listed:
            if actions.setdefault(action["name"].text(), action) is not action:
                actions[f"{action['name'].text()}#{action['id'].integer()}"] = action
        return actions

    def _read_call(self, node: Node, actions: dict[str, Node]) -> d.Call:
        action = node["action_id"].with_id(self.actions, "action")
        name = next((name for name, listed in actions.items() if listed is action), None)
        if name is None:
            raise node["action_id"].error("the table doesn't list this action")
        params = _describe_action(name, action).params
        values = [entry.hexadecimal() for entry in node["action_data"].items(len(params))]
        self.signed_params.update((action["id"].integer(), i) for i, value in enumerate(values) if value < 0)
        return d.Call(
            name, tuple(value % (1 << param.width) for value, param in zip(values, params, strict=True))
        )

    def _read_entry(self, node: Node, keys: tuple[d.Key, ...], actions: dict[str, Node]) -> d.Entry:
        match = tuple(map(_read_match, node["match_key"].items(len(keys)), keys))
        priority = 0 if node["priority"].is_null else node["priority"].integer()
        return d.Entry(match, self._read_call(node["action_entry"], actions), priority)

    def _read_table(self, name: str, node: Node) -> TableModel:
        keys = tuple(self._read_key(entry) for entry in node["key"].items())
        if sum(key.width for key in keys) > WIDEST_KEY or sum(key.kind == "lpm" for key in keys) > 1:
            raise node["key"].error(
                f"a table's keys may have {WIDEST_KEY} bits in all, and only one may be lpm"
            )
        actions = self._read_actions(node)
        is_indirect = node["type"].among(
            {"simple": False, "indirect": True, "indirect_ws": True}, "table type"
        )
        default, meter = node["default_entry"], node["direct_meters"]
        entries = None
        if node.has("entries"):
            if is_indirect or (not keys and node["entries"].items()):
                raise node["entries"].error("only a simple table with a key can have entries")
            entries = tuple(self._read_entry(entry, keys, actions) for entry in node["entries"].items())
        bound = (key for key, counter in self._counter_nodes.items() if counter["binding"].raw == name)
        counter = next(bound, None)
        table = d.Table(
            name=name,
            number=len(self.tables),
            keys=keys,
            actions={key: _describe_action(key, action) for key, action in actions.items()},
            size=node["max_size"].integer() if entries is None else len(entries),
            default=None if default.is_null else self._read_call(default, actions),
            const_default=not default.is_null and default["action_entry_const"].flag(),
            const_entries=entries,
            profile=node["action_profile"].among(self.profiles, "action profile").name
            if is_indirect
            else None,
            direct_counter=counter,
            direct_meter=None if meter.is_null else meter.among(self.meter_nodes, "meter")["name"].text(),
            has_counters=node["with_counters"].flag() or counter is not None,
            has_timeout=node["support_timeout"].flag(),
        )
        layout = self._lay_out(table, node)
        self._check_entries(table, layout, node)
        return TableModel(node, table, layout, actions)

    def _action_numbers(self, table: d.Table, node: Node) -> dict[str, int]:
        """Numbers a table's actions. Tables that share a profile use the same numbers, since they share its members."""
        known = table.actions if table.profile is None else self.profiles[table.profile].actions
        for name, action in table.actions.items():
            if known.setdefault(name, action) != action:
                raise node.error(f"{name} has other parameters in another table of the same profile")
        return {name: number for number, name in enumerate(known, 1) if name in table.actions}

    def _lay_out(self, table: d.Table, node: Node) -> TableLayout:
        shifts, key_words = _place_keys(table.keys)
        masks = tuple(
            (-1 if entry["mask"].is_null else entry["mask"].hexadecimal()) % (1 << key.width)
            for entry, key in zip(node["key"].items(), table.keys, strict=True)
        )
        call = key_words + sum(2 * words_for(key.width) for key in table.keys if key.kind == "range")
        arguments = (
            sum(words_for(param.width) for param in action.params) for action in table.actions.values()
        )
        call_words = 1 + max([table.profile is not None, *arguments])
        end = call + call_words

        def extra(is_wanted: bool, words: int) -> int | None:
            nonlocal end
            end += words * is_wanted
            return end - words if is_wanted else None

        return TableLayout(
            lookup=_choose_lookup(table),
            root=self._reserve(INDEX_WORDS if table.keys else 0, node),
            default=self._reserve(call_words, node),
            key_words=key_words,
            key_shifts=shifts,
            key_masks=masks,
            call=call,
            call_words=call_words,
            counter=extra(table.has_counters, COUNTER_WORDS),
            meter=extra(table.direct_meter is not None, METER_WORDS),
            last_hit=extra(table.has_timeout, 1),
            entry_words=end,
            actions=self._action_numbers(table, node),
        )

    def _check_entries(self, table: d.Table, layout: TableLayout, node: Node) -> None:
        seen = set()
        for entry, source in zip(table.const_entries or (), node["entries"].items(), strict=True):
            try:
                words, mask = pack_match(table, layout, entry.match)
            except ControlError as error:
                raise source.error(str(error)) from None
            identity = (*words, mask, entry.priority if table.has_priority else 0)
            if identity in seen:
                raise source.error("an earlier entry has the same match")
            seen.add(identity)

    def _read_value_sets(self) -> dict[str, d.ValueSet]:
        sets = {}
        for number, (name, node) in enumerate(by_name(self.root["parse_vsets"].items()).items()):
            size = None if node["max_size"].is_null else node["max_size"].integer()
            sets[name] = d.ValueSet(name, number, node["compressed_bitwidth"].integer(0, WIDEST), size)
            self.offsets["value set", name] = self._reserve(2, node)
        return sets

    def _read_array(self, kind: str, node: Node, words: int) -> tuple[int, str | None]:
        """The size of a counter or a meter, and its table if it is direct."""
        name = node["name"].text()
        if not node["is_direct"].flag():
            self.offsets[kind, name] = self._reserve(words * node["size"].integer(), node)
            return node["size"].integer(), None
        if kind == "counter":
            table = node["binding"].among(self.tables, "table").table
            return table.size, table.name
        for model in self.tables.values():
            if model.table.direct_meter == name:
                return model.table.size, model.table.name
        raise node.error("it is direct, but no table names it in direct_meters")

    def _read_counters(self) -> dict[str, d.Counter]:
        return {
            name: d.Counter(name, number, *self._read_array("counter", node, COUNTER_WORDS))
            for number, (name, node) in enumerate(self._counter_nodes.items())
        }

    def _read_meters(self) -> dict[str, d.Meter]:
        meters = {}
        for number, (name, node) in enumerate(self.meter_nodes.items()):
            node["rate_count"].integer(2, 2)
            counts_bytes = node["type"].among({"bytes": True, "packets": False}, "meter type")
            size, table = self._read_array("meter", node, METER_WORDS)
            meters[name] = d.Meter(name, number, size, table, "bytes" if counts_bytes else "packets")
        return meters

    def _read_registers(self) -> dict[str, d.Register]:
        registers = {}
        for number, (name, node) in enumerate(by_name(self.root["register_arrays"].items()).items()):
            size, width = node["size"].integer(), node["bitwidth"].integer(0, WIDEST)
            registers[name] = d.Register(name, number, size, width)
            words = words_for(8 * cell_bytes(width) * size)
            self.offsets["register", name] = self._reserve(words, node, page_count(registers[name]))
        return registers

    def _read_digests(self) -> dict[str, d.Digest]:
        digests = {}
        for number, (name, node) in enumerate(by_name(self.learn_lists.values()).items()):
            widths = tuple(
                entry["bitwidth"].integer(0, WIDEST)
                if entry["type"].raw == "hexstr"
                else self.field(entry["value"]).width
                for entry in node["elements"].items()
            )
            digests[name] = d.Digest(name, number, widths)
        return digests
