"""Writes the C function of one stage, ingress or egress: its lines, and its reads and writes of fields."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from closlab.switch.description import Register, Table
from closlab.switch.generator import arithmetic as ar
from closlab.switch.generator.arithmetic import Arithmetic, Value
from closlab.switch.generator.document import Node
from closlab.switch.generator.headers import Bank, Field, HeaderType, Slot, Variable
from closlab.switch.generator.model import Model
from closlab.switch.generator.standard import Standard
from closlab.switch.layout import PAGE_CELLS, cell_bytes, page_count, words_for


class Element(NamedTuple):
    """A union, or an element of a stack; `at` is C for its index."""

    bank: Bank
    at: int | str

    def member(self, number: int) -> "Header":
        """Returns one of the element's headers."""
        return Header(self, number)

    def headers(self) -> list["Header"]:
        """Lists all of the element's headers."""
        return [self.member(number) for number in range(len(self.bank.members))]


class Header(NamedTuple):
    """A header, perhaps chosen at run time."""

    element: Element
    member: int

    @staticmethod
    def of(slot: Slot) -> "Header":
        """Returns the `Header` of a header instance."""
        index, member = divmod(slot.position, len(slot.bank.members))
        return Header(Element(slot.bank, index), member)

    @property
    def bank(self) -> Bank:
        """The C array that holds the header."""
        return self.element.bank

    @property
    def type(self) -> HeaderType:
        """The header's type."""
        return self.bank.members[self.member]

    @property
    def name(self) -> str:
        """The C expression for this `Header`."""
        at, count = self.element.at, len(self.bank.members)
        index = at * count + self.member if isinstance(at, int) else f"{at} * {count} + {self.member}"
        return f"h{self.bank.number}[{index}]"

    @property
    def size(self) -> str:
        """The C expression for the header's size in bytes."""
        return f"({self.type.size} + {self.name}.extra)" if self.type.varbit else str(self.type.size)


class HeaderField(NamedTuple):
    """A field of a header."""

    header: Header
    field: Field

    @property
    def at(self) -> str:
        """C for the address that the field's offset counts from."""
        name = self.header.name
        return f"{name}.at + {name}.extra" if self.field.follows_varbit else f"{name}.at"


class Cell(NamedTuple):
    """A cell of a register."""

    register: Register
    at: Value

    @property
    def field(self) -> Field:
        """The type of the register's cells."""
        return Field(self.register.width)


Place = Variable | HeaderField | Cell


@dataclass
class Usage:
    """What a stage reads, writes and calls, as found by generating it once."""

    read: set[Variable] = field(default_factory=set)
    written: set[Variable] = field(default_factory=set)
    widest: dict[Variable, int] = field(default_factory=dict)  # the most bits that a store leaves in each
    banks: set[Bank] = field(default_factory=set)
    written_banks: set[Bank] = field(default_factory=set)
    lists: dict[str, set[int]] = field(default_factory=dict)  # the ids given to clone, digest, and so on


class ParserChecks(Protocol):
    """What an expression may ask of the parser that it is in."""

    def need(self, size: str) -> None:
        """Makes `size` bytes readable at `frame + offset`, or ends parsing."""

    def fail_if(self, condition: str, error: str) -> None:
        """Ends parsing with a core error, if a C condition holds."""


class Observer:
    """Is called at each place that a trace shows, as its C is written.

    This base class adds no code, and `Probes` does.
    """

    def state(self, stage: "Stage", node: Node) -> None:
        """Is called where a parser state begins."""

    def extract(self, stage: "Stage", header: Header) -> None:
        """Is called where a header has been extracted."""

    def select(self, stage: "Stage", state: Node, keys: Sequence[tuple[Value, int]]) -> None:
        """Is called where a state has read its keys, which come with their widths."""

    def parsed(self, stage: "Stage") -> None:
        """Is called where the parser has ended, with the C variable `error` saying how."""

    def condition(self, stage: "Stage", node: Node, holds: Value) -> Value:
        """Is called before a branch, which then tests the value that this returns."""
        return holds

    def table(self, stage: "Stage", node: Node, table: Table, keys: Sequence[Value]) -> None:
        """Is called where a table is applied. If it has keys, the C variable `entry` is what they matched."""

    def action(self, stage: "Stage", node: Node, arguments: Sequence[Value]) -> None:
        """Is called where an action begins."""

    def action_end(self, stage: "Stage") -> None:
        """Is called where an action ends."""

    def statement(self, stage: "Stage", node: Node) -> AbstractContextManager[None]:
        """Surrounds the code of one of the program's statements."""
        return nullcontext()

    def store(self, stage: "Stage", place: Place) -> AbstractContextManager[None]:
        """Surrounds the code of an assignment, whether the program or the architecture makes it."""
        return nullcontext()


