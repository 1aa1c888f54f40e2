"""Changes that keep a file well-formed, so that a fuzzer gets past the parser to the checks behind it."""

import copy
import gzip
import json
import random
import re
from collections.abc import Iterator
from typing import Any

from tests.traffic.samples import COLLECTIVE, COMPUTE, SEND, node, trace

_TOKEN = re.compile(r'#[^\n]*\n|"(?:[^"\\]|\\.)*"|\w+|\|[+-]\||&&&|\.\.|<<|&&|\|\||\+\+|[<>=!]=|\S')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.S)
_OPERATORS = "+ - * / % & | ^ << >> ++ |+| |-| == != < > <= >= && || &&& ..".split()  # noqa: SIM905
_KINDS = [
    _OPERATORS,
    *map(
        str.split,
        [
            "in out inout const",
            "bit int varbit",
            "header struct header_union",
            "exact lpm ternary range optional selector",
            "accept reject start",
            "isValid setValid setInvalid push_front pop_front next last lastIndex size minSizeInBits",
            "hit miss action_run apply",
            "extract lookahead advance emit length",
            "return exit break continue",
            "typedef type",
        ],
    ),
]
_NUMBERS = "0 1 2 7 8 31 32 33 64 65 255 256 4096 65536 -1 0w0 1w1 1s1 8w255 8s128 128w1 0x80000000".split()  # noqa: SIM905
_NUMBERS += [
    str(2**64),
    f"(1 << {2**20})",
    "true",
    "_",
    "...",
    "{}",
    "{#}",
    '"a"',
    "error.NoError",
    "default",
]
# E is an operand of the program's, N a number, O an operator, T a type, W a word and S a statement.
_TYPES = "bit<N>|int<N>|varbit<N>|bit<8>|bit|int|bool|error|string|void|_|W|W[N]|T[N]|tuple<T,T>|tuple<>|W<T>"
_OPERANDS = (
    "E|E|N|N|(E O E)|(E O N)|(N O E)|(N O N)|(T) E|(T) N|- E|~ E|! E|E[N:N]|E[N]|E[E]|E[E +: N]|E.W|E.W()|"
    "(E == E ? E : E)|(E ? E : E)|{E, E}|{W = E}|{E, ...}|{W = E, ...}|W(E)|W<T>(E)|W(W = E)|.W|E.isValid()"
)
_STATEMENTS = (
    "S S|S|S||{ S }|if (E) { S } else { S }|if (E == E) { S }|E = E;|E += E;|T x = E; E = x;|T W;|const T W = E;|"
    "return;|return E;|exit;|switch (E) { E : { S } default : { S } }|for (T i in N .. N) { S }|"
    "for (T i in E) { S }|for (bit<8> i = 0; i < N; i = i + 1) { S break; }|@W(E) S|@W[E] S|@name(E) S|@id(N) S|"
    "action W(T W) { S }|T W<W>(in T W) { return E; }|typedef T W;|enum T W { W = E }|W(E) W;|W.apply(E);|"
    "\n#define W E\nS|\n#define W(a, ...) a ## W #a __VA_ARGS__\nS|\n#if N O N\nS\n#elif defined(W)\n#endif\n"
)


def _after_group(tokens: list[str], at: int) -> int:
    depth = 0
    for end in range(at, len(tokens)):
        depth += (tokens[end] in "([{") - (tokens[end] in ")]}")
        if depth <= 0:
            return end + 1
    return len(tokens)


def _operands(tokens: list[str]) -> Iterator[slice]:
    for start, token in enumerate(tokens[1:-1], 1):
        if token[0].isalnum() and tokens[start - 1] in (*"=([,:?;{", "return", *_OPERATORS):
            end = start + 1
            while end < len(tokens) and tokens[end] in ".([":
                end = end + 2 if tokens[end] == "." else _after_group(tokens, end)
            if end < len(tokens) and not tokens[end][0].isalpha() and tokens[end] != "<":
                yield slice(start, end)


def _statement(rng: random.Random, tokens: list[str]) -> slice:
    end = start = rng.choice([at + 1 for at, token in enumerate(tokens) if token in ";{}"] or [0])
    while end < len(tokens) and tokens[end] != "}":
        first, end = tokens[end], _after_group(tokens, end)
        if first in ";{":
            break
    return slice(start, end)


