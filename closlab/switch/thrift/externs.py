"""The calls on registers, counters, meters, value sets and custom CRCs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from closlab.switch.description import Counter, Crc, Meter, Rates, Register, ValueSet
from closlab.switch.p4runtime.state import State
from closlab.switch.thrift.tables import Tables
from closlab.thrift.values import rate_configs, read_rates
from closlab.thrift.wire import refusal, signed, standard, to_bytes, to_number

Cells = TypeVar("Cells", Register, Counter, Meter)


def _array(arrays: Mapping[str, Cells], kind: str, name: str, index: int | None = None) -> Cells:
    """Finds a register, or a counter or meter that isn't direct, and checks any index into it."""
    if name not in arrays or getattr(arrays[name], "table", None):
        raise refusal(kind, f"INVALID_{kind.upper()}_NAME")
    if index is not None and not 0 <= index < arrays[name].size:
        raise refusal(kind, "INVALID_INDEX")
    return arrays[name]


class Externs:
    """One program's externs. Thrift carries a register's low 64 bits, as a signed number."""

    def __init__(self, state: State, tables: Tables) -> None:
        self._tables = tables
        self._state = state
        self._pipeline = state.pipeline
        self._program = state.pipeline.program

    def bm_register_read(self, name: str, index: int) -> int:
        _array(self._program.registers, "register", name, index)
        return signed(self._pipeline.read_register(name, index), 64)

    def bm_register_read_all(self, name: str) -> list[int]:
        register = _array(self._program.registers, "register", name)
        values = self._pipeline.read_registers(name)
        return values if register.width < 64 else [signed(value, 64) for value in values]

    def bm_register_write(self, name: str, index: int, value: int) -> None:
        register = _array(self._program.registers, "register", name, index)
        self._pipeline.write_register(name, index, value % (1 << register.width))

    def bm_register_write_range(self, name: str, start: int, end: int, value: int) -> None:
        register = _array(self._program.registers, "register", name)
        if not 0 <= start <= end <= register.size:
            raise refusal("register", "INVALID_INDEX")
        self._pipeline.write_registers(name, [value % (1 << register.width)] * (end - start), start)

    def bm_register_reset(self, name: str) -> None:
        _array(self._program.registers, "register", name)
        self._pipeline.fill_register(name, 0)

    def bm_counter_read(self, name: str, index: int) -> Any:
        _array(self._program.counters, "counter", name, index)
        packets, byte_count = self._pipeline.read_counter(name, index)
        return standard.BmCounterValue(signed(byte_count, 64), signed(packets, 64))

    def bm_counter_write(self, name: str, index: int, value: Any) -> None:
        _array(self._program.counters, "counter", name, index)
        self._pipeline.write_counter(name, index, value.packets % 2**64, value.bytes % 2**64)

    def bm_counter_reset_all(self, name: str) -> None:
        _array(self._program.counters, "counter", name)
        for index, counts in enumerate(self._pipeline.read_counters(name)):
            if any(counts):
                self._pipeline.write_counter(name, index, 0, 0)

    def bm_meter_get_rates(self, name: str, index: int) -> list[Any]:
        _array(self._program.meters, "meter", name, index)
        return rate_configs(self._pipeline.read_meter(name, index))

    def bm_meter_set_rates(self, name: str, index: int, rates: Sequence[Any]) -> None:
        _array(self._program.meters, "meter", name, index)
        self._pipeline.write_meter(name, index, Rates(*read_rates(rates, "meter")))

    def bm_meter_array_set_rates(self, name: str, rates: Sequence[Any]) -> None:
        if name not in self._program.meters:
            raise refusal("meter", "INVALID_METER_NAME")
        checked = Rates(*read_rates(rates, "meter"))
        self._pipeline.fill_meter(name, checked)
        self._tables.rates_for_new_entries[name] = checked

    def bm_parse_vset_get(self, name: str) -> list[bytes]:
        width = self._value_set(name).width
        return [to_bytes(value, width) for value in self._pipeline.value_set(name)]

    def bm_parse_vset_add(self, name: str, value: bytes) -> None:
        added = to_number(value, self._value_set(name).width)
        self._fill(name, list(dict.fromkeys([*self._pipeline.value_set(name), added])))

    def bm_parse_vset_remove(self, name: str, value: bytes) -> None:
        gone = to_number(value, self._value_set(name).width)
        self._fill(name, [each for each in self._pipeline.value_set(name) if each != gone])

    def bm_parse_vset_clear(self, name: str) -> None:
        self._fill(self._value_set(name).name, [])

    def bm_set_crc16_custom_parameters(self, name: str, config: Any) -> None:
        self._set_crc(name, 16, config)

    def bm_set_crc32_custom_parameters(self, name: str, config: Any) -> None:
        self._set_crc(name, 32, config)

    def bm_set_toeplitz_hash_key(self, name: str, key: bytes) -> None:
        """The built-in switch has no Toeplitz hash, so no program that it runs has a key to set."""
        is_known = name in self._program.layout.calculations
        raise refusal("Toeplitz hash", "WRONG_TYPE_CALCULATION" if is_known else "INVALID_CALCULATION_NAME")

    def _value_set(self, name: str) -> ValueSet:
        if name not in self._program.value_sets:
            raise refusal("parser value set", "INVALID_PARSE_VSET_NAME")
        return self._program.value_sets[name]

    def _fill(self, name: str, values: list[int]) -> None:
        self._pipeline.set_value_set(name, values)
        self._state.follow_value_set(name, values)

    def _set_crc(self, name: str, width: int, config: Any) -> None:
        algorithm = self._program.layout.calculations.get(name)
        if algorithm != f"crc{width}_custom":
            raise refusal("crc", "WRONG_TYPE_CALCULATION" if algorithm else "INVALID_CALCULATION_NAME")
        numbers = (config.polynomial, config.initial_remainder, config.final_xor_value)
        polynomial, initial, final_xor = (number % (1 << width) for number in numbers)
        self._pipeline.set_crc(
            name, Crc(polynomial, initial, final_xor, config.data_reflected, config.remainder_reflected)
        )
