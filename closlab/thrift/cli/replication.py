"""The commands on multicast groups and mirroring sessions."""

import json
from collections.abc import Sequence

from closlab.errors import InputError
from closlab.thrift.cli.replies import ITEM, SECTION
from closlab.thrift.cli.session import Session, command
from closlab.thrift.cli.words import integer
from closlab.thrift.wire import MAP_SIZE, simple_switch, to_map


def _map(words: Sequence[str], kind: str) -> str:
    numbers = {integer(word, kind) for word in words}
    if not numbers <= set(range(MAP_SIZE)):
        raise InputError(f"a {kind} is a number from 0 to {MAP_SIZE - 1}")
    if len(numbers) < len(words):
        raise InputError(f"a {kind} is listed twice")
    return to_map(numbers)


def _maps(words: Sequence[str]) -> tuple[str, str]:
    bar = words.index("|") if "|" in words else len(words)
    return _map(words[:bar], "port"), _map(words[bar + 1 :], "LAG")


@command("GROUP")
def mc_mgrp_create(cli: Session, group: str) -> None:
    """Creates an empty multicast group."""
    number = integer(group, "multicast group id")
    cli.say(f"Creating multicast group {number}")
    cli.switch.bm_mc_mgrp_create(number)


@command("GROUP")
def mc_mgrp_destroy(cli: Session, group: str) -> None:
    """Deletes a multicast group."""
    number = integer(group, "multicast group id")
    cli.say(f"Destroying multicast group {number}")
    cli.switch.bm_mc_mgrp_destroy(number)


@command("RID PORT... [| LAG...]")
def mc_node_create(cli: Session, rid: str, *words: str) -> None:
    """Creates a node, which makes a copy with this `egress_rid` for each port, and for one port of each LAG."""
    number, (ports, lags) = integer(rid, "rid"), _maps(words)
    cli.say(f"Creating node with rid {number} , port map {ports} and lag map {lags}")
    cli.say(f"node was created with handle {cli.switch.bm_mc_node_create(number, ports, lags)}")


@command("NODE PORT... [| LAG...]")
def mc_node_update(cli: Session, node: str, *words: str) -> None:
    """Replaces a node's ports and LAGs."""
    handle, (ports, lags) = integer(node, "node handle"), _maps(words)
    cli.say(f"Updating node {handle} with port map {ports} and lag map {lags}")
    cli.switch.bm_mc_node_update(handle, ports, lags)


@command("NODE")
def mc_node_destroy(cli: Session, node: str) -> None:
    """Deletes a node."""
    handle = integer(node, "node handle")
    cli.say(f"Destroying node {handle}")
    cli.switch.bm_mc_node_destroy(handle)


@command("GROUP NODE")
def mc_node_associate(cli: Session, group: str, node: str) -> None:
    """Puts a node in a multicast group."""
    number, handle = integer(group, "multicast group id"), integer(node, "node handle")
    cli.say(f"Associating node {handle} to multicast group {number}")
    cli.switch.bm_mc_node_associate(number, handle)


@command("GROUP NODE")
def mc_node_dissociate(cli: Session, group: str, node: str) -> None:
    """Takes a node out of its multicast group."""
    number, handle = integer(group, "multicast group id"), integer(node, "node handle")
    cli.say(f"Dissociating node {handle} from multicast group {number}")
    cli.switch.bm_mc_node_dissociate(number, handle)


@command("LAG PORT...")
def mc_set_lag_membership(cli: Session, lag: str, *words: str) -> None:
    """Sets a LAG's ports."""
    number, ports = integer(lag, "lag index", 16), _map(words, "port")
    cli.say(f"Setting lag membership: {number} <- {ports}")
    cli.switch.bm_mc_set_lag_membership(number, ports)


@command("", "shows")
def mc_dump(cli: Session) -> None:
    """Shows the multicast groups and LAGs."""
    found = json.loads(cli.switch.bm_mc_get_entries())
    nodes, outputs = (
        {each["handle"]: each for each in found[level]} for level in ("l1_handles", "l2_handles")
    )
    cli.say(f"{SECTION}\nMC ENTRIES")
    for group in found["mgrps"]:
        cli.say(f"{ITEM}\nmgrp({group['id']})")
        for handle in group["l1_handles"]:
            rid, output = nodes[handle]["rid"], outputs[nodes[handle]["l2_handle"]]
            cli.say(f"  -> (L1h={handle}, rid={rid}) -> (ports={output['ports']}, lags={output['lags']})")
    lags = (f"lag({lag['id']}) -> ports={lag['ports']}" for lag in found["lags"])
    cli.say("\n".join([SECTION, "LAGS", *lags, SECTION]))


@command("SESSION PORT")
def mirroring_add(cli: Session, session: str, port: str) -> None:
    """Sends a session's clones to a port."""
    config = simple_switch.MirroringSessionConfig(port=integer(port, "egress_port"))
    cli.switch.mirroring_session_add(integer(session, "mirror_id"), config)


@command("SESSION GROUP")
def mirroring_add_mc(cli: Session, session: str, group: str) -> None:
    """Sends a session's clones to a multicast group."""
    config = simple_switch.MirroringSessionConfig(mgid=integer(group, "mgrp"))
    cli.switch.mirroring_session_add(integer(session, "mirror_id"), config)


@command("SESSION")
def mirroring_delete(cli: Session, session: str) -> None:
    """Deletes a mirroring session."""
    cli.switch.mirroring_session_delete(integer(session, "mirror_id"))


@command("SESSION", "shows")
def mirroring_get(cli: Session, session: str) -> None:
    """Shows a mirroring session."""
    config = cli.switch.mirroring_session_get(integer(session, "mirror_id"))
    cli.say(f"MirroringSessionConfig(port={config.port}, mgid={config.mgid})")
