"""Turns calls of core.p4's and v1model.p4's externs into BMv2's primitives."""

from collections.abc import Callable
from dataclasses import dataclass

from closlab.compiler import fold, ir, tree
from closlab.compiler import p4types as t
from closlab.compiler.ir import Field, Handle
from closlab.compiler.lower import instances
from closlab.compiler.lower.context import Context, handle
from closlab.compiler.lower.values import Instance, Record, Value, fields
from closlab.compiler.notes import Notes
from closlab.compiler.source import CompileError
from closlab.compiler.tree import Const, Expr, Op

_DROP_PORT = 511
_REPLACEMENTS = {
    "Checksum16.get": "update_checksum or verify_checksum",
    "packet_in.length": "standard_metadata.packet_length",
}


@dataclass
class _Call:
    """A call with its arguments evaluated."""

    context: Context
    source: tree.Call
    receiver: Value | None
    values: dict[str, Value]

    def __getitem__(self, parameter: str) -> Expr:
        return self.context.read(self.values[parameter])

    @property
    def extern(self) -> ir.Extern:
        if not isinstance(self.receiver, Instance) or not self.receiver.extern:
            raise self.context.error("this extern has no instance")
        return self.receiver.extern

    def array(self) -> Handle:
        return Handle(f"{self.extern.kind}_array", self.extern.name)

    def member(self, parameter: str) -> str:
        return instances.member_name(self.context.flow.known(self[parameter]), self.source.span)

    def only_in(self, stage: str, what: str = "") -> None:
        if self.context.stage != stage:
            what = what or self.source.routine.name
            raise CompileError(f"{what} works only in {ir.STAGES[stage]}", self.source.span)

    def produce(self, parameter: str, emit: Callable[[Handle], None]) -> None:
        """Has a primitive write the `out` argument, through a temporary unless that is a plain field."""
        target = self.values[parameter]
        if target.type.kind not in t.SCALARS:
            raise self.context.error(f"the result of {self.source.routine.name} can't be a {target.type}")
        direct = (
            target if isinstance(target, Field) else self.context.shared.storage.scalar(target.type, "tmp")
        )
        if t.representation(target.type).width:
            emit(ir.output(direct))
            self.context.assign(target, direct)


def call(context: Context, expr: tree.Call) -> Value:
    """Emits the call's steps and gives its result."""
    receiver = context.evaluate(expr.receiver) if expr.receiver else None
    owner = f"{receiver.type.declared.name}." if receiver and isinstance(receiver.type, t.Named) else ""
    name = owner + expr.routine.name
    if name == "mark_to_drop" and not expr.arguments:
        raise CompileError("mark_to_drop needs an argument: mark_to_drop(standard_metadata)", expr.span)
    if name in _REPLACEMENTS:
        raise CompileError(f"{name} is not supported by BMv2: use {_REPLACEMENTS[name]}", expr.span)
    if name not in _LOWERINGS or not expr.routine.span.file.builtin:
        raise CompileError(f"extern '{name}' is not part of v1model, so the switch can't run it", expr.span)
    context.shared.program.calls_functions |= not receiver and context.stage != "parser"
    values: dict[str, Value] = {}
    arguments = list(expr.arguments.items())
    for at, (parameter, argument) in enumerate(arguments):
        if isinstance(argument, Op) and argument.op == "_":
            values[parameter.name] = context.allocate(context.type(argument.type), "ignored")
        elif (
            name == "packet_in.extract" and parameter.role == "out" and (end := _stack_end(context, argument))
        ):
            values[parameter.name] = end
        else:
            value = context.evaluate(argument)
            changes = parameter.role == "in" and any(
                tree.has_effects(later) for _, later in arguments[at + 1 :]
            )
            values[parameter.name] = context.snapshot(value) if changes else value
    return _LOWERINGS[name](_Call(context, expr, receiver, values)) or fold.FALSE


@dataclass(eq=False, repr=False)
class _StackEnd(Expr):
    """`stack.next` or `stack.next.member`, as extract's target."""

    target: Handle


