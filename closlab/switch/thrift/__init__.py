"""BMv2's Thrift runtime on the built-in switch. It works on the same pipeline as the switch's P4Runtime service."""
