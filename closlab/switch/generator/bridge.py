"""Carries a packet from ingress to egress, with no copy of its fields.

Ingress leaves the frame as the deparser would, so egress can find each header from the validity bits alone.
Those bits, and the metadata that ingress writes and egress reads, are packed at the end of the buffer:

    frame ... | headers that egress needs and the frame may lack | packed words | the replica's instance, if read
"""

from collections.abc import Callable
from typing import NamedTuple

from closlab.switch.generator import arithmetic as ar
from closlab.switch.generator.arithmetic import Value
from closlab.switch.generator.headers import Slot, Variable
from closlab.switch.generator.stage import Header, Stage, limb_spans


class _Item(NamedTuple):
    """Up to 64 bits: a word of a variable, or a header's `valid` or `extra`."""

    owner: Variable | Slot
    part: int | str
    width: int


def _pack(items: list[_Item]) -> list[list[_Item]]:
    """Packs items into 64-bit words, the widest first, each into the first word that has room."""
    words: list[list[_Item]] = []
    for item in sorted(items, key=lambda item: -item.width):
        word = next((word for word in words if item.width + sum(other.width for other in word) <= 64), None)
        if word is None:
            words.append([item])
        else:
            word.append(item)
    return words


def _size_of(word: list[_Item]) -> int:
    return -(-sum(item.width for item in word) // 8)


def write_gather(stage: Stage, order: list[Slot], packet: str) -> None:
    """Puts the valid headers of `order` before the payload; `packet` becomes NULL if that drops it."""
    stage.line(f"uint8_t head[{sum(slot.type.largest for slot in order) + 1}];")
    stage.line("uint32_t size = 0;")
    stage.line("head[0] = 0;")
    for slot in order:
        size = Header.of(slot).size
        stage.line(f"if ({slot.name}.valid) memcpy(head + size, {slot.name}.at, {size}), size += {size};")
    stage.line(f"{packet} = rebuild(chassis, {packet}, head, size, offset);")


class Bridge:
    """The layout of a queued packet's tail, with the code that writes it in ingress and reads it in egress.

    `variables` gives the bits of each that can be set.
    """

    def __init__(
        self, order: list[Slot], hidden: list[Slot], variables: dict[Variable, int], instance: Variable | None
    ):
        self._order = order
        self._hidden = hidden
        self._instance = instance
        items = []
        for variable, bits in variables.items():
            spans = limb_spans(0, bits)
            items += [_Item(variable, number, width) for number, (_, width) in enumerate(spans)]
        for slot in dict.fromkeys(order + hidden):
            items.append(_Item(slot, "valid", 1))
            if slot.type.varbit:
                items.append(_Item(slot, "extra", (slot.type.varbit.width // 8).bit_length()))
        self._words = _pack([item for item in items if item.width])
        self._hidden_size = sum(slot.type.largest for slot in hidden)
        self._size = self._hidden_size + sum(map(_size_of, self._words)) + 2 * (instance is not None)
        self.arguments = f"{self._size}, {int(instance is not None)}"  # for `multicast` and `mirror`

    def write_departure(
        self, stage: Stage, packet: str, value_of: Callable[[Variable], Value], *, keeps_metadata: bool = True
    ) -> None:
        """Readies `packet` for its queue. It is then NULL if it had to be dropped."""
        if self._hidden:
            stage.line(f"uint8_t hidden[{self._hidden_size + 1}] = {{0}};")
        start = 0
        for slot in self._hidden:
            if keeps_metadata or not slot.bank.is_metadata:
                stage.line(f"memcpy(hidden + {start}, {slot.name}.at, {Header.of(slot).size});")
            start += slot.type.largest
        with stage.block("if (unlikely(moved))"):
            write_gather(stage, self._order, packet)
        with stage.block(f"if ({packet})"):
            stage.line(f"{packet} = with_room(chassis, {packet}, {packet}->stored + {self._size}u);")
            stage.line(f"UNUSED uint8_t *tail = tail_of({packet}, {self._size});")
            if self._hidden:
                stage.line(f"memcpy(tail, hidden, {self._hidden_size});")
            for word in self._words:
                parts, shift = [], 0
                for owner, part, width in word:
                    if isinstance(owner, Variable):
                        bits = stage.words(value_of(owner), owner.field.width)[int(part)]
                    else:
                        bits = f"(uint64_t){owner.name}.{part}"
                    parts.append(f"{bits} << {shift}")
                    shift += width
                stage.line(f"stow(tail + {start}, {_size_of(word)}, {' | '.join(parts)});")
                start += _size_of(word)
            if self._instance is not None:
                stage.line(f"stow(tail + {start}, 2, {value_of(self._instance).word});")

    def write_arrival(self, stage: Stage, usual: list[Slot] | None = None) -> None:
        """Restores the variables and headers from a dequeued packet, and sets `offset` to its payload.

        Given the `usual` headers, it goes to the label `unusual` for a packet with any others.
        """
        stage.line(f"UNUSED uint8_t *tail = tail_of(packet, {self._size});")
        start = self._hidden_size
        for word in self._words:
            packed, shift = stage.hold_word(f"unstow(tail + {start}, {_size_of(word)})"), 0
            mask = wanted = 0
            for owner, part, width in word:
                bits = f"{packed} >> {shift} & {ar.literal((1 << width) - 1)}"
                if isinstance(owner, Variable):
                    stage.line(f"{stage.variable_words(owner)[int(part)]} = {bits};")
                elif usual and part == "valid" and not owner.bank.is_metadata:
                    mask, wanted = mask | 1 << shift, wanted | (owner in usual) << shift
                    stage.line(f"{owner.name}.valid = {int(owner in usual)};")
                else:
                    stage.line(f"{owner.name}.{part} = (uint32_t)({bits});")
                shift += width
            if mask:
                stage.line(
                    f"if (unlikely(({packed} & {ar.literal(mask)}) != {ar.literal(wanted)})) goto unusual;"
                )
            start += _size_of(word)
        if self._instance is not None:
            stage.set(self._instance, ar.unsigned(16, f"unstow(tail + {start}, 2)"))
        start = 0
        for slot in self._hidden:
            stage.line(f"{slot.name}.at = tail + {start};")
            start += slot.type.largest
        for slot in self._order:
            size = Header.of(slot).size
            if slot.type.varbit:
                stage.use(Header.of(slot), writes=True)
                found = f"memcpy({slot.name}.at, packet->bytes + offset, {size}), moved = 1"
            else:
                found = f"{slot.name}.at = packet->bytes + offset"
            stage.line(f"if ({slot.name}.valid) {found}, offset += {size};")