def _stack_end(context: Context, argument: Expr) -> _StackEnd | None:
    base = argument.base if isinstance(argument, tree.Member) else argument
    if not isinstance(base, Op) or base.op != "next":
        return None
    stack = context.evaluate(base.arguments[0])
    if not isinstance(stack, Record) or not stack.name:
        raise context.error("'next' needs a stack that has elements and is not picked at run time")
    if isinstance(argument, tree.Member):
        return _StackEnd(context.type(argument.type), Handle("union_stack", [stack.name, argument.name]))
    return _StackEnd(context.type(argument.type), Handle("stack", stack.name))


def _extract(call: _Call) -> None:
    call.only_in("parser")
    header = call.values.get("hdr") or call.values["variableSizeHeader"]
    length = [] if "hdr" in call.values else [call["variableFieldSizeInBits"]]

    def emit(target: Value) -> None:
        if target.type.kind != "header":
            raise call.context.error(f"extract takes a header, not {target.type}")
        if any(each.kind == "varbit" for each in t.parts(target.type).values()) != bool(length):
            raise call.context.error("extract takes a length if, and only if, the header has a varbit field")
        operand = target.target if isinstance(target, _StackEnd) else Handle("regular", handle(target).value)
        call.context.flow.step("extract_VL" if length else "extract", operand, *length)

    call.context.each(header, emit)


def _lookahead(call: _Call) -> Value:
    call.only_in("parser")
    context, offset = call.context, 0
    reads: list[tuple[Field, int]] = []

    def peek(type_: t.Type) -> Value:
        nonlocal offset
        context.shared.budget.spend(call.source.span)
        if type_.kind in ("header_union", "varbit") or t.size_in_bits(type_, most=True) is None:
            raise context.error(f"lookahead can't read a {type_}")
        if t.is_aggregate(type_):
            items = {name: peek(inner) for name, inner in t.parts(type_).items()}
            return Record(type_, items, fold.TRUE if type_.kind == "header" else None)
        if not (width := t.representation(type_).width):
            return Const(type_, 0)
        reads.append((context.shared.storage.scalar(t.Bits(width), "lookahead"), offset))
        offset += width
        return context.op(type_, "cast", reads[-1][0])

    result = peek(context.type(call.source.type))
    # The furthest read goes first and is never optimised away, as it finds a packet that is too short.
    for target, start in reversed(reads):
        source = Handle("lookahead", [start, t.representation(target.type).width])
        context.flow.step("set" if target is reads[-1][0] else "assign", ir.output(target), source)
    return result


def _advance(call: _Call) -> None:
    call.only_in("parser")
    call.context.flow.step("advance", call["sizeInBits"])


def _verify(call: _Call) -> None:
    check = call["check"]
    if not isinstance(check, Const) or not check.value:
        call.context.flow.step("verify", check, call["toSignal"])


def _emit(call: _Call) -> None:
    call.only_in("deparser")

    def emit(value: Value) -> None:
        if not isinstance(value, Record) or (value.valid and not value.name):
            raise call.context.error("BMv2 can emit only a header that is stored in a variable of its own")
        if value.valid:
            call.context.flow.step("emit", handle(value))
        else:
            for name in t.parts(value.type):
                emit(value.items[name])

    emit(call.values["hdr"])


def _static_assert(call: _Call) -> Value:
    if not call.context.number(call["check"], "the check"):
        message = call.values.get("message")
        raise call.context.error(message.value if isinstance(message, tree.Text) else "static_assert failed")
    return fold.TRUE


def _mark_to_drop(call: _Call) -> None:
    context, metadata = call.context, call.values["standard_metadata"]
    if isinstance(metadata, Record) and metadata.name:
        context.flow.step("mark_to_drop", handle(metadata))
        return
    for name, value in (("egress_spec", _DROP_PORT), ("mcast_grp", 0)):
        target = context.part(metadata, name)
        context.assign(target, Const(target.type, value))


def _field_list(call: _Call) -> Const:
    """Returns the id of the list of fields to keep. Ids start at 1, since BMv2 reads 0 as no request at all."""
    shared = call.context.shared
    index = call.context.number(call["index"], "the index") if "index" in call.values else -1
    if index >= 0 and index not in shared.listed_fields:
        call.context.warn(f"no metadata field has @field_list({index}), so none is kept", call.source.span)
    shared.program.field_lists.setdefault(index, shared.listed_fields.get(index, []))
    return Const(t.BIT32, list(shared.program.field_lists).index(index) + 1)


