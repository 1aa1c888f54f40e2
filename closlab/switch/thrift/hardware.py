"""The calls that reach a switch's ports and queues, and not its program."""

import logging
import time
from pathlib import Path
from typing import Any, Protocol

from closlab.engine.chassis import Chassis
from closlab.errors import InputError
from closlab.thrift.wire import refusal, standard

log = logging.getLogger(__package__)


class Hardware(Protocol):
    """A switch's ports and queues. Any thread may call it, with the chassis running. `InputError` refuses a call."""

    def set_queue_depth(self, port: int | None, priority: int | None, packets: int) -> None:
        """Sets how many packets a queue holds. None stands for every port, or for every priority."""

    def set_queue_rate(self, port: int | None, priority: int | None, packets_per_s: int) -> None:
        """Limits a queue's rate, or with 0 lifts the limit. None stands for every port, or for every priority."""

    def add_port(self, port: int, interface: str, pcap: Path | None) -> None:
        """Attaches an interface."""

    def remove_port(self, port: int) -> None:
        """Detaches a port's interface."""

    def ports(self) -> list[tuple[int, str, bool]]:
        """Returns each port's number, its interface, and whether it is up."""


class HardwareCalls:
    """Passes Thrift's calls on to the `Hardware`."""

    def __init__(self, hardware: Hardware, chassis: Chassis) -> None:
        self._hardware = hardware
        self._chassis = chassis

    def set_all_egress_queue_depths(self, packets: int) -> int:
        return self.set_egress_priority_queue_depth(None, None, packets)

    def set_egress_queue_depth(self, port: int, packets: int) -> int:
        return self.set_egress_priority_queue_depth(port, None, packets)

    def set_egress_priority_queue_depth(self, port: int | None, priority: int | None, packets: int) -> int:
        self._hardware.set_queue_depth(port, priority, packets % 2**32)
        return 0

    def set_all_egress_queue_rates(self, packets_per_s: int) -> int:
        return self.set_egress_priority_queue_rate(None, None, packets_per_s)

    def set_egress_queue_rate(self, port: int, packets_per_s: int) -> int:
        return self.set_egress_priority_queue_rate(port, None, packets_per_s)

    def set_egress_priority_queue_rate(
        self, port: int | None, priority: int | None, packets_per_s: int
    ) -> int:
        self._hardware.set_queue_rate(port, priority, packets_per_s % 2**64)
        return 0

    def bm_dev_mgr_show_ports(self) -> list[Any]:
        return [standard.DevMgrPortInfo(*port, {}) for port in sorted(self._hardware.ports())]

    def bm_dev_mgr_add_port(self, interface: str, port: int, pcap: str) -> None:
        try:
            self._hardware.add_port(port, interface, Path(pcap) if pcap else None)
        except InputError as error:
            raise _refused(error) from None

    def bm_dev_mgr_remove_port(self, port: int) -> None:
        try:
            self._hardware.remove_port(port)
        except InputError as error:
            raise _refused(error) from None

    def get_time_elapsed_us(self) -> int:
        with self._chassis.paused():
            return self._chassis.now_ps() // 10**6

    def get_time_since_epoch_us(self) -> int:
        return time.time_ns() // 1000


def _refused(error: InputError) -> Exception:
    log.error("%s", error)  # BMv2's refusal has no room for the cause
    return refusal("device manager", "ERROR")
