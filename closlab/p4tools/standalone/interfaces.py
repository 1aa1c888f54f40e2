"""The network interfaces behind a switch's ports."""

import errno
import fcntl
import socket
import struct

from closlab.engine.wall import packet_socket
from closlab.errors import InputError

_SOL_PACKET = 263
_PACKET_ADD_MEMBERSHIP = 1
_PACKET_MR_PROMISC = 1
_SIOCGIFFLAGS = 0x8913
_IFF_RUNNING = 0x40
_FLAGS_REQUEST = struct.Struct("16sH22x")  # struct ifreq


def open_interface(name: str) -> socket.socket:
    """Opens a packet socket on an interface, which is promiscuous while the socket is open."""
    try:
        index = socket.if_nametoindex(name)
    except OSError:
        known = ", ".join(each for _, each in socket.if_nameindex())
        raise InputError(f"there is no interface {name!r}; this network namespace has {known}") from None
    try:
        opened = packet_socket(name, outgoing=True)  # as in BMv2; scripts inject frames that way
    except OSError as error:
        remedy = "; run as root or with CAP_NET_RAW" if error.errno in (errno.EPERM, errno.EACCES) else ""
        raise InputError(f"can't open {name}: {error.strerror}{remedy}") from None
    opened.setsockopt(_SOL_PACKET, _PACKET_ADD_MEMBERSHIP, struct.pack("iHH8x", index, _PACKET_MR_PROMISC, 0))
    return opened


def has_link(name: str) -> bool:
    """Whether the interface exists, is up and has a carrier."""
    with socket.socket(socket.AF_UNIX) as asker:
        try:
            answer = fcntl.ioctl(asker, _SIOCGIFFLAGS, _FLAGS_REQUEST.pack(name.encode(), 0))
        except OSError:
            return False
    return bool(_FLAGS_REQUEST.unpack(answer)[1] & _IFF_RUNNING)
