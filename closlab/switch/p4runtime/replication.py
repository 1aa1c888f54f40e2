"""Multicast groups (§9.5.1) and clone sessions (§9.5.2)."""

from collections.abc import Iterable

from closlab.proto import p4r
from closlab.support.status import Code, StatusError
from closlab.switch.p4runtime.codec import (
    DELETE,
    MODIFY,
    PORT_WIDTH,
    check_presence,
    invalid,
    to_bytes,
    to_number,
)
from closlab.switch.pipeline import Pipeline

# What v1model's `mcast_grp`, `egress_rid` and `priority` can hold.
_LAST_GROUP = _LAST_INSTANCE = 0xFFFF
_LAST_CLASS = 7


class Replication:
    """One switch's packet replication engine."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._groups: dict[int, p4r.Entity] = {}
        self._sessions: dict[int, p4r.Entity] = {}

    def write(self, type: int, entry: p4r.PacketReplicationEngineEntry) -> None:
        """Inserts, modifies or deletes a group or a session."""
        kept = p4r.Entity(packet_replication_engine_entry=entry)
        entry = kept.packet_replication_engine_entry
        if _is_group(entry):
            id, entities = entry.multicast_group_entry.multicast_group_id, self._groups
            self._write_group(type, entry.multicast_group_entry)
        else:
            id, entities = entry.clone_session_entry.session_id, self._sessions
            self._write_session(type, entry.clone_session_entry)
        if type == DELETE:
            del entities[id]
        else:
            entities[id] = kept

    def read(self, pattern: p4r.PacketReplicationEngineEntry) -> list[p4r.Entity]:
        """Reads one group or session, or all of that kind for id 0."""
        if _is_group(pattern):
            kind, id, kept = "multicast group", pattern.multicast_group_entry.multicast_group_id, self._groups
        else:
            kind, id, kept = "clone session", pattern.clone_session_entry.session_id, self._sessions
        if id:
            check_presence(MODIFY, id in kept, f"{kind} {id}")
        return _copies([kept[id]] if id else kept.values())

    def everything(self) -> list[p4r.Entity]:
        """All groups and sessions."""
        return _copies([*self._groups.values(), *self._sessions.values()])

    def keep_sessions(self, old: "Replication") -> None:
        """Takes over the record of the sessions that this pipeline has copied from another."""
        self._sessions = old._sessions

    def _write_group(self, type: int, group: p4r.MulticastGroupEntry) -> None:
        id = group.multicast_group_id
        if not 0 < id <= _LAST_GROUP:
            raise invalid(f"a multicast group's id is from 1 to {_LAST_GROUP}, not {id}")
        check_presence(type, id in self._groups, f"multicast group {id}")
        self._pipeline.set_multicast_group(id, None if type == DELETE else _replicas(group.replicas))

    def _write_session(self, type: int, session: p4r.CloneSessionEntry) -> None:
        id = session.session_id
        if not id:
            raise invalid("a clone session's id counts from 1")
        check_presence(type, id in self._sessions, f"clone session {id}")
        if type == DELETE:
            self._pipeline.set_clone_session(id, None)
            return
        if session.class_of_service > _LAST_CLASS:
            raise invalid(f"a class of service is from 0 to {_LAST_CLASS}")
        if session.packet_length_bytes < 0:
            raise invalid("a clone's length can't be negative")
        self._pipeline.set_clone_session(
            id,
            _replicas(session.replicas),
            max_length=session.packet_length_bytes,
            priority=session.class_of_service or None,
        )


def _is_group(entry: p4r.PacketReplicationEngineEntry) -> bool:
    if entry.WhichOneof("type") is None:
        raise invalid("the entry is neither a multicast group nor a clone session")
    return entry.HasField("multicast_group_entry")


def _replicas(replicas: Iterable[p4r.Replica]) -> list[tuple[int, int]]:
    """Returns the (port, instance) pairs in the order in which BMv2 serves them, and makes the messages' ports
    canonical.
    """
    pairs: set[tuple[int, int]] = set()
    for replica in replicas:
        if replica.backup_replicas:
            raise StatusError(Code.UNIMPLEMENTED, "replicas can't have backups")
        port = replica.egress_port
        if replica.HasField("port"):
            port = to_number(replica.port, PORT_WIDTH, "a replica's port")
            replica.port = to_bytes(port)
        if port >> PORT_WIDTH or replica.instance > _LAST_INSTANCE:
            raise invalid(f"there can be no replica {replica.instance} on port {port}")
        if (port, replica.instance) in pairs:
            raise invalid(f"replica {replica.instance} on port {port} is listed twice")
        pairs.add((port, replica.instance))
    return sorted(pairs, key=lambda pair: pair[::-1])


def _copies(entities: Iterable[p4r.Entity]) -> list[p4r.Entity]:
    return [p4r.Entity(packet_replication_engine_entry=e.packet_replication_engine_entry) for e in entities]
