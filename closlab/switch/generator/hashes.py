"""Translates calculations: hashes and checksums over lists of fields."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from closlab.switch.generator import arithmetic as ar
from closlab.switch.generator import expressions
from closlab.switch.generator.arithmetic import Value
from closlab.switch.generator.document import WIDEST, Node
from closlab.switch.generator.headers import Variable
from closlab.switch.generator.stage import Header, HeaderField, Stage, limb_spans, read_bits

LONGEST_INPUT = 65535
_LONGEST_UNROLLED = 64

# The function in runtime/hashes.h, and the width of its result. Custom CRCs start with BMv2's parameters.
_ALGORITHMS = {
    "crc32": ("crc32", 32),
    "crc32_custom": ("crc32", 32),
    "crc16": ("crc16", 16),
    "crc16_custom": ("crc16", 16),
    "crc8_custom": ("crc8", 8),
    "crc64_custom": ("crc64", 64),
    "crcCCITT": ("ccitt", 16),
    "csum16": ("csum16", 16),
    "cksum16": ("csum16", 16),
    "xor16": ("xor16", 16),
    "xor32": ("xor32", 32),
    "identity": ("identity", 64),
    "xxh64": ("xxh64", 64),
    "bmv2_hash": ("xxh64", 64),
    "hash_ex": ("fnv", 32),
}

CRC_POLYNOMIALS = {"crc16": 0xA001, "crc32": 0xEDB88320}  # reflected


class Run(NamedTuple):
    """Adjacent bits of a header in a hash's input. They are left out if the header is invalid."""

    header: Header
    at: str
    offset: int
    width: int  # for a varbit, the most
    is_varbit: bool = False


class Word(NamedTuple):
    """Up to 64 bits of a hash's input that are always present."""

    word: str
    width: int


def _words(stage: Stage, value: Value, width: int) -> list[Word]:
    spans = limb_spans(0, width)
    return [Word(word, bits) for word, (_, bits) in zip(stage.words(value, width), spans, strict=False)][::-1]


def _read_input(stage: Stage, node: Node) -> Iterator[Run | Word]:
    if node["type"].raw == "hexstr":
        yield from _words(stage, expressions.value(stage, node), node["bitwidth"].integer(0, WIDEST))
        return
    found: Sequence[expressions.Operand]
    if node["type"].raw == "field":
        found = [expressions.operand(stage, node)]
    else:
        found = expressions.fields_of(expressions.header(stage, node))
    for part in found:
        if isinstance(part, HeaderField):
            stage.use(part.header)
            yield Run(part.header, part.at, part.field.offset, part.field.width, part.field.is_varbit)
        elif isinstance(part, Value):
            yield Word(part.word, 1)
        elif isinstance(part, Variable):
            yield from _words(stage, stage.load_bits(part), part.field.width)


def _merged(pieces: list[Run | Word]) -> list[Run | Word]:
    merged: list[Run | Word] = []
    for piece in pieces:
        last = merged[-1] if merged else None
        if (
            isinstance(last, Run)
            and isinstance(piece, Run)
            and (last.at, last.offset + last.width) == (piece.at, piece.offset)
            and not (last.is_varbit or piece.is_varbit)
        ):
            merged[-1] = last._replace(width=last.width + piece.width)
        else:
            merged.append(piece)
    return merged


def _input_words(pieces: list[Run | Word]) -> list[str]:
    """The input as 32-bit words in network order, the last padded with zeros."""
    words: list[list[str]] = []
    room = 0
    for piece in pieces:
        done = 0
        while done < piece.width:
            if not room:
                words.append([])
                room = 32
            take = min(room, piece.width - done)
            if isinstance(piece, Run):
                part = read_bits(piece.at, piece.offset + done, take)
            else:
                part = f"({piece.word} >> {piece.width - done - take} & {ar.literal((1 << take) - 1)})"
            done, room = done + take, room - take
            words[-1].append(f"{part} << {room}" if room else part)
    return [f"({' | '.join(parts)})" for parts in words]


