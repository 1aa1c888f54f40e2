"""Assembles BMv2's JSON file, as BMv2's docs/JSON_format.md defines it."""

import json
from collections.abc import Iterable

from closlab.compiler import ir
from closlab.compiler import p4types as t
from closlab.compiler.emit.operands import Json, Operands, is_stored_signed, source_info
from closlab.compiler.emit.parser import emit_parser
from closlab.compiler.emit.pipelines import Pipelines
from closlab.compiler.ir import Field, Handle
from closlab.compiler.source import CompileError
from closlab.compiler.tree import Expr
from closlab.version import VERSION

_FORMAT_VERSION = [2, 23]
_ALIASES = {  # where simple_switch looks for some of standard_metadata
    "queueing_metadata": ("enq_timestamp", "enq_qdepth", "deq_timedelta", "deq_qdepth", "qid"),
    "intrinsic_metadata": (
        "ingress_global_timestamp",
        "egress_global_timestamp",
        "mcast_grp",
        "egress_rid",
        "priority",
    ),
}


def emit_json(program: ir.Program, name: str) -> bytes:
    """Returns the contents of the program's JSON file."""
    operands = Operands()
    parser, pipelines = emit_parser(program, operands), Pipelines(program, operands)
    emitted = [step.operands[0] for step in _only(program, "deparser", "emit", "emit headers")]
    lists = [
        {
            "name": f"field_list{index}" if index >= 0 else "empty",
            "elements": list(map(operands.field, fields)),
        }
        for index, fields in program.field_lists.items()
    ]
    digests = [
        {
            "name": digest.name,
            "id": digest.settings["id"],
            "elements": list(map(operands.field, digest.fields)),
        }
        for digest in program.of_kind("digest")
    ]
    value_sets = [
        {
            "name": each.name,
            "compressed_bitwidth": _value_bits(each.types[0]),
            "max_size": each.settings["size"],
        }
        for each in program.of_kind("value_set")
    ]
    standard = program.layout.headers["standard_metadata"][1]
    # BMv2 copies a union by its fields' values, but reads those from a packet only for the fields named elsewhere.
    in_unions = [
        field
        for _, members in program.layout.unions.values()
        for header in members.values()
        for field in program.layout.headers[header][1]
    ]
    document = {
        "parsers": [parser],
        "parse_vsets": _numbered(value_sets),
        "deparsers": [
            {
                "name": "deparser",
                "id": 0,
                "source_info": source_info(program.spans["deparser"]),
                "order": [each.value for each in emitted if isinstance(each, Handle)],
                "primitives": [],
            }
        ],
        "pipelines": [
            pipelines.pipeline(stage, number) for number, stage in enumerate(("ingress", "egress"))
        ],
        "actions": pipelines.actions,
        "checksums": _numbered(_checksums(program, operands)),
        "calculations": operands.calculations,
        "field_lists": _numbered(lists, first=1),
        "learn_lists": digests,
        **_arrays(program, operands),
        "errors": list(program.source.errors.items()),
        "enums": [],
        "extern_instances": [],
        "force_arith": [[field.header, field.name] for field in (*standard, *in_unions)],
        "field_aliases": [
            [f"{alias}.{field}", ["standard_metadata", field]]
            for alias, fields in _ALIASES.items()
            for field in fields
        ],
        "program": name,
        "__meta__": {"version": _FORMAT_VERSION, "compiler": f"closlab {VERSION}"},
    }
    return (
        json.dumps(_headers(program.layout, operands.used) | document, separators=(",", ":")).encode() + b"\n"
    )


def _numbered(items: Iterable[Json], first: int = 0) -> list[Json]:
    return [{"name": item["name"], "id": number, **item} for number, item in enumerate(items, first)]


def _value_bits(type_: t.Type) -> int:
    return (
        sum(map(_value_bits, t.parts(type_).values()))
        if t.is_aggregate(type_)
        else t.representation(type_).width
    )


def _only(program: ir.Program, stage: str, op: str, what: str) -> list[ir.Step]:
    """Returns the steps of a stage that BMv2 runs as a fixed list, and refuses any step other than `op`."""
    entry = program.stages[stage]
    span = next((step.span for step in entry.steps if step.op != op), entry.choice and entry.choice.span)
    if span:
        raise CompileError(f"on BMv2, {ir.STAGES[stage]} can only {what}, with no 'if' or assignment", span)
    return entry.steps


