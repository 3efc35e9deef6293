"""The pages in headless Chromium, driven with real input events over its debugging pipe."""

import json
import os
import select
import shutil
import subprocess
from dataclasses import replace

import pytest

import npusim
from examples.add import add
from npusim.report import html
from npusim.report.html import run_view
from npusim.tuning.results import Search, Trial

pytest.importorskip("jinja2")
pytest.importorskip("plotly")

MARKUP = "</script><a href='x'>a</a><img src=x onerror=alert(1)>"

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe"),
]
pytestmark = pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs Chromium")


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self.process.stdin.close()  # Chromium leaves when the pipe does
        self.process.wait(30)
        self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 60)[0], "Chromium does not answer"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        return message["result"]

    def evaluate(self, expression):
        """Its value, once the page has drawn what is pending."""
        drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        answer = self.call(
            "Runtime.evaluate",
            expression=f"{drawn}.then(() => {expression})",
            awaitPromise=True,
            returnByValue=True,
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_until_drawn(self):
        pending = "article:not([hidden]) :is(.timeline, .space):not([data-ready])"
        while self.evaluate(f"document.querySelector('{pending}') !== null"):
            assert not self.problems

    def open(self, path, width=1280, height=900):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self.receive()
        self.wait_until_drawn()

    def mouse(self, kind, x, y, **params):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **params)

    @property
    def problems(self):
        """Script errors, whatever was blocked, dialogs, and requests that leave the machine."""
        bad = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return [
            event
            for event in self.events
            if event.get("method") in bad
            or event.get("params", {}).get("request", {}).get("url", "").startswith("http")
        ]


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
