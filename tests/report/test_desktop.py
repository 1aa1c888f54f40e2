"""The experiment `isolation`, as a reader follows it with a mouse or with the keyboard alone."""

import re
from math import dist

import pytest

import closlab
from tests.report.reading import beside_link, centres, chart, slide, traces
from tests.scenarios import series


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    vary = {"switch.isolation": ["none", "cft"]}
    return closlab.compare("isolation", "virtual", vary=vary, out=tmp_path_factory.mktemp("isolation"))


@pytest.fixture(scope="module")
def page(shared_view, comparison):
    return shared_view(comparison.folder)


def test_the_page_opens_with_the_answer_of_explain_and_links_it_to_the_charts(page, comparison):
    assert page.locator("h2").first.text_content() == "Where the time went"
    plain, isolated = page.locator("#why article").all()
    cause = closlab.explain(comparison.runs[0])["causes"][0]
    first = plain.locator("li").first
    assert cause["kind"] == "pauses" and f"{cause['share']:.0%}{cause['text']}" in first.text_content()
    assert isolated.locator(".culprits li:visible").count() == 0
    first.get_by_text("charts of").click()
    assert traces(page, "series", "leaf1 – h4: queues")[0]["name"] == "leaf1 → h4 q3"
    slide(page, 0)
    first.get_by_text("follow the pauses").click()
    figure = page.locator("#fabric figure").first
    assert figure.locator(".trail .holds").count() == 4 and 0 <= figure.bounding_box()["y"] < 450


def test_the_steps_lead_from_the_full_link_to_the_victims_sender(page, comparison):
    plain, isolated = page.locator("#fabric figure").all()
    steps = [
        re.match(r"By (\d+) µs, (.*?)( in queue|\.)", text) for text in plain.locator("li").all_inner_texts()
    ]
    assert [step[2] for step in steps] == [
        "leaf1 → h4 is full",
        "leaf1 pauses spine0",
        "spine0 pauses leaf0",
        "leaf0 pauses h1",
    ]
    times_us = [int(step[1]) for step in steps]
    assert times_us == sorted(times_us) and times_us[2] < 200 < times_us[3]  # the victim starts at 200
    assert f"{comparison.runs[0].port('h1', 'leaf0')['paused_us']:.4g} µs in all" in steps[3].string
    assert re.match(r"The victim h1 → h5.* took 3\.\d\d times", plain.locator(".victim").inner_text())
    assert "is a victim in none. Here it took 1.00 times" in isolated.locator(".victim").inner_text()
    for step, lit in ((0, 1), (1, 2), (2, 3), (3, 4)):
        plain.locator("li").nth(step).get_by_text("go there").click()
        assert plain.locator(".trail .holds").count() == lit


def test_the_picture_marks_the_victims_path_and_which_end_pauses_which(page):
    graph = page.locator("svg.graph").first
    path = graph.locator(".route path").evaluate_all("paths => paths.map((path) => path.dataset.lane)")
    assert path == ["h1 → leaf0", "leaf0 → spine0", "spine0 → leaf1", "leaf1 → h5"]
    slide(page, 80)  # only leaf1 has begun to pause
    nodes = ("leaf1", "spine0", "h6", "h7", "h1")
    places = dict(zip(nodes, centres(page, *nodes), strict=True))
    corner, sender = graph.bounding_box(), graph.get_by_text("victim's sender").bounding_box()
    assert sender["x"] + sender["width"] / 2 == pytest.approx(places["h1"][0], abs=2)

    def nearest(x, y):
        return min(
            places, key=lambda name: dist(places[name], (corner["x"] + float(x), corner["y"] + float(y)))
        )

    arrows = re.findall(
        r"M([\d.]+),([\d.]+)L([\d.]+),([\d.]+)M", graph.locator(".pausing").get_attribute("d")
    )
    pointed = {(nearest(*arrow[:2]), nearest(*arrow[2:])) for arrow in arrows}
    assert pointed == {("leaf1", "spine0"), ("leaf1", "h6"), ("leaf1", "h7")}


def test_the_tip_follows_the_slider(page, comparison):
    depths = series(comparison.runs[0], "leaf1", 1, "depth")
    slide(page, 0)
    page.mouse.move(*beside_link(page, "leaf1", "h4", 3))
    assert f"queue {depths[0] / 1e3:.3g} KB" in page.inner_text("#tip")
    page.locator("#time").evaluate("slider => slider.focus({preventScroll: true})")
    page.keyboard.press("ArrowRight")
    assert depths[1] > 1.5 * depths[0]
    assert f"queue {depths[1] / 1e3:.3g} KB" in page.inner_text("#tip")


def test_the_keyboard_alone_reaches_a_links_charts(page):
    page.mouse.move(0, 0)
    page.locator("#fabric figure").first.get_by_role("button", name="PNG").focus()
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.matches('svg.graph')")
    for key in ("ArrowDown", "ArrowDown"):  # past spine0's links and leaf0's
        page.keyboard.press(key)
    assert page.inner_text("#tip").startswith("leaf1 → h4")
    page.keyboard.press("Enter")
    assert [trace["name"] for trace in traces(page, "series", "leaf1 – h4: queues")] == ["leaf1 → h4 q3"]
    assert 0 <= page.locator("#series h2").bounding_box()["y"] < 450
    for key in ("Tab", "Tab", "Tab", "End"):  # past the lists of runs and nodes, to the last of leaf1's links
        page.keyboard.press(key)
    assert traces(page, "series", "leaf1 – spine0: pauses")[0]["y"] == ["leaf1 pauses spine0 q3"]
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.matches('svg.graph')")


def test_a_saved_picture_is_named_for_what_it_shows(page):
    def saved(figure):
        with page.expect_download() as download:
            figure.get_by_role("button", name="SVG").click()
        return download.value.suggested_filename

    assert saved(chart(page, "answer", "victim")) == "isolation-victim-completion-us.svg"
    slide(page, 400)
    assert saved(page.locator("#fabric figure").last) == "isolation-cft-seed-1-fabric-by-queue-at-400-us.svg"
    page.mouse.click(*beside_link(page, "leaf1", "h4", 3))
    assert saved(chart(page, "series", "queues")) == "isolation-none-seed-1-leaf1-h4-queues.svg"
    name = page.evaluate("fileName(['../Zürich', '名'.repeat(90) + ' mtu=1024', 'queues'])")
    assert re.fullmatch(r"Zurich-名+-mtu-1024-queues", name) and len(name.encode()) < 250
