"""A topology: hosts, switches and the links between their ports. It knows nothing of how it runs."""

from dataclasses import dataclass, field, replace
from ipaddress import IPv4Address
from typing import Any

from closlab.settings.base import SettingError, nearest

MOST_PORTS = 500  # the numbers above are the switch's own, such as the CPU's
MOST_ON_LEAF = 254  # the hosts of a /24
MOST_HOSTS = 100_000
MOST_SWITCHES = 65_536  # the /24s of 10.0.0.0/8
MOST_LINKS = 500_000
INNER = -1  # the tier of the switch inside a server


def check_size(hosts: int, switches: int, links: int) -> None:
    """Refuses a topology that is too large, before it is built."""
    counts = {
        "hosts": (hosts, MOST_HOSTS),
        "switches": (switches, MOST_SWITCHES),
        "links": (links, MOST_LINKS),
    }
    for what, (count, most) in counts.items():
        if count > most:
            raise SettingError(f"a fabric has at most {most:,} {what}, and this has {count:,}")


@dataclass(frozen=True)
class Host:
    """The k-th host (from 1) of leaf n is 10.(n div 256).(n mod 256).k.

    Its ports count from 0: first its NIC's, one for each leaf that it is cabled to, then the one into its server.
    """

    name: str
    address: int
    leaf: str  # whose subnet it is in
    server: str | None = None

    @property
    def home(self) -> str:
        """Its server. Without servers, a leaf stands for one."""
        return self.server or self.leaf

    @property
    def ip(self) -> str:
        return str(IPv4Address(self.address))

    @property
    def mac(self) -> str:
        """02:00 and the address."""
        return "02:00:" + self.address.to_bytes(4, "big").hex(":")


@dataclass(frozen=True)
class Switch:
    """Leaves are tier 0, and have a /24 `subnet`."""

    name: str
    tier: int
    subnet: int | None = None


@dataclass(frozen=True)
class Link:
    """The same in both directions."""

    a: str
    a_port: int
    b: str
    b_port: int
    rate_bps: int
    delay_ps: int
    loss: float = 0.0
    dimension: int = 0  # of several shortest paths, a route takes those that begin in the lowest


@dataclass(frozen=True)
class Port:
    """One end of a link."""

    node: str
    number: int
    peer: str
    peer_number: int
    link_index: int


@dataclass
class Topology:
    """Built by adding nodes and links; a switch's ports are numbered from 1 in the order of its links."""

    hosts: dict[str, Host] = field(default_factory=dict)
    switches: dict[str, Switch] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    ports: dict[str, dict[int, Port]] = field(default_factory=dict)
    servers: dict[str, list[str]] = field(default_factory=dict)  # each inner switch's GPUs
    spares: dict[str, int] = field(default_factory=dict)  # switches with no links yet, and their tiers
    is_wired_per_job: bool = False
    loss: float = 0.0  # of each link that is added

    def add_switch(self, name: str, tier: int) -> None:
        """A switch above the leaves."""
        self.switches[name] = Switch(name, tier)
        self.ports[name] = {}

    def add_leaf(self, name: str, number: int, hosts: int, rate_bps: int, delay_ps: int) -> None:
        """A leaf, with its hosts on its first ports."""
        subnet = 10 << 24 | number << 8
        self.switches[name] = Switch(name, 0, subnet)
        self.ports[name] = {}
        for _ in range(hosts):
            self.add_host(name, rate_bps, delay_ps)

    def add_host(self, leaf: str, rate_bps: int, delay_ps: int, name: str | None = None) -> Host:
        """On a leaf's next port, whose number ends its address."""
        subnet = self.switches[leaf].subnet
        assert subnet is not None and len(self.ports[leaf]) < MOST_ON_LEAF
        host = Host(name or f"h{len(self.hosts)}", subnet + len(self.ports[leaf]) + 1, leaf)
        self.hosts[host.name] = host
        self.ports[host.name] = {}
        self.add_link(host.name, leaf, rate_bps, delay_ps)
        return host

    def add_link(self, a: str, b: str, rate_bps: int, delay_ps: int, dimension: int = 0) -> None:
        """Joins the next free ports of two nodes."""
        a_port, b_port = (len(self.ports[node]) + (node in self.switches) for node in (a, b))
        self.ports[a][a_port] = Port(a, a_port, b, b_port, len(self.links))
        self.ports[b][b_port] = Port(b, b_port, a, a_port, len(self.links))
        self.links.append(Link(a, a_port, b, b_port, rate_bps, delay_ps, self.loss, dimension))

    def change_link(self, index: int, **changes: Any) -> None:
        """Gives a link another rate, delay or loss."""
        self.links[index] = replace(self.links[index], **changes)

    def link_of(self, port: Port) -> Link:
        """The link that a port is on."""
        return self.links[port.link_index]

    def host_link(self, host: str) -> Link:
        """A host's first link."""
        return self.link_of(self.ports[host][0])

    def inner_port(self, host: str) -> Port | None:
        """A GPU's port into its server. If the server's NICs are shared, that is its only one."""
        last = self.ports[host][len(self.ports[host]) - 1]
        return last if last.peer in self.servers else None

    def outer_ports(self, host: str) -> list[Port]:
        """Those by which a host reaches other servers."""
        ports = list(self.ports[host].values())
        return ports[:-1] if len(ports) > 1 and self.inner_port(host) else ports

    def ports_toward(self, src: Host, dst: Host) -> list[Port]:
        """Those of `src` by which it sends to `dst`, and is answered."""
        inner = (
            src.server is not None and src.server == dst.server and src != dst and self.inner_port(src.name)
        )
        return [inner] if inner else self.outer_ports(src.name)

    def fabric_ports(self, switch: str) -> list[Port]:
        """A switch's ports that lead to other switches."""
        return [port for port in self.ports[switch].values() if port.peer in self.switches]

    def links_between(self, a: str, b: str, *where: str | int) -> list[int]:
        """The indexes of the links that join two nodes, which a scenario names at `where`."""
        for node in (a, b):
            if node not in self.ports:
                raise SettingError(f"there is no node {node!r}; {nearest(node, self.ports)}", *where)
        found = [port.link_index for port in self.ports[a].values() if port.peer == b]
        if not found:
            raise SettingError(f"no link joins {a} and {b}", *where)
        return found

    def host(self, name: str, *where: str | int) -> Host:
        """The host that a scenario names at `where`."""
        if name not in self.hosts:
            numbered = all(host == f"h{number}" for number, host in enumerate(self.hosts))
            hint = f"the hosts are h0 to h{len(self.hosts) - 1}" if numbered else nearest(name, self.hosts)
            raise SettingError(f"there is no host {name!r}: {hint}", *where)
        return self.hosts[name]
