"""Numbers that hold several fields."""

from collections.abc import Sequence


def split_fields(number: int, widths: Sequence[int]) -> tuple[int, ...]:
    """Returns the values of fields that lie side by side, with the first in the highest bits."""
    return tuple((number >> sum(widths[place + 1 :])) % (1 << width) for place, width in enumerate(widths))
