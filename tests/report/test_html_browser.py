"""The pages in headless Chromium, driven with real input events."""

import os
from dataclasses import replace

import pytest

import npusim
from benchmarks.chromium import CHROMIUM, Browser
from examples.add import add
from npusim.report import html
from npusim.report.html import run_view
from npusim.tuning.results import Search, Trial

pytest.importorskip("jinja2")
pytest.importorskip("plotly")

MARKUP = "</script><a href='x'>a</a><img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs Chromium")


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(chromium, tmp_path):
    def opened(write, results, width=1280):
        write(tmp_path / "page.html", results)
        chromium.open(tmp_path / "page.html", width)
        return chromium

    yield opened
    assert chromium.problems == []


def run_add(length=65536):
    tensors = [npusim.empty((length,), "float16") for _ in range(3)]
    return npusim.estimate(add, *tensors, length, tile=4096, slots=2, blocks=2)


def shown_us(browser):
    start, _, _, end, _ = browser.evaluate("document.querySelector('output').value").split()
    return float(start), float(end)


def first_lane(browser):
    """A point in the first core's mte2 lane, under the axis and two charts, late in the task."""
    browser.evaluate("document.querySelector('canvas').scrollIntoView({block: 'center'})")
    box = browser.evaluate("document.querySelector('canvas').getBoundingClientRect().toJSON()")
    return box["left"] + 0.6 * box["width"], box["top"] + 24 + 2 * 30 + 9


def test_the_timeline_zooms_pans_and_fits(show):
    run = run_add()
    browser = show(html.write_run_page, [run])
    picture = "document.querySelector('canvas').toDataURL()"
    whole, before = shown_us(browser), browser.evaluate(picture)
    assert whole == pytest.approx((0, run.time_us), abs=0.01)
    browser.evaluate("document.querySelector('[aria-label=\"Zoom in\"]').click()")
    assert shown_us(browser) == pytest.approx((run.time_us / 4, run.time_us * 3 / 4), abs=0.01)
    assert browser.evaluate(picture) != before

    x, y = first_lane(browser)
    browser.mouse("mouseWheel", x, y, deltaX=0, deltaY=-100, modifiers=2)  # with Ctrl
    start, end = shown_us(browser)
    assert end - start < run.time_us * 0.4
    for kind, at in (("mousePressed", x), ("mouseMoved", x - 200), ("mouseReleased", x - 200)):
        browser.mouse(kind, at, y, button="left", buttons=1)
    assert shown_us(browser)[0] > start

    browser.call("Input.dispatchKeyEvent", type="keyDown", key="0")
    assert shown_us(browser) == whole


def test_a_slice_names_its_bytes_and_leads_to_its_line(show):
    browser = show(html.write_run_page, [run_add()])
    x, y = first_lane(browser)
    browser.mouse("mouseMoved", x, y)
    tooltip = browser.evaluate("document.querySelector('.tooltip').textContent").splitlines()
    assert tooltip[:2] == ["data_copy_pad", "GM->UB, 8,192 B"]
    for kind in ("mousePressed", "mouseReleased"):
        browser.mouse(kind, x, y, button="left", clickCount=1, modifiers=1)  # with Alt
    assert tooltip[-1] in browser.evaluate("document.querySelector('.source .chosen').textContent")
    assert tooltip[-1].startswith("asc.data_copy_pad(")


def test_a_timeline_without_room_shows_busy_time(show, monkeypatch):
    monkeypatch.setattr(run_view, "TIMELINE_BYTES", 2000)
    browser = show(html.write_run_page, [run_add(1 << 21)])
    browser.mouse("mouseMoved", *first_lane(browser))
    assert "% busy" in browser.evaluate("document.querySelector('.tooltip').textContent")


def test_launches_are_chosen_and_sorted_on_a_narrow_screen(show):
    browser = show(html.write_run_page, [run_add(), replace(run_add(8192), kernel=MARKUP)], width=400)
    titles = "[...document.querySelectorAll('article:not([hidden]) h2')].map(it => it.textContent)"
    assert browser.evaluate(titles) == ["add"]
    browser.evaluate("document.querySelector('a[href=\"#launch-2\"]').click()")
    browser.wait_until_drawn()
    assert browser.evaluate(titles) == [MARKUP]
    browser.evaluate("document.querySelectorAll('.sortable th')[4].click()")
    assert browser.evaluate("document.querySelector('.sortable td').textContent.trim()") == "2"
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth && !document.images.length")


def test_the_space_is_plotted_and_its_labels_stay_text(show):
    trials = [
        Trial(config={"tile": tile, MARKUP: order}, time_us=100 / tile + len(order), bottleneck=MARKUP)
        for tile in (1, 2, 4)
        for order in ("<b>rows</b>", "columns")
    ]
    search = Search(kernel="add", chip="910B1", method="exhaustive", points=6, trials=trials)
    browser = show(html.write_search_page, search)
    assert (
        browser.evaluate("document.querySelectorAll('.plot .scatterlayer .point').length") == 6 + 1
    )  # the star
    labels = browser.evaluate("[...document.querySelectorAll('.plot text')].map(it => it.textContent)")
    assert {MARKUP, "<b>rows</b>", "time (us)", "32"} <= set(labels)
    assert browser.evaluate("document.querySelectorAll('.plot a, img').length") == 0