def _clone(call: _Call) -> None:
    kind = call.member("type")
    stage = "ingress" if kind == "I2E" else "egress"
    call.only_in(stage, what=f"CloneType.{kind}")
    call.context.flow.step(f"clone_{stage}_pkt_to_egress", call["session"], _field_list(call))


def _send_again(primitive: str, stage: str) -> Callable[[_Call], None]:
    def lower(call: _Call) -> None:
        call.only_in(stage)
        call.context.flow.step(primitive, _field_list(call))

    return lower


def _digest(call: _Call) -> None:
    """Copies the data to fields of the digest's own, since BMv2 reads them only when ingress ends."""
    call.only_in("ingress")
    context, data = call.context, call.values["data"]
    program, type_ = context.shared.program, context.type(next(iter(call.source.bindings.values())))
    digests = list(program.of_kind("digest"))
    digest = next((each for each in digests if each.types == (type_,) and isinstance(type_, t.Named)), None)
    leaves = [leaf for leaf in context.leaves(data) if t.representation(leaf.type).width]
    if any(leaf.type.kind not in t.SCALARS for leaf in leaves):
        raise context.error("a digest can hold only fields of fixed width")
    if not digest:
        name = f"digest_{sum(not isinstance(each.types[0], t.Named) for each in digests)}"
        if isinstance(type_, t.Named):
            name = instances.qualified("", type_.declared.name, type_.declared.notes)
        digest = ir.Extern(
            name, call.source.span, Notes(), next(context.shared.order), "digest", (type_,), {}
        )
        digest.settings["id"] = len(digests) + 1
        digest.fields = [context.shared.storage.scalar(leaf.type, name, local=False) for leaf in leaves]
        program.externs.append(digest)
    for target, leaf in zip(digest.fields, leaves, strict=True):
        context.flow.assign(target, leaf)
    context.flow.step("generate_digest", call["receiver"], Const(t.BIT32, int(digest.settings["id"])))


def _calculation(call: _Call, *, with_payload: bool = False) -> Handle:
    """Collects a hash's inputs. BMv2 skips the fields of an invalid header, so a copy of one stays a copy."""
    context = call.context
    inputs: list[Expr] = []
    for leaf in context.leaves(call.values["data"]):
        known = context.flow.known(leaf)
        if leaf.type.kind not in (*t.SCALARS, "varbit"):
            raise context.error(f"a {leaf.type} can't be hashed")
        if isinstance(known, Const):
            inputs += [known] if t.representation(leaf.type).width else []
        elif isinstance(leaf, Field) and context.stage not in ir.CHECKSUM_STAGES:
            inputs.append(known if isinstance(known, Field) and known.header == ir.SCALARS else leaf)
        else:
            inputs.append(context.field(known))
    return Handle(
        "calculation", ir.Calculation(call.source.span, call.member("algo"), inputs, with_payload), inputs
    )


def _hash(call: _Call) -> None:
    calculation, step = _calculation(call), call.context.flow.step
    call.produce(
        "result",
        lambda to: step("modify_field_with_hash_based_offset", to, call["base"], calculation, call["max"]),
    )


def _checksum(call: _Call) -> None:
    name = call.source.routine.name
    call.only_in("verify" if name.startswith("verify") else "compute")
    target = call.context.flow.known(call["checksum"])
    if not isinstance(target, Field):
        raise call.context.error("the checksum must be a whole field")
    calculation = _calculation(call, with_payload=name.endswith("payload"))
    call.context.flow.step("checksum", call["condition"], calculation, Handle("field", target, [target]))


def _random(call: _Call) -> None:
    call.produce(
        "result", lambda to: call.context.flow.step("modify_field_rng_uniform", to, call["lo"], call["hi"])
    )


def _read_register(call: _Call) -> None:
    call.produce(
        "result", lambda to: call.context.flow.step("register_read", to, call.array(), call["index"])
    )


