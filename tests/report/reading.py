"""Ways to read and to work a report's page, and a comparison that several tests look at."""

from tests.scenarios import leaf_spine, scenario

LONG_NAME = "spraying with go-back-n recovery and a much smaller MTU of 1024 bytes"
FLOWS = [{"src": "h0", "dst": "h2", "size": "20KB"}, {"src": "h1", "dst": "h3", "size": "1MB"}]
# Only the small flow finishes in the last two variants, so the mean of their finished flows is by far the lowest.
MISHAPS = scenario(
    leaf_spine(),
    {"name": "bulk", "kind": "flows", "flows": FLOWS},
    variants={
        "healthy": {"switch.balance": "ecmp"},
        LONG_NAME: {"switch.balance": "spray", "nic.recovery": "go-back-n", "nic.mtu": 1024},
        "cut-off": {
            "events": [{"at": "30us", "fail": ["h3", "leaf1"]}],
            "nic.timeout": "20us",
            "nic.retries": 2,
        },
        "stopped": {"stop": "40us"},
    },
)


def cells(page, table, label):
    rows = page.locator("#answer table").nth(table).locator("tbody tr")
    return rows.filter(has=page.get_by_text(label, exact=True)).locator("td").all_text_contents()


def chart(page, section, title):
    page.evaluate("drawing")
    return page.locator(f"#{section} figure", has=page.locator("figcaption", has_text=title)).first


def traces(page, section, title):
    plot = chart(page, section, title).locator(".chart")
    return plot.evaluate("plot => plot.data.map(({name, x, y, z}) => ({name, x, y, z}))")


def slide(page, time_us):
    page.fill("#time", str(page.evaluate("time => sliderTimes().findIndex(stop => stop >= time)", time_us)))


def centres(page, *nodes):
    """Where the first fabric has some nodes, in the window. A host is the circle above its name."""
    graph = page.locator("svg.graph").first
    graph.evaluate("svg => svg.scrollIntoView({block: 'center'})")
    find = """(svg, name) => {
        const text = [...svg.querySelectorAll(":scope > text")].find((each) => each.textContent === name);
        const { x, y, width, height } = text.previousSibling.getBoundingClientRect();
        return [x + width / 2, y + height / 2];
    }"""
    return [graph.evaluate(find, name) for name in nodes]


def beside_link(page, node, peer, pixels):
    """The point of the window that is some pixels right of a link's middle, as seen from `node`."""
    (x, y), (peer_x, peer_y) = centres(page, node, peer)
    dx, dy = peer_x - x, peer_y - y
    share = pixels / (dx**2 + dy**2) ** 0.5
    return x + dx / 2 - dy * share, y + dy / 2 + dx * share