def grafted_p4(rng: random.Random, data: bytes, donor: bytes) -> bytes:
    """With a word, a type, an operand or a statement replaced by another of its kind."""
    tokens, foreign = (_TOKEN.findall(_COMMENT.sub(" ", each.decode("latin-1"))) for each in (data, donor))
    operands = list(_operands(tokens))
    words = [token for token in tokens if token.isidentifier()]
    if not operands or not words:
        return donor
    place = rng.randrange(len(operands))

    def part(letter: re.Match[str]) -> str:
        source = foreign if rng.random() < 0.2 else tokens
        match letter[0]:
            case "E":  # one from nearby is likely to be in scope
                return " ".join(tokens[rng.choice(operands[max(0, place - 8) : place + 8])])
            case "S":
                return " ".join(source[_statement(rng, source)])
            case "T":
                return fill(_TYPES)
        return rng.choice({"N": _NUMBERS, "O": _OPERATORS, "W": words}[letter[0]])

    def fill(forms: str) -> str:
        return re.sub(r"\b[ENOSTW]\b", part, rng.choice(forms.split("|")))

    at, kind = rng.randrange(len(tokens)), rng.choice(_KINDS)
    alike = [at for at, token in enumerate(tokens) if token in kind] or [at]
    match rng.randrange(8):
        case 0 | 1 | 2:
            tokens[operands[place]] = [fill(_OPERANDS)]
        case 3 | 4:
            near = operands[place].start
            found = _statement(rng, tokens[near : near + 200])
            tokens[near + found.start : near + rng.choice([found.start, found.stop])] = [fill(_STATEMENTS)]
        case 5:
            tokens[rng.choice(alike)] = rng.choice(kind)
        case 6:
            at = rng.choice([at for at, token in enumerate(tokens) if token == "bit"] or [at])
            tokens[at : at + 4] = [fill(_TYPES)]
        case _:
            tokens[at] = fill("N" if tokens[at][0].isdigit() else "W")
    return " ".join(tokens).replace("#include", "\n#include").encode("latin-1")


_ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    9,
    64,
    65,
    4096,
    2**15,
    2**31 - 1,
    2**32,
    10**30,
    0.5,
    1e-300,
    1e300,
]
_ODD_VALUES += ["", "*", "0x", "0x0", "-0x1", "0x" + "f" * 40, "\ud800", "none", "auto", [], {}, [[]]]


def _places(tree: Any, above: str = "") -> Iterator[tuple[Any, Any, str]]:
    """Each container and key, with the name that the value goes by."""
    for key in tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        name = key if isinstance(key, str) else f"{above}[]"
        yield tree, key, name
        yield from _places(tree[key], name)


def grafted_json(rng: random.Random, data: bytes, donor: bytes) -> bytes:
    """With a value removed, added, or replaced by an odd one or by another of the same name. JSON is YAML too."""
    try:
        tree = json.loads(data)
        own, foreign = list(_places(tree)), list(_places(json.loads(donor)))
        name = rng.choice(rng.choice([sorted({name for *_, name in own}), [name for *_, name in own]]))
    except (ValueError, IndexError, RecursionError):
        return donor
    holder, key, _ = rng.choice([place for place in own if place[2] == name])
    alike = [place for place in rng.choice([own, foreign]) if place[2] == name] or own
    other_holder, other_key, _ = rng.choice(alike)
    other = copy.deepcopy(other_holder[other_key])
    match rng.randrange(7):
        case 0:
            del holder[key]
        case 1 | 2:
            holder[key] = rng.choice(_ODD_VALUES)
        case 3 if isinstance(holder, list):
            holder.insert(key, other)
        case 3 | 4 if isinstance(holder, dict) and isinstance(other_holder, dict):
            added = rng.choice(list(other_holder))
            holder[added] = copy.deepcopy(other_holder[added])
        case _:
            holder[key] = other
    return json.dumps(tree, separators=(",", ":")).encode()


def grafted_rows(rng: random.Random, data: bytes, donor: bytes) -> bytes:
    """With a number replaced by a small one or by one of the donor's, or with two lines exchanged."""
    parts, lines = re.split(rb"(\d+)", data), data.split(b"\n")
    if len(parts) == 1 or rng.random() < 0.2:
        first, second = (rng.randrange(len(lines)) for _ in range(2))
        lines[first], lines[second] = lines[second], lines[first]
        return b"\n".join(lines)
    numbers = rng.choice([re.findall(rb"\d+", donor), _NUMBERS[:14], _NUMBERS[:4]]) or [b"0"]
    parts[rng.randrange(1, len(parts), 2)] = b"%d" % int(rng.choice(numbers))
    return b"".join(parts)


def drawn_chakra(rng: random.Random, data: bytes, donor: bytes) -> bytes:
    """A well-formed trace with odd values, which mostly has the two nodes that the other rank waits for."""
    names = "is_cpu_op num_ops comm_type comm_size comm_src comm_dst comm_tag pg_name involved_dim"
    odd = [0, 0, 1, 1, 2, 3, 6, 9000, 2**31, 2**50, 2**63 - 1, 2**64 - 1]
    parts = [(SEND, {"comm_dst": 1, "comm_size": 9000}), (COLLECTIVE, {"comm_type": 0, "comm_size": 4000})]
    parts += [(rng.choice([COMPUTE] * 9 + [*range(9)]), {}) for _ in range(rng.randrange(5))]
    rng.shuffle(parts)
    nodes = []
    for number, (kind, attributes) in enumerate(parts):
        attributes |= {name: rng.choice(odd) for name in names.split() if rng.random() < 0.08}
        after = [rng.randrange(number + (rng.random() < 0.1) or 9) for _ in range(rng.randint(0, number))]
        nodes.append(node(number, kind, after, rng.choice(odd[: rng.choice([8, 12])]), **attributes))
    return gzip.compress(trace(nodes), mtime=0) if rng.random() < 0.1 else trace(nodes)
