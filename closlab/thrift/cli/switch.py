"""The commands on the switch as a whole: its queues, ports, program and clock."""

from pathlib import Path

from closlab.errors import InputError
from closlab.support.text import read_text
from closlab.thrift.cli.session import COMMANDS, Session, command, find_command
from closlab.thrift.cli.words import integer
from closlab.thrift.outline import LARGEST_JSON, Outline


def _queue(port: str | None, priority: str | None) -> list[int]:
    given = ((port, "egress_port"), (priority, "priority"))
    return [integer(word, what) for word, what in given if word is not None]


@command("PACKETS [PORT [PRIORITY]]", "other")
def set_queue_depth(cli: Session, packets: str, port: str | None = None, priority: str | None = None) -> None:
    """Sets how many packets a queue holds: every queue, one port's, or one priority's of one port."""
    calls = ("set_all_egress_queue_depths", "set_egress_queue_depth", "set_egress_priority_queue_depth")
    queue = _queue(port, priority)
    getattr(cli.switch, calls[len(queue)])(*queue, integer(packets, "nb_pkts"))


@command("PACKETS_A_SECOND [PORT [PRIORITY]]", "other")
def set_queue_rate(cli: Session, rate: str, port: str | None = None, priority: str | None = None) -> None:
    """Limits the rate of queues, which are chosen as for `set_queue_depth`. A rate of 0 lifts the limit."""
    calls = ("set_all_egress_queue_rates", "set_egress_queue_rate", "set_egress_priority_queue_rate")
    queue = _queue(port, priority)
    getattr(cli.switch, calls[len(queue)])(*queue, integer(rate, "rate_pps", 64))


@command("INTERFACE PORT [PCAP]", "other")
def port_add(cli: Session, interface: str, port: str, pcap: str = "") -> None:
    """Attaches an interface."""
    cli.switch.bm_dev_mgr_add_port(interface, integer(port, "port_num"), pcap)


@command("PORT", "other")
def port_remove(cli: Session, port: str) -> None:
    """Detaches a port's interface."""
    cli.switch.bm_dev_mgr_remove_port(integer(port, "port_num"))


@command("", "shows")
def show_ports(cli: Session) -> None:
    """Lists the ports."""
    cli.say(f"{'port #':^10}{'iface name':^20}{'status':^10}extra info\n{'=' * 50}")
    for port in cli.switch.bm_dev_mgr_show_ports():
        extra = "; ".join(map("=".join, port.extra.items()))
        cli.say(f"{port.port_num:^10}{port.iface_name:^20}{'UP' if port.is_up else 'DOWN':^10}{extra}")


@command("", "shows")
def switch_info(cli: Session) -> None:
    """Shows the device id, the Thrift port and the address of the notifications."""
    for name, value in vars(cli.switch.bm_mgmt_get_info()).items():
        cli.say(f"{name:25}: {value}")


@command()
def reset_state(cli: Session) -> None:
    """Empties the tables, profiles, registers, counters, meters and multicast groups."""
    cli.switch.bm_reset_state()


@command("FILE", "other")
def load_new_config_file(cli: Session, path: str) -> None:
    """Loads a BMv2 JSON program. Commands reach it at once, and packets after `swap_configs`."""
    text = read_text(Path(path), LARGEST_JSON)
    outline = Outline(text, path)
    cli.say("Loading new Json config")
    cli.switch.bm_load_new_config(text)
    cli.outline = outline


@command("", "other")
def swap_configs(cli: Session) -> None:
    """Hands the packets to the program that was loaded last."""
    cli.say("Swapping configs")
    cli.switch.bm_swap_configs()


@command("FILE", "other")
def write_config_to_file(cli: Session, path: str) -> None:
    """Saves the switch's program as JSON."""
    try:
        Path(path).write_text(cli.switch.bm_get_config(), encoding="utf-8")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None


@command("", "shows")
def get_time_elapsed(cli: Session) -> None:
    """Shows the microseconds since the switch started."""
    cli.say(str(cli.switch.get_time_elapsed_us()))


@command("", "shows")
def get_time_since_epoch(cli: Session) -> None:
    """Shows the microseconds since 1970."""
    cli.say(str(cli.switch.get_time_since_epoch_us()))


@command("[COMMAND]", "shows")
def help(cli: Session, name: str | None = None) -> None:
    """Lists the commands, or explains one."""
    if name is None:
        cli.say("\n".join(found.usage for _, found in sorted(COMMANDS.items())))
    else:
        found = find_command(name)
        cli.say(f"{found.usage}\n{found.function.__doc__}")
