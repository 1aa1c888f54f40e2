"""Lowers statements, and unrolls loops."""

from collections.abc import Iterable
from dataclasses import replace

from closlab.compiler import fold, ir, tree
from closlab.compiler import p4types as t
from closlab.compiler.ir import Block
from closlab.compiler.lower import bounds, calls, expressions, tables
from closlab.compiler.lower.context import Context
from closlab.compiler.lower.values import Record
from closlab.compiler.source import CompileError
from closlab.compiler.tree import Const, Expr, Statement

_MAX_ITERATIONS = 4096


def run(context: Context, statements: Iterable[Statement]) -> None:
    """Lowers the statements, up to the first that can't be reached."""
    for statement in statements:
        if not context.flow.reachable:
            return
        context.flow.span = statement.span
        context.shared.budget.spend(statement.span)
        match statement:
            case tree.Assign():
                _assign(context, statement)
            case tree.Evaluate():
                context.evaluate(statement.value)
            case tree.Declare():
                context.declare(
                    statement,
                    context.allocate(context.type(statement.symbol.type), statement.symbol.name),
                )
            case tree.If():
                _if(context, statement)
            case tree.Jump():
                _jump(context, statement)
            case tree.Switch():
                _switch(context, statement)
            case tree.For():
                _for(context, statement)
            case tree.ForIn():
                _for_in(context, statement)


def _assign(context: Context, statement: tree.Assign) -> None:
    target = context.evaluate(statement.target)
    if statement.current:
        context.values[statement.current] = target
    context.assign(target, context.evaluate(statement.value))


def _if(context: Context, statement: tree.If) -> None:
    yes, no, done = Block(), Block(), Block()
    expressions.branch(context, statement.condition, yes, no)
    _arms(context, [(yes, statement.then), (no, statement.otherwise)], done)


def _arms(context: Context, arms: list[tuple[Block, list[Statement]]], done: Block) -> None:
    for block, body in arms:
        context.flow.enter(block)
        run(context, body)
        context.flow.goto(done)
    context.flow.enter(done)


def _jump(context: Context, statement: tree.Jump) -> None:
    if statement.keyword == "exit":
        # p4c lists the tables and actions that follow an `exit` in P4Info, so they are lowered, as dead code.
        leaving, rest = Block(), Block()
        context.flow.choose(ir.Branch(statement.span, fold.TRUE), [leaving, rest], dead=rest)
        context.flow.enter(leaving)
        calls.leave(context)
        context.flow.enter(rest)
    elif statement.keyword != "return":
        context.flow.goto(context.loop[statement.keyword])
    else:
        frame = context.frames[-1]
        if statement.value:
            value = context.evaluate(statement.value)
            if frame.result:
                context.assign(frame.result, value)
            elif isinstance(value, Const | tree.Text) and not context.flow.is_reached(frame.done):
                frame.result = value
            else:
                raise context.error(f"a result of type {value.type} must be known at compile time")
        context.flow.goto(frame.done)


def _switch(context: Context, statement: tree.Switch) -> None:
    done = Block()
    arms = [(Block(), body) for _, body in statement.cases]
    labelled = [
        (label, arm[0]) for (labels, _), arm in zip(statement.cases, arms, strict=True) for label in labels
    ]
    default = next((block for label, block in labelled if label is None), done)
    if isinstance(statement.subject, tree.Applied):
        by_action = {label: block for label, block in labelled if isinstance(label, tree.Routine)}
        tables.apply(context, statement.subject, by_action, default)
    else:
        subject = expressions.scalar(context, statement.subject)
        if isinstance(subject, tree.Op):
            subject = context.read(context.snapshot(subject))
        for label, block in labelled:
            if isinstance(label, Expr):
                rest = Block()
                context.flow.branch(context.equal(subject, expressions.scalar(context, label)), block, rest)
                context.flow.enter(rest)
        context.flow.goto(default)
    _arms(context, arms, done)


def _iteration(context: Context, body: list[Statement], done: Block) -> None:
    following = Block()
    run(replace(context, loop={"break": done, "continue": following}), body)
    context.flow.join(following)


def _enter_iteration(context: Context, loop: Statement, condition: Expr, done: Block) -> bool:
    """Leaves for `done` unless the condition holds. Returns False, and leaves that to the caller, if it never can."""
    if isinstance(condition, Const):
        return bool(condition.value)
    room = bounds.room_left(condition)
    if room is None or room > _MAX_ITERATIONS:
        raise _unbounded(loop)
    if room > 0:
        body = Block()
        context.flow.branch(condition, body, done)
        context.flow.enter(body)
    return room > 0


def _for(context: Context, loop: tree.For) -> None:
    done = Block()
    for _ in range(_MAX_ITERATIONS + 1):
        context.flow.span = loop.span
        if not context.flow.reachable:
            break
        condition = context.flow.known(expressions.scalar(context, loop.condition))
        if not _enter_iteration(context, loop, condition, done):
            break
        _iteration(context, loop.body, done)
        run(context, loop.step)
    else:
        raise _too_long(loop)
    context.flow.join(done)


def _for_in(context: Context, loop: tree.ForIn) -> None:
    if isinstance(loop.collection, tree.Op) and loop.collection.op == "..":
        _for_in_range(context, loop, loop.collection)
        return
    collection = context.snapshot(context.evaluate(loop.collection))
    names = collection.items if isinstance(collection, Record) else t.parts(collection.type)
    done = Block()
    for element in [context.part(collection, name) for name in names]:
        context.values[loop.symbol] = element
        _iteration(context, loop.body, done)
    context.flow.join(done)


def _for_in_range(context: Context, loop: tree.ForIn, span: tree.Op) -> None:
    first, last = (context.flow.known(context.read(end)) for end in context.evaluate_all(span.arguments))
    if not isinstance(first, Const):
        raise _unbounded(loop)
    highest = bounds.value_range(last)[1]
    if highest - first.value >= _MAX_ITERATIONS:
        raise _too_long(loop) if isinstance(last, Const) else _unbounded(loop)
    if not isinstance(last, Const):  # the body may change what it was computed from
        last = context.read(context.snapshot(last))
    done = Block()
    for value in range(first.value, highest + 1):
        context.flow.span = loop.span
        context.values[loop.symbol] = element = Const(span.type, value)
        if not isinstance(last, Const):
            body = Block()
            context.flow.branch(context.op(t.BOOL, "<=", element, last), body, done)
            context.flow.enter(body)
        _iteration(context, loop.body, done)
    context.flow.join(done)


def _unbounded(loop: Statement) -> CompileError:
    message = (
        "a 'for' loop is unrolled, so it must count from a known value to a bound that is known at compile time, "
        "or that has at most 12 bits; use a fixed bound and 'break'"
    )
    return CompileError(message, loop.span)


def _too_long(loop: Statement) -> CompileError:
    return CompileError(
        f"a 'for' loop is unrolled, so it may run at most {_MAX_ITERATIONS} times; "
        "use a lower bound, and a counter that can't wrap around",
        loop.span,
    )
