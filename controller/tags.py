"""What CONGA and ConWeave both need, since their leaves tell each other things in packets (tags.p4)."""

from closlab.blueprint import Blueprint
from closlab.settings.base import SettingError
from closlab.topologies import Topology
from closlab.topologies.addresses import subnet_number
from closlab.topologies.routes import Routes

TAGGING_LEAVES = 1024  # as in sizes.p4
NO_LEAF = 0xFFFF


def leaf_number(topology: Topology, switch: str) -> int:
    """The number by which a switch knows its own hosts' packets."""
    subnet = topology.switches[switch].subnet
    return NO_LEAF if subnet is None else subnet_number(subnet)


def check_tagging(blueprint: Blueprint, switch: str, spines_take_part: bool) -> None:
    """Raises `SettingError` unless every tag that this switch writes is sure to be read and removed.

    Without `spines_take_part`, a switch that has no hosts and no choice of links may have any balancer.
    """
    topology, where = blueprint.topology, blueprint.where(switch, "balance")
    kind = blueprint.switches[switch].settings.balance.kind
    if switch in topology.servers:
        raise SettingError(f"{kind} works between leaves, and not inside a server", *where)
    for port in topology.ports[switch].values():
        if port.peer in topology.hosts or port.peer in topology.servers:
            leaves = {cable.peer for cable in topology.fabric_ports(port.peer)} - topology.servers.keys()
            if len(leaves) > 1:
                raise SettingError(
                    f"{kind} tells a packet's leaves by its addresses, so each host must be on one leaf, "
                    f"and {port.peer} is on {len(leaves)}",
                    *where,
                )
    if TAGGING_LEAVES <= leaf_number(topology, switch) < NO_LEAF:
        raise SettingError(f"{kind} has room for {TAGGING_LEAVES:,} leaves", *where)
    for name, plan in blueprint.switches.items():
        if plan.settings.balance.kind == kind or name in topology.servers:
            continue
        if leaf_number(topology, name) != NO_LEAF:
            who = "every leaf"
        elif spines_take_part:
            who = "every switch between the leaves"
        elif Routes.healthy(topology).groups(name):
            who = "every switch that has a choice of links"
        else:
            continue
        raise SettingError(
            f"{kind} needs {who} to take part, and {name} has {plan.settings.balance.title}", *where
        )
