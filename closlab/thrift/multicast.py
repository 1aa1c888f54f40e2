"""BMv2's model of multicast: a group is a list of nodes, and a node is a replication id with ports and LAGs."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from closlab.support.handles import HandlePool
from closlab.thrift.wire import MAP_SIZE, from_map, refusal

Replicas = list[tuple[int, int]]  # each copy's port and replication id

_MOST_NODES = 1 << 16
_LAST_ID = 0xFFFF  # of a group or a replication
_LAST_LAG = 256
_LAG_HASH = 0xFF  # BMv2 picks a LAG's port with this constant, and not by the packet


@dataclass
class _Node:
    rid: int
    ports: list[int]
    lags: list[int]
    group: int | None = None


class Multicast:
    """The calls of the service "simple_pre_lag". `publish` gets each group that changes, with None if it has gone."""

    def __init__(self, publish: Callable[[int, Replicas | None], None]) -> None:
        self.groups: dict[int, list[int]] = {}  # the handles of each one's nodes
        self._nodes: HandlePool[_Node] = HandlePool()
        self._lags: dict[int, list[int]] = {}
        self._publish = publish

    def replicas(self, group: int) -> Replicas | None:
        """The copies that a group makes, in order, or None if there is no such group."""
        if group not in self.groups:
            return None
        replicas = []
        for node in (self._nodes.items[handle] for handle in self.groups[group]):
            lags = filter(None, map(self._lags.get, node.lags))
            ports = [*node.ports, *(members[_LAG_HASH % len(members)] for members in lags)]
            replicas += [(port, node.rid) for port in ports]
        return replicas

    def adopt(self, group: int, replicas: Replicas | None) -> None:
        """Records a group that was changed by other means, with a node for each replication id."""
        for handle in self.groups.pop(group, ()):
            self._nodes.remove(handle)
        if replicas is not None:
            ports: dict[int, list[int]] = {}
            for port, rid in replicas:
                ports.setdefault(rid, []).append(port)
            self.groups[group] = [self._nodes.add(_Node(rid, ports[rid], [], group)) for rid in ports]

    def bm_mc_mgrp_create(self, group: int) -> int:
        if not 0 <= group <= _LAST_ID:
            raise refusal("PRE", "INVALID_MGID")
        self.groups.setdefault(group, [])
        self._changed(group)
        return group

    def bm_mc_mgrp_destroy(self, group: int) -> None:
        if group in self.groups:
            for handle in self.groups.pop(group):
                self._nodes.items[handle].group = None
            self._changed(group)

    def bm_mc_node_create(self, rid: int, port_map: str, lag_map: str) -> int:
        if len(self._nodes.items) >= _MOST_NODES:
            raise refusal("PRE", "TABLE_FULL")
        return self._nodes.add(_Node(rid & _LAST_ID, _numbers(port_map), _numbers(lag_map)))

    def bm_mc_node_update(self, handle: int, port_map: str, lag_map: str) -> None:
        node = self._node(handle)
        node.ports, node.lags = _numbers(port_map), _numbers(lag_map)
        self._changed(node.group)

    def bm_mc_node_destroy(self, handle: int) -> None:
        if (group := self._node(handle).group) is not None:
            self.bm_mc_node_dissociate(group, handle)
        self._nodes.remove(handle)

    def bm_mc_node_associate(self, group: int, handle: int) -> None:
        node, handles = self._node(handle), self._group(group)
        if node.group is not None:
            raise refusal("PRE", "ERROR")
        handles.append(handle)
        node.group = group
        self._changed(group)

    def bm_mc_node_dissociate(self, group: int, handle: int) -> None:
        node, handles = self._node(handle), self._group(group)
        if node.group != group:
            raise refusal("PRE", "ERROR")
        handles.remove(handle)
        node.group = None
        self._changed(group)

    def bm_mc_set_lag_membership(self, lag: int, port_map: str) -> None:
        if not 0 <= lag <= _LAST_LAG:
            raise refusal("PRE", "ERROR")
        self._lags[lag] = _numbers(port_map)
        for group in {node.group for node in self._nodes.items.values() if lag in node.lags}:
            self._changed(group)

    def bm_mc_get_entries(self) -> str:
        nodes = self._nodes.items.items()
        return json.dumps(
            {  # BMv2 tends to list the newest first
                "mgrps": [{"id": id, "l1_handles": each} for id, each in reversed(self.groups.items())],
                "l1_handles": [{"handle": at, "rid": node.rid, "l2_handle": at} for at, node in nodes],
                "l2_handles": [{"handle": at, "ports": node.ports, "lags": node.lags} for at, node in nodes],
                "lags": [{"id": id, "ports": ports} for id, ports in reversed(self._lags.items())],
            }
        )

    def _node(self, handle: int) -> _Node:
        if handle not in self._nodes.items:
            raise refusal("PRE", "INVALID_L1_HANDLE")
        return self._nodes.items[handle]

    def _group(self, group: int) -> list[int]:
        if group not in self.groups:
            raise refusal("PRE", "INVALID_MGRP_HANDLE")
        return self.groups[group]

    def _changed(self, group: int | None) -> None:
        if group is not None:
            self._publish(group, self.replicas(group))


def _numbers(text: str) -> list[int]:
    if len(text.lstrip("0")) > MAP_SIZE or text.strip("01"):
        raise refusal("PRE", "ERROR")
    return from_map(text)
