"""The commands of BMv2's `simple_switch_CLI`. Their replies are the same as its, since scripts read them."""

from closlab.thrift.cli import externs, profiles, replication, switch, tables
from closlab.thrift.cli.session import COMMANDS, Session

__all__ = ["COMMANDS", "Session", "externs", "profiles", "replication", "switch", "tables"]