def read_bits(at: str, offset: int, width: int) -> str:
    """Returns C that reads up to 64 bits in network order, touching only the bytes that hold them."""
    start, skip = divmod(offset, 8)
    if not width:
        return "0ull"
    if skip + width > 64:
        return f"({read_bits(at, offset, width - 8)} << 8 | {read_bits(at, offset + width - 8, 8)})"
    spare = -(skip + width) % 8
    word = f"get{skip + width + spare}({at} + {start})"
    word = f"({word} >> {spare})" if spare else word
    return f"({word} & {ar.literal((1 << width) - 1)})" if skip else word


def write_bits(at: str, offset: int, width: int, word: str) -> str:
    """Returns C that stores the low `width` bits, at most 64, of a variable or a constant."""
    start, skip = divmod(offset, 8)
    if not width:
        return f"(void){word};"
    if skip + width > 64:
        return write_bits(at, offset, width - 8, f"({word} >> 8)") + write_bits(
            at, offset + width - 8, 8, word
        )
    spare = -(skip + width) % 8
    span, address, mask = skip + width + spare, f"{at} + {start}", ((1 << width) - 1) << spare
    if skip or spare:
        word = f"(get{span}({address}) & {ar.literal(~mask)}) | ({word} << {spare} & {ar.literal(mask)})"
    return f"put{span}({address}, {word});"


def limb_spans(offset: int, width: int) -> list[tuple[int, int]]:
    """The (offset, width) of each word of a field, the least significant first."""
    return [(offset + max(left - 64, 0), min(left, 64)) for left in range(width, 0, -64)]


