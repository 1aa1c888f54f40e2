"""Converts matches, actions' arguments and meters' rates between numbers and the declared types."""

import math
from collections.abc import Sequence
from typing import Any

from closlab.thrift.outline import Key
from closlab.thrift.wire import refusal, standard, to_bytes, to_number

# One key's part of an entry: a value, or (value, prefix length), (value, mask) or (low, high).
Match = int | tuple[int, int]

LOWEST_PRIORITY = (1 << 31) - 1


def match_param(key: Key, match: Match | None) -> Any:
    """Returns one key's `BmMatchParam`. None matches anything."""
    full = (1 << key.width) - 1
    if match is None:
        match = (0, full if key.kind == "range" else 0)
    first, second = (match, full) if isinstance(match, int) else match
    value = to_bytes(first, key.width)
    if key.kind == "valid":
        part = standard.BmMatchParamValid(bool(first))
    elif key.kind == "exact":
        part = standard.BmMatchParamExact(value)
    elif key.kind == "lpm":
        part = standard.BmMatchParamLPM(value, second)
    elif key.kind == "ternary":
        part = standard.BmMatchParamTernary(value, to_bytes(second, key.width))
    else:
        part = standard.BmMatchParamRange(value, to_bytes(second, key.width))
    return standard.BmMatchParam(getattr(standard.BmMatchParamType, key.kind.upper()), **{key.kind: part})


def read_match(keys: Sequence[Key], params: Sequence[Any]) -> tuple[Match, ...]:
    """Returns the numbers in a list of `BmMatchParam`, or refuses one that doesn't suit the keys."""
    if len(params) != len(keys):
        raise refusal("table", "BAD_MATCH_KEY")
    return tuple(map(_read_param, keys, params))


def _read_param(key: Key, param: Any) -> Match:
    def number(data: bytes) -> int:
        if len(data) != (key.width + 7) // 8:
            raise refusal("table", "BAD_MATCH_KEY")
        return to_number(data, key.width)

    part = getattr(param, key.kind)
    if part is not None and param.type == getattr(standard.BmMatchParamType, key.kind.upper()):
        if key.kind == "valid":
            return int(part.key)
        if key.kind == "exact":
            return number(part.key)
        if key.kind == "ternary":
            return number(part.key) & number(part.mask), number(part.mask)
        if key.kind == "lpm" and 0 <= part.prefix_length <= key.width:
            return number(part.key), part.prefix_length
        if key.kind == "range":
            # An end beyond the field's width, such as 0xffff for a port, includes the highest value.
            low, high = number(part.start), max(number(part.end_), int.from_bytes(part.end_, "big"))
            if low <= high:
                return low, min(high, (1 << key.width) - 1)
    raise refusal("table", "BAD_MATCH_KEY")


def read_priority(options: Any) -> int:
    """Returns the priority in a `BmAddEntryOptions`. The lowest number wins."""
    priority: int = options.priority or 0
    if not 0 <= priority < LOWEST_PRIORITY:
        raise refusal("table", "BAD_MATCH_KEY")
    return priority


def read_rates(rates: Sequence[Any], kind: str) -> tuple[float, int, float, int]:
    """Returns the committed rate and burst, and then the peak ones. Rates are per second.

    `kind` is "table" for a direct meter, whose refusals BMv2 doesn't tell apart, and otherwise "meter".
    """
    if len(rates) != 2:
        code = "BAD_RATES_LIST"
    elif not 0 <= rates[0].units_per_micros <= rates[1].units_per_micros < math.inf:
        code = "INVALID_INFO_RATE_VALUE"
    elif min(rate.burst_size for rate in rates) < 0:
        code = "INVALID_BURST_SIZE_VALUE"
    else:
        committed, peak = (min(rate.units_per_micros * 1e6, 2.0**62) for rate in rates)
        return committed, rates[0].burst_size, peak, rates[1].burst_size
    raise refusal(kind, "ERROR" if kind == "table" else code)


def rate_configs(rates: tuple[float, int, float, int] | None) -> list[Any]:
    """The inverse of `read_rates`. A meter that was never set has no rates."""
    buckets = (rates[:2], rates[2:]) if rates else ()
    return [
        standard.BmMeterRateConfig(round(rate / 1e6, 12), min(burst, 2**31 - 1)) for rate, burst in buckets
    ]
