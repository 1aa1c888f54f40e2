"""Controller apps for router.p4."""

from closlab.controller import App


def route(app, switch, host):
    topology = app.controller.topology
    is_spine = topology.switches[switch.name].tier > 0
    peer = host.leaf if is_spine else host.name if host.leaf == switch.name else "spine0"
    switch.add(
        "MyIngress.routes", {"hdr.ipv4.dst": f"{host.ip}/32"}, "forward", {"port": switch.port_to(peer)}
    )


class Routes(App):
    table = "MyIngress.routes"

    def on_start(self, switch):
        for host in self.controller.topology.hosts.values():
            route(self, switch, host)


class OnDemand(App):
    def __init__(self, controller):
        super().__init__(controller)
        self.unknown = {host.address: host for host in controller.topology.hosts.values()}

    def on_start(self, switch):
        switch.insert(switch.digest_entry("unknown_t"))

    def on_digest(self, switch, digest):
        if host := self.unknown.pop(digest.rows[0]["address"], None):
            route(self, switch, host)
            self.controller.log(switch.name, "learned", host.ip)


class Listener(App):
    def on_routes(self):
        self.controller.log("controller", "heard", f"routes, with {len(self.controller.down)} down")

    def on_link(self, link, up):
        self.controller.log("controller", "heard", link.a)


class Faulty(App):
    def on_start(self, switch):
        self.controller.after(20_000_000, lambda: 1 // 0)
