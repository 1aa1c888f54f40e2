"""Reads a scenario's `entries`, such as the P4 tutorials' runtime JSON, for `Client.load`. It needs no switch."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from closlab.controller.runtime.builder import Builder, entry_key
from closlab.controller.runtime.schema import Field, Schema
from closlab.errors import InputError
from closlab.proto import p4r
from closlab.support.text import read_text

LARGEST_FILE = 64 * 2**20

# These say which program the file was written for; here the scenario says that.
_IGNORED = ("target", "p4info", "bmv2_json")


def read_entries(path: Path, schema: Schema) -> list[p4r.Entity]:
    """Reads a file of runtime JSON, or of `simple_switch_CLI` commands."""
    if path.suffix.lower() != ".json":
        text = read_text(path, LARGEST_FILE)
        if not text.lstrip().startswith(("{", "[")):
            from closlab.controller.runtime.command_file import read_commands  # Thrift is slow to import

            return read_commands(path, text, schema)
    return _read_json(path, schema)


def _read_json(path: Path, schema: Schema) -> list[p4r.Entity]:
    """Reads a file's table entries, multicast groups and clone sessions."""
    sections: dict[str, Callable[[Builder, Any], p4r.Entity]] = {
        "table_entries": _table_entry,
        "multicast_group_entries": _multicast_group,
        "clone_session_entries": _clone_session,
    }
    build = Builder(schema)
    entities: list[p4r.Entity] = []
    places: dict[bytes, str] = {}
    filled: Counter[int] = Counter()
    where = ""
    try:
        document = _object(_load(path), optional=[*sections, *_IGNORED])
        for section, convert in sections.items():
            where = f" {section}:"
            for index, item in enumerate(_list(document.get(section))):
                where = f" {section}[{index}]:"
                entity = convert(build, item)
                if not entity.table_entry.is_default_action:
                    if (first := places.setdefault(_key(entity), where)) != where:
                        raise InputError(f"it has the same key as{first.removesuffix(':')}")
                    _count(entity.table_entry.table_id, filled, schema)
                entities.append(entity)
    except InputError as error:
        raise InputError(f"{path}:{where} {error}") from None
    return entities


def _load(path: Path) -> Any:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"it is larger than {LARGEST_FILE >> 20} MiB")
        # Given bytes, `json` detects UTF-8, -16 and -32, with or without a byte-order mark.
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats, parse_float=_whole)
    except OSError as error:
        raise InputError(f"can't read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: not JSON: {_why(error)}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (ValueError, RecursionError):
        raise InputError("a number is too long, or the nesting too deep") from None


def _why(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not before + after:
        return "the file is empty"
    if after.startswith(("//", "/*", "#")):
        return "it allows no comments"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "it allows no comma after the last item"
    return f"{error.msg}, at {after.splitlines()[0][:30]!r}" if after else "the file ends too soon"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1 and not _is_comment(key):
            raise InputError(f"the key {key!r} appears twice in one object")
    return dict(pairs)


def _whole(text: str) -> int | float:
    """Parses a JSON float, since some tools write 1 as 1.0.

    Above 2**53 it may have lost digits, so it stays a float and is refused.
    """
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _is_comment(key: str) -> bool:
    return key.startswith(("_", "#", "//", "$")) or key.lower() in ("comment", "description")


def _object(item: Any, required: Sequence[str] = (), optional: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise InputError(f"expected an object with keys such as {[*required, *optional][0]!r}")
    known = [*required, *optional]
    for key in item:
        if key not in known and not _is_comment(key):
            close = get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {key!r}; {hint}")
    for key in required:
        if item.get(key) is None:
            raise InputError(f"{key!r} is missing")
    return item


def _list(item: Any) -> list[Any]:
    if not isinstance(item, list | None):
        raise InputError("expected a list, in [ ]")
    return item or []


def _typed(item: dict[str, Any], key: str, kind: type, wanted: str) -> Any:
    if not isinstance(value := item.get(key), kind | None):
        raise InputError(f"{key!r} must be {wanted}, not {json.dumps(value)}")
    return value or kind()


def _table_entry(build: Builder, item: Any) -> p4r.Entity:
    entry = _object(item, ["table", "action_name"], ["match", "action_params", "priority", "default_action"])
    table = build.schema.tables[_typed(entry, "table", str, "a name")]
    action = table.actions[_typed(entry, "action_name", str, "a name")]
    match = _typed(entry, "match", dict, "an object")
    params = _typed(entry, "action_params", dict, "an object")
    match = {name: _value(value, table.fields[name]) for name, value in match.items()}
    params = {name: _value(value, action.params[name]) for name, value in params.items()}
    if _typed(entry, "default_action", bool, "true or false"):
        if match or entry.get("priority"):
            raise InputError("a default action takes no match and no priority")
        return build.default_entry(table.name, action.name, params)
    if table.const_entries:
        raise InputError(f"the entries of table {table.name} are const")
    if not table.fields:
        raise InputError(f'table {table.name} has no key, so it takes only "default_action": true')
    return build.table_entry(table.name, match, action.name, params, entry.get("priority") or 0)


def _value(value: Any, field: Field) -> Any:
    """Normalises a value.

    In these files a lone value may be in a list, and a negative one means its two's complement.
    """
    if isinstance(value, list):
        return _value(value[0], field) if len(value) == 1 else value
    if isinstance(value, int) and value < 0 and (~value).bit_length() < field.width:
        return value + (1 << field.width)
    return value


def _multicast_group(build: Builder, item: Any) -> p4r.Entity:
    group = _object(item, ["multicast_group_id", "replicas"])
    return build.multicast_group(group["multicast_group_id"], _replicas(group))


def _clone_session(build: Builder, item: Any) -> p4r.Entity:
    session = _object(item, ["clone_session_id", "replicas"], ["packet_length_bytes"])
    length = session.get("packet_length_bytes") or 0
    return build.clone_session(session["clone_session_id"], _replicas(session), length)


def _replicas(owner: dict[str, Any]) -> list[tuple[int, int]]:
    replicas = [_object(r, ["egress_port"], ["instance"]) for r in _typed(owner, "replicas", list, "a list")]
    return [(replica["egress_port"], replica.get("instance") or 0) for replica in replicas]


def _key(entity: p4r.Entity) -> bytes:
    """Returns what identifies an entity, which no two in a file may share."""
    if entity.HasField("table_entry"):
        return entry_key(entity.table_entry)
    replication = entity.packet_replication_engine_entry
    group, session = replication.multicast_group_entry, replication.clone_session_entry
    return b"group %d session %d" % (group.multicast_group_id, session.session_id)


def _count(table_id: int, filled: Counter[int], schema: Schema) -> None:
    if table_id:
        table = schema.tables.with_id(table_id)
        filled[table_id] += 1
        if 0 < table.size < filled[table_id]:
            raise InputError(f"table {table.name} is full: its size is {table.size}")