def _checksums(program: ir.Program, operands: Operands) -> Iterable[Json]:
    for stage, function in (("compute", "update_checksum"), ("verify", "verify_checksum")):
        for number, step in enumerate(_only(program, stage, "checksum", f"call {function} on plain fields")):
            condition, calculation, target = step.operands
            assert isinstance(condition, Expr)
            yield {
                "name": f"{stage}_{number}",
                "source_info": source_info(step.span),
                "target": operands.operand(target, step.span)["value"],
                "type": "generic",
                "calculation": operands.operand(calculation, step.span)["value"],
                "verify": stage == "verify",
                "update": stage == "compute",
                "if_cond": operands.condition(condition, step.span),
            }


def _arrays(program: ir.Program, operands: Operands) -> Json:
    arrays: dict[str, list[Json]] = {"counter": [], "meter": [], "register": []}
    for extern in program.of_kind(*arrays, "direct_counter", "direct_meter"):
        kind = extern.kind.removeprefix("direct_")
        direct = kind != extern.kind
        if direct and not extern.tables:
            continue
        array: Json = {"name": extern.name, "source_info": source_info(extern.span)}
        if direct:
            array |= {"is_direct": True, "binding": extern.tables[0].name, "size": extern.tables[0].size}
        else:
            array |= {"size": extern.settings["size"]} | ({} if kind == "register" else {"is_direct": False})
        if kind == "register":
            array["bitwidth"] = t.representation(extern.types[0]).width
        elif kind == "meter":
            array |= {"rate_count": 2, "type": extern.settings["type"]}
            if direct:
                array["result_target"] = operands.reference(extern.fields[0])
                # BMv2 sizes a table by its const entries, and aborts if the meter's size differs.
                array["size"] = len(extern.tables[0].entries) or array["size"]
        arrays[kind].append(array)
    return {f"{kind}_arrays": _numbered(items) for kind, items in arrays.items()}


def _header_type(fields: list[Field]) -> Json:
    rows: list[list[object]] = []
    for field in fields:
        if field.type.kind == "varbit":
            rows.append([field.name, "*"])
        else:
            rows.append([field.name, t.representation(field.type).width, is_stored_signed(field.type)])
    fixed = sum(t.representation(field.type).width for field in fields if field.type.kind != "varbit")
    if fixed % 8:
        rows.append(["$padding", -fixed % 8, False])
    most = sum(t.representation(field.type).width for field in fields)
    return {"fields": rows} | ({"max_length": (most + 7) // 8} if most > fixed else {})


def _headers(layout: ir.Layout, used: set[Field]) -> Json:
    scalars = [field for field in layout.scalars if field in used]
    headers = {ir.SCALARS: (ir.SCALARS, scalars, True), **layout.headers}
    types: dict[str, Json] = {}
    type_of: dict[str, str] = {}
    for name, (type_name, fields, _) in headers.items():
        body = _header_type(fields)
        while types.setdefault(type_name, body) != body:
            type_name += "_"
        type_of[name] = type_name
    header_ids = {name: number for number, name in enumerate(headers)}
    union_ids = {name: number for number, name in enumerate(layout.unions)}
    union_types = {
        type_name: [[member, type_of[header]] for member, header in members.items()]
        for type_name, members in layout.unions.values()
    }
    return {
        "header_types": _numbered({"name": name, **body} for name, body in types.items()),
        "headers": _numbered(
            {"name": name, "header_type": type_of[name], "metadata": metadata, "pi_omit": True}
            for name, (_, _, metadata) in headers.items()
        ),
        "header_stacks": _numbered(
            {
                "name": name,
                "header_type": type_of[each[0]],
                "size": len(each),
                "header_ids": [header_ids[n] for n in each],
            }
            for name, each in layout.stacks.items()
            if each[0] in header_ids
        ),
        "header_union_types": _numbered(
            {"name": name, "headers": members} for name, members in union_types.items()
        ),
        "header_unions": _numbered(
            {
                "name": name,
                "union_type": type_name,
                "header_ids": [header_ids[each] for each in members.values()],
            }
            for name, (type_name, members) in layout.unions.items()
        ),
        "header_union_stacks": _numbered(
            {
                "name": name,
                "union_type": layout.unions[each[0]][0],
                "size": len(each),
                "header_union_ids": [union_ids[union] for union in each],
            }
            for name, each in layout.stacks.items()
            if each[0] in union_ids
        ),
    }
