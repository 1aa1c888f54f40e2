"""From 1,024 ports on, the engine looks into the events that are yet to come."""

from tests.scenarios import leaf_spine, scenario


def test_idle_leaves_change_no_flow(run):
    incast = {"kind": "incast", "dst": "h0", "senders": [f"h{n}" for n in range(16, 64)], "size": "100KB"}
    plans = (scenario(leaf_spine(leaves, 1, 32), incast, switch={"ecn": "none"}) for leaves in (2, 16))
    small, large = map(run, plans)
    assert len(small.ports) < 1024 <= len(large.ports)
    assert large.flows == small.flows