class Stage:
    """The C of one stage, as it is written."""

    def __init__(self, model: Model, standard: Standard, math: Arithmetic, observer: Observer) -> None:
        self.observer = observer
        self.model = model
        self.standard = standard
        self.math = math
        self.usage = Usage()
        self.lines: list[str] = []
        self.arguments: Sequence[Value] = ()  # of the action being written
        self.parser: ParserChecks | None = None  # while the parser is being written
        self.hashes: set[str] = set()
        self._indent = 1
        self._names = 0

    def line(self, text: str) -> None:
        """Adds a line."""
        self.lines.append("    " * self._indent + text)

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        """Adds a block in braces."""
        self.line(f"{head} {{".lstrip())
        self._indent += 1
        yield
        self._indent -= 1
        self.line("}")

    def label(self, name: str) -> None:
        """Adds a label."""
        self.lines.append(f"{name}: UNUSED;")

    def mark(self, kind: str, number: int) -> None:
        """Marks the start of a parser state, table, condition or action, for whoever reads the C."""
        self.line(f"// {kind} {number}")

    def fresh(self, prefix: str = "t") -> str:
        """Returns a C name that has not been used."""
        self._names += 1
        return f"{prefix}{self._names}"

    def hold_word(self, word: str) -> str:
        """Copies a word into a new C variable, and returns its name."""
        name = self.fresh()
        self.line(f"UNUSED const uint64_t {name} = {word};")
        return name

    def hold(self, value: Value) -> Value:
        """Copies a value into a new C variable, so that later writes don't change it."""
        if value.known is not None:
            return value
        if value.is_unsigned_word or value.is_signed_word:
            return ar.make(value.low, value.high, self.hold_word(value.word))
        name = self.fresh()
        self.line(f"UNUSED const Big {name} = {value.big};")
        return ar.make(value.low, value.high, self.hold_word(value.word), name)

    def words(self, value: Value, width: int) -> list[str]:
        """The words of a value's low `width` bits, the least significant first."""
        value = ar.low_bits(value, width)
        if width <= 64:
            return [value.word]
        self.math.require(width)
        name = self.fresh()
        self.line(f"UNUSED const Big {name} = {value.big};")
        return [f"{name}.limb[{index}]" for index in range(words_for(width))]

    def from_words(self, words: Sequence[str], width: int) -> Value:
        """The unsigned value of words, the least significant first."""
        if width <= 64:
            return ar.unsigned(width, words[0] if words else "0ull")
        self.math.require(width + 1)
        return ar.make(0, (1 << width) - 1, words[0], f"((Big){{{{{', '.join(words)}}}}})")

    def from_bytes(self, at: str, offset: int, width: int) -> Value:
        """The unsigned value of bits in network order."""
        return self.from_words([read_bits(at, *span) for span in limb_spans(offset, width)], width)

    def to_bytes(self, at: str, offset: int, width: int, value: Value) -> None:
        """Stores a value's low bits in network order."""
        words = [self.hold_word(word) for word in self.words(value, width)]
        for word, span in zip(words, limb_spans(offset, width), strict=False):
            self.line(write_bits(at, *span, word))

    def use(self, header: Header, *, writes: bool = False) -> str:
        """Returns a header's name in C, and records that the stage reads or writes its bytes."""
        self.usage.banks.add(header.bank)
        if writes:
            self.usage.written_banks.add(header.bank)
        return header.name

    def is_valid(self, header: Header) -> Value:
        """Whether a header is valid."""
        return ar.constant(1) if header.bank.is_metadata else ar.truth(f"(uint64_t){self.use(header)}.valid")

    def variable_words(self, variable: Variable) -> list[str]:
        """Returns the C variables that hold a per-packet variable, unsigned and the least significant first."""
        return [f"m{variable.number}_{index}" for index in range(words_for(variable.field.width))]

    def load_bits(self, place: Place) -> Value:
        """Reads a field, variable or register cell as unsigned."""
        width = place.field.width
        if isinstance(place, Variable):
            self.usage.read.add(place)
            if place in self.standard.clocks:
                self.line("note_clock_read(self->chassis);")
            return self.from_words(self.variable_words(place), width)
        if isinstance(place, Cell):
            inside, words = self._cell(place)
            return self.from_words([f"({inside.word} ? (uint64_t){word} : 0)" for word in words], width)
        name = self.use(place.header)
        if place.field.is_varbit:
            big = f"big_from_bits({name}.at, {place.field.offset}, 8 * {name}.extra)"
            return self.math.wide(0, (1 << width) - 1, big)
        return self.from_bytes(place.at, place.field.offset, width)

    def load(self, place: Place) -> Value:
        """Reads a field, variable or register cell, with its sign."""
        bits = self.load_bits(place)
        return self.math.as_signed(bits, place.field.width) if place.field.signed else bits

    def store(self, place: Place, value: Value) -> None:
        """Writes a value, wrapped or saturated to fit. Every assignment to a field comes through here."""
        with self.observer.store(self, place):
            self._store(place, value)

    def _store(self, place: Place, value: Value) -> None:
        kind = place.field
        if kind.saturating:
            value = self.math.saturate(value, kind.width, kind.signed)
        if isinstance(place, Variable):
            self.usage.written.add(place)
            set_bits = min(value.high.bit_length(), kind.width) if value.low >= 0 else kind.width
            self.usage.widest[place] = max(self.usage.widest.get(place, 0), set_bits)
            for name, word in zip(self.variable_words(place), self.words(value, kind.width), strict=True):
                self.line(f"{name} = {word};" if name != word else ";")
        elif isinstance(place, Cell):
            inside, cells = self._cell(place, writes=True)
            with self.block(f"if ({inside.word})"):
                for cell, word in zip(cells, self.words(value, kind.width), strict=True):
                    new = self.hold_word(f"(uint{min(8 * cell_bytes(kind.width), 64)}_t){word}")
                    self.line(f"note_register_write(self->chassis, &{cell}, {cell}, {new});")
                    self.line(f"{cell} = {new};")
        elif kind.is_varbit:
            name, size, buffer = self.use(place.header, writes=True), kind.width // 8, self.fresh()
            self.line(f"uint8_t {buffer}[{size + 1}] = {{0}};")
            self.to_bytes(buffer, 0, kind.width, value)
            bits = f"8 * {name}.extra"
            self.line(f"copy_bits({name}.at, {kind.offset}, {buffer}, {kind.width} - {bits}, {bits});")
        else:
            self.use(place.header, writes=True)
            self.to_bytes(place.at, kind.offset, kind.width, value)

    def set(self, variable: Variable | None, value: Value | int) -> None:
        """Writes a variable, if the program has it."""
        if variable is not None:
            self.store(variable, ar.constant(value) if isinstance(value, int) else value)

    def get(self, variable: Variable | None) -> Value:
        """Reads a variable, or 0 if the program lacks it."""
        return ar.constant(0) if variable is None else self.load_bits(variable)

    def within(self, index: Value, size: int) -> tuple[Value, str]:
        """Whether an index is within an array, and C for it."""
        if index.low >= 0 and index.high < size:
            return ar.constant(1), self.hold_word(index.word)
        name = self.hold_word(self.math.index(index))
        return ar.truth(f"below({name}, {size})"), name

    def _cell(self, cell: Cell, *, writes: bool = False) -> tuple[Value, list[str]]:
        """Whether a cell has memory, and C for each of its words."""
        register = cell.register
        inside, index = self.within(cell.at, register.size)
        bits, count = min(8 * cell_bytes(register.width), 64), words_for(register.width)
        start = f"self->words + {self.model.offsets['register', register.name]}"
        if page_count(register):
            pointer, size = f"{start} + {index} / {PAGE_CELLS}", PAGE_CELLS * cell_bytes(register.width)
            page = f"page_to_write(self, {pointer}, {size})" if writes else f"*({pointer})"
            start = self.hold_word(f"{inside.word} ? {page} : 0")
            inside, index = ar.truth(f"(uint64_t)({start} != 0)"), f"{index} % {PAGE_CELLS}"
        array = f"((uint{bits}_t *)(uintptr_t)({start}))"
        return inside, [f"{array}[{index} * {count} + {word}]" for word in range(count)]
