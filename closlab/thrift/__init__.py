"""BMv2's Thrift interface: its declarations, a client, and the commands of its CLI. `switch.thrift` is the server."""