def _write_fixed(stage: Stage, algorithm: str, pieces: list[Run | Word], result: str) -> None:
    """Hashes an input whose layout is known, with no buffer for the common algorithms."""
    size, words = (sum(piece.width for piece in pieces) + 7) // 8, _input_words(pieces)
    if algorithm == "csum16":
        stage.line(f"{result} = fold_checksum({' + '.join(words) or 0});")
    elif algorithm in CRC_POLYNOMIALS:
        inversion = "~" if algorithm == "crc32" else ""
        stage.line(f"uint32_t crc = {inversion}0u;")
        for word in words[: size // 4]:
            stage.line(f"crc = crc_word({algorithm}_slices, crc, {word});")
        for byte in range(size % 4):
            stage.line(f"crc = crc_byte({algorithm}_slices, crc, {words[-1]} >> {24 - 8 * byte});")
        stage.line(f"{result} = {inversion}crc;")
    else:
        stage.line(f"uint8_t input[{4 * len(words) + 1}] = {{0}};")
        for number, word in enumerate(words):
            stage.line(f"put32(input + {4 * number}, {word});")
        stage.line(f"{result} = hash_{algorithm}(input, {size});")


def _write_general(
    stage: Stage, algorithm: str, pieces: list[Run | Word], result: str, payload: bool, crc: str = ""
) -> None:
    """Hashes any input, through a buffer. `crc` points to a custom CRC's parameters, which replace the algorithm."""
    stage.line(f"uint8_t input[{sum(piece.width for piece in pieces) // 8 + 1}] = {{0}};")
    stage.line("uint32_t bits = 0;")
    for piece in pieces:
        if isinstance(piece, Word):
            stage.line(f"bits = append_word(input, bits, {piece.word}, {piece.width});")
            continue
        width = f"8 * {piece.header.name}.extra" if piece.is_varbit else piece.width
        stage.line(f"if ({stage.is_valid(piece.header).word})")
        stage.line(f"    copy_bits(input, bits, {piece.at}, {piece.offset}, {width}), bits += {width};")
    data = "input, (bits + 7) / 8"
    if payload:
        data += f", packet, offset, {stage.get(stage.standard.cut).word}"
        call = f"crc_with_payload({crc}, {data})" if crc else f"hash_with_payload(hash_{algorithm}, {data})"
    else:
        call = f"custom_crc({crc}, {data})" if crc else f"hash_{algorithm}({data})"
    stage.line(f"{result} = {call};")


def calculate(stage: Stage, node: Node) -> Value:
    """Writes the code of a calculation, or of an action selector's hash, and returns its result."""
    algorithm, width = node["algo"].among(_ALGORITHMS, "hash algorithm")
    stage.hashes.add(algorithm)
    inputs = node["input"].items()
    payload = any(entry["type"].raw == "payload" for entry in inputs)
    pieces = _merged(
        [p for entry in inputs if entry["type"].raw != "payload" for p in _read_input(stage, entry)]
    )
    bits = sum(piece.width for piece in pieces)
    if bits > 8 * LONGEST_INPUT:
        raise node.error(f"its input is longer than the limit of {LONGEST_INPUT} bytes")
    result = stage.fresh()
    stage.line(f"UNUSED uint64_t {result};")
    offset = stage.model.offsets.get(("crc", str(node["name"].raw)))
    if offset is None:
        _write_standard(stage, algorithm, pieces, result, payload)
    else:
        with stage.block(f"if (self->words[{offset}])"):
            _write_general(stage, algorithm, pieces, result, payload, f"self->words + {offset}")
        with stage.block("else"):
            _write_standard(stage, algorithm, pieces, result, payload)
    return ar.unsigned(width, result)


def _write_standard(
    stage: Stage, algorithm: str, pieces: list[Run | Word], result: str, payload: bool
) -> None:
    """Hashes an input in the fastest way that its layout allows."""
    runs = [piece for piece in pieces if isinstance(piece, Run)]
    bits = sum(piece.width for piece in pieces)
    if payload or bits > 8 * _LONGEST_UNROLLED or any(run.is_varbit for run in runs):
        with stage.block():
            _write_general(stage, algorithm, pieces, result, payload)
    elif runs:
        all_valid = " && ".join(dict.fromkeys(stage.is_valid(run.header).word for run in runs))
        with stage.block(f"if (!unlikely(!({all_valid})))"):
            _write_fixed(stage, algorithm, pieces, result)
        with stage.block("else"):
            _write_general(stage, algorithm, pieces, result, False)
    else:
        with stage.block():
            _write_fixed(stage, algorithm, pieces, result)


def _checksums(stage: Stage, purpose: str) -> Iterator[tuple[HeaderField | Variable, Value]]:
    """Yields each checksum's field and correct value, inside a C block that runs only if the checksum applies."""
    for node in stage.model.root["checksums"].items():
        if not node[purpose].flag(True):
            continue
        if node["type"].raw != "generic":
            raise node["type"].expected('"generic"')
        target = expressions.named_field(stage, node["target"])
        if not isinstance(target, HeaderField | Variable):
            raise node["target"].expected("a field that can be written")
        applies = ar.constant(1) if node["if_cond"].is_null else expressions.condition(stage, node["if_cond"])
        if purpose == "verify" and isinstance(target, HeaderField):
            applies = ar.bit_and(applies, stage.is_valid(target.header))
        with stage.block(f"if ({applies.word})"), stage.observer.statement(stage, node):
            yield target, calculate(stage, node["calculation"].among(stage.model.calculations, "calculation"))


def verify_checksums(stage: Stage) -> None:
    """Writes the code that verifies the checksums and sets standard_metadata.checksum_error."""
    stage.line("UNUSED uint64_t is_wrong = 0;")
    for target, correct in _checksums(stage, "verify"):
        stage.line(f"is_wrong |= {ar.negate(stage.math.equal(stage.load_bits(target), correct)).word};")
    stage.set(stage.standard.checksum_error, ar.truth("is_wrong"))


def update_checksums(stage: Stage) -> None:
    """Writes the code that updates each checksum whose condition holds."""
    for target, correct in _checksums(stage, "update"):
        stage.store(target, correct)