def _execute_meter(call: _Call) -> None:
    call.produce(
        "result", lambda to: call.context.flow.step("execute_meter", call.array(), call["index"], to)
    )


def _read_direct_meter(call: _Call) -> None:
    """Records the field into which the table writes the meter's colour on a hit, before its action runs."""
    target, meter = call.values["result"], call.extern
    if not isinstance(target, Field) or meter.fields not in ([], [target]):
        raise call.context.error("every read of a direct meter must go to the same whole field")
    meter.fields, target.local = [target], False
    call.context.flow.writes.add(target)
    call.context.flow.forget({target})


def _log(call: _Call) -> None:
    context, message = call.context, call.values["msg"]
    assert isinstance(message, tree.Text)
    data = call.values.get("data")
    if data and data.type.kind not in ("tuple", "struct"):
        raise context.error('log_msg takes its values in braces: log_msg("{}", {value})')
    items = [context.part(data, name) for name in t.parts(data.type)] if data else []
    first, *rest = message.value.split("{}")
    if len(rest) != len(items):
        raise context.error(f"the message has {len(rest)} places for values, and {len(items)} are given")
    text = first + "".join(_placeholder(item.type) + after for item, after in zip(items, rest, strict=True))
    leaves = [context.flow.known(leaf) for item in items for leaf in context.leaves(item)]
    if any(leaf.type.kind not in t.SCALARS for leaf in leaves):
        raise context.error("log_msg can show only values of fixed width")
    atoms: list[Expr] = [
        leaf if isinstance(leaf, Const | ir.Parameter) else context.field(leaf) for leaf in leaves
    ]
    context.flow.step("log_msg", Handle("string", text), Handle("parameters_vector", atoms, atoms))


def _placeholder(type_: t.Type) -> str:
    if not t.is_aggregate(type_):
        return "{}"
    return "(" + ",".join(f"{name}:{_placeholder(inner)}" for name, inner in t.parts(type_).items()) + ")"


def listed_fields(metadata: Value) -> dict[int, list[Field]]:
    """The fields of the user's metadata that each `@field_list` index names."""
    lists: dict[int, list[Field]] = {}
    if isinstance(metadata, Record) and isinstance(metadata.type, t.Named):
        for name, item in metadata.items.items():
            for index, inner in listed_fields(item).items():
                lists.setdefault(index, []).extend(inner)
            for note in metadata.type.declared.fields[name].notes:
                for _, value in note.values if note.name == "field_list" and not note.structured else []:
                    lists.setdefault(int(value), []).extend(fields(item))
    return {index: list(dict.fromkeys(members)) for index, members in lists.items()}


_LOWERINGS: dict[str, Callable[[_Call], Value | None]] = {
    "packet_in.extract": _extract,
    "packet_in.lookahead": _lookahead,
    "packet_in.advance": _advance,
    "packet_out.emit": _emit,
    "verify": _verify,
    "static_assert": _static_assert,
    "mark_to_drop": _mark_to_drop,
    "truncate": lambda call: call.context.flow.step("truncate", call["length"]),
    "clone": _clone,
    "clone_preserving_field_list": _clone,
    "resubmit_preserving_field_list": _send_again("resubmit", "ingress"),
    "recirculate_preserving_field_list": _send_again("recirculate", "egress"),
    "digest": _digest,
    "hash": _hash,
    "random": _random,
    "verify_checksum": _checksum,
    "verify_checksum_with_payload": _checksum,
    "update_checksum": _checksum,
    "update_checksum_with_payload": _checksum,
    "counter.count": lambda call: call.context.flow.step("count", call.array(), call["index"]),
    "direct_counter.count": lambda call: None,  # the table counts every hit
    "meter.execute_meter": _execute_meter,
    "direct_meter.read": _read_direct_meter,
    "register.read": _read_register,
    "register.write": lambda call: call.context.flow.step(
        "register_write", call.array(), call["index"], call["value"]
    ),
    "assert": lambda call: call.context.flow.step("assert", call["check"]),
    "assume": lambda call: call.context.flow.step("assume", call["check"]),
    "log_msg": _log,
}
