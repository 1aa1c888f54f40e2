"""The servers through which clients control a switch. They start last, as scripts wait for their ports.

Each library is slow to import, so only a switch that needs it does.
"""

from __future__ import annotations

import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING

from closlab.engine.chassis import Chassis
from closlab.errors import InputError
from closlab.p4tools.standalone.options import Options
from closlab.switch.p4runtime import Service

if TYPE_CHECKING:
    from closlab.switch.thrift.hardware import Hardware

log = logging.getLogger(__package__)


def start_servers(
    service: Service, chassis: Chassis, hardware: Hardware, options: Options, cleanup: ExitStack
) -> None:
    """Starts the Thrift server, and then that of P4Runtime. A switch with P4Runtime can do without Thrift."""
    if options.asks_for_thrift or not options.address:
        _serve_thrift(service, chassis, hardware, options, cleanup)
    elif not options.packet_in:
        try:
            _serve_thrift(service, chassis, hardware, options, cleanup)
        except InputError as error:
            log.warning("%s; this switch has only P4Runtime, unless you give it another --thrift-port", error)
    if options.address:
        _serve_p4runtime(service, options.address, cleanup)


def _serve_thrift(
    service: Service, chassis: Chassis, hardware: Hardware, options: Options, cleanup: ExitStack
) -> None:
    from closlab.switch.thrift.server import serve
    from closlab.thrift.wire import DEFAULT_PORT

    host, port = options.thrift_ip, DEFAULT_PORT if options.thrift_port is None else options.thrift_port
    server = serve(service, chassis, hardware, host, port, options.notifications, options.may_swap)
    print(f"Thrift server was started on {host}:{cleanup.enter_context(server)}", flush=True)


def _serve_p4runtime(service: Service, address: str, cleanup: ExitStack) -> None:
    from closlab.switch.p4runtime.server import serve

    server = cleanup.enter_context(serve([service], address))
    if server.port:
        address = f"{address.rpartition(':')[0]}:{server.port}"
    print(f"Server listening on {address}", flush=True)  # BMv2's words, which scripts look for
