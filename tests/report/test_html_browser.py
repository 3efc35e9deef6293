"""The pages in headless Chromium, driven with real input events."""

import os
import re
from dataclasses import replace

import pytest

import npusim
from benchmarks.chromium import CHROMIUM, Browser
from examples.add import add
from npusim.report import html
from npusim.report.html import run_view
from npusim.tuning.results import Search, Trial
from tests.report.samples import line_of, run_double, run_matmul
from tests.timing import advised
from tests.timing.kernels import loads
from tests.timing.kernels import run as timed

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
    def opened(write, results, width=1280, scheme="light"):
        write(tmp_path / "page.html", results)
        chromium.open(tmp_path / "page.html", width, scheme=scheme)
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
    """A point in the first core's mte2 lane, under the axis, two charts and the scalar lane, late in the task."""
    browser.evaluate("document.querySelector('canvas').scrollIntoView({block: 'center'})")
    box = browser.evaluate("document.querySelector('canvas').getBoundingClientRect().toJSON()")
    return box["left"] + 0.6 * box["width"], box["top"] + 24 + 2 * 30 + 18 + 9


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
    browser.click(x, y, modifiers=1)  # with Alt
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
    browser.evaluate("document.querySelectorAll('.sortable th')[5].click()")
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


TIMELINE = "document.querySelector('.timeline').timeline"


def details(browser):
    rows = "[...document.querySelectorAll('.details dt')].map(it => [it.textContent, it.nextSibling.textContent])"
    return dict(browser.evaluate(rows))


def click_work(browser, core, pipe, number):
    """Clicks the middle of that instruction of a lane, and gives what the page then says."""
    browser.evaluate("document.querySelector('canvas').scrollIntoView({block: 'center'})")
    x, y = browser.evaluate(f"""(timeline => {{
        const lane = timeline.lanes.find(it => it.core === {core!r} && it.pipe === {pipe!r});
        const at = [...lane.ops.keys()].filter(at => !lane.op(at).waits)[{number}];
        const box = timeline.canvas.getBoundingClientRect();
        return [box.left + timeline.x((lane.starts[at] + lane.ends[at]) / 2), box.top + timeline.y(lane)];
    }})({TIMELINE})""")
    browser.click(x, y)
    return details(browser)


def test_a_clicked_slice_says_what_it_waited_for(show):
    browser = show(html.write_run_page, run_double())
    said = click_work(browser, "vector core 1", "mte2", 1)
    assert (said["Core"], said["Argument"]) == ("vector core 1, mte2", "x")
    assert (
        said["Source"] == f"samples.py:{line_of('data_copy(ub, x_gm')} asc.data_copy(ub, x_gm[start:], tile)"
    )
    wait, set_ = (f"samples.py:{line_of(f'{call}_flag(HardEvent.MTE3_MTE2)')}" for call in ("wait", "set"))
    assert re.search(
        f"at wait_flag MTE3_MTE2 id 0 at {wait}.* mte3 of this core: set_flag .* at {set_}", said["Wait"]
    )
    assert said["Memory"].startswith("Its bytes came from HBM.")

    browser = show(html.write_run_page, advised.row_sums())
    said = click_work(browser, "vector core 0", "mte2", 3)
    assert re.search(
        "issued late: the scalar pipe was held by wait_flag V_S.* vec of this core", said["Wait"]
    )
    assert "kernels.py" in said["Called from"]

    browser = show(html.write_run_page, timed(loads(4, passes=2), blocks=48))
    missed, hit = (click_work(browser, "vector core 0", "mte2", number) for number in (2, 6))
    assert missed["Wait"].startswith("It did not wait") and "lost to HBM bandwidth" in missed["Memory"]
    assert hit["Memory"].startswith("L2 held its bytes.")


def test_a_full_queue_shows_on_the_scalar_lane(show):
    browser = show(html.write_run_page, timed(loads(200, 512)))
    labels = browser.evaluate(
        f"[...new Set([...{TIMELINE}.lanes[0].ops].map(op => {TIMELINE}.header.ops[op].label))]"
    )
    assert labels == ["issuing", "waiting for room in the MTE2 queue"]


def test_a_finding_leads_to_its_slices_its_bytes_and_its_line(show):
    browser = show(html.write_run_page, run_double(fenced=False), width=800)
    for side, call in enumerate(("muls", "data_copy")):
        browser.evaluate(f"document.querySelector('.finding [data-side=\"{side}\"]').click()")
        assert details(browser)["Instruction"].startswith(call)
    reds = f"""(pixels => pixels.filter((red, at) => at % 4 === 0 && red === 0xc0 && pixels[at + 1] === 0x26).length)(
        {TIMELINE}.pen.getImageData(0, 0, 700, 200).data)"""
    assert browser.evaluate(reds) > 200
    browser.evaluate("document.querySelector('.finding .links .link:last-child').click()")
    assert browser.evaluate("document.querySelector('.map .mark.chosen').title") == "error 1"
    assert "bytes 256 to 4,351" in browser.evaluate("document.querySelector('.marked').textContent")
    browser.evaluate("document.querySelector('.finding .excerpt .link').click()")
    assert "asc.muls(ub, ub" in browser.evaluate("document.querySelector('.source .chosen').textContent")


def drawn(browser, method):
    """The arguments of each call of one of the timeline's methods, in one frame."""
    return browser.evaluate(f"""(timeline => {{
        const calls = [];
        timeline.{method} = (...given) => calls.push(given);
        timeline.draw();
        delete timeline.{method};
        return calls;
    }})({TIMELINE})""")


def test_a_cube_core_is_shown_with_its_vector_cores_and_their_hand_overs(show):
    browser = show(html.write_run_page, advised.handed_over(1))
    assert browser.evaluate(f"{TIMELINE}.select.options[1].text") == "cube core 0 with its vector cores"
    browser.evaluate(f"({TIMELINE}.select.selectedIndex = 1, {TIMELINE}.select.onchange())")
    arrows = [(slice_["note"]["core"], slice_["core"]) for slice_, _ in drawn(browser, "drawArrow")]
    assert (
        arrows.count(("cube core 0", "vector core 0.0"))
        == arrows.count(("cube core 0", "vector core 0.1"))
        == 12
    )
    assert "fixpipe of cube core 0" in click_work(browser, "vector core 0.1", "mte2", 2)["Wait"]


def test_the_name_of_a_core_stays_in_view_while_its_rows_do(show):
    browser = show(html.write_run_page, run_double(blocks=16))
    browser.evaluate(f"{TIMELINE}.scroller.scrollTop = 18 * (4 * 2 + 2)")  # four lanes to a core
    top = browser.evaluate(f"{TIMELINE}.top")
    names = [text for text, _, y, *_ in drawn(browser, "write") if "core" in str(text) and y > top]
    assert names[:2] == ["vector core 2", "vector core 3"]


def wide_search():
    keys = [f"a_long_parameter_{at}" for at in range(12)]
    trials = [
        Trial(config=dict.fromkeys(keys, size) | {"order": "mn"}, time_us=900 / size)
        for size in (64, 128, 32)
    ]
    return Search(kernel="add", chip="910B1", method="sampled", points=992, trials=trials)


def assert_fits_and_follows(browser, scheme):
    cut_off = """(document.querySelectorAll('details').forEach(it => it.open = true),
        [document.documentElement, ...document.querySelectorAll('.scroll, section')]
        .filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.textContent.slice(0, 80)))"""
    assert browser.evaluate(cut_off) == []
    colours = "(it => [it.backgroundColor, it.color])(getComputedStyle(document.querySelector('section')))"
    paper, ink = (int(re.search(r"\d+", colour)[0]) for colour in browser.evaluate(colours))
    assert (paper < 60 < 200 < ink) if scheme == "dark" else (ink < 60 < 200 < paper)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_nothing_is_cut_off_at_800_pixels_and_the_colours_follow_the_system(show, scheme):
    browser = show(html.write_run_page, [run_matmul(), run_add()], width=800, scheme=scheme)
    assert_fits_and_follows(browser, scheme)
    canvas_red = browser.evaluate(f"{TIMELINE}.pen.getImageData(2, 30, 1, 1).data[0]")
    assert (canvas_red < 60) == (scheme == "dark")


def test_a_wide_ranking_fits_is_sorted_from_the_keyboard_and_has_its_rows_copied(show):
    search = wide_search()
    browser = show(html.write_search_page, search, width=800, scheme="dark")
    assert_fits_and_follows(browser, "dark")
    assert "The 3 timed tilings" in browser.evaluate("document.querySelector('.plot').textContent")
    browser.evaluate(
        "[...document.querySelectorAll('th button')].find(it => it.textContent.endsWith('_0')).focus()"
    )
    browser.call("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)
    assert browser.evaluate(
        "[...document.querySelectorAll('tbody [data-label=rank]')].map(it => +it.textContent)"
    ) == [3, 2, 1]
    browser.evaluate("navigator.clipboard.writeText = async text => { window.copied = text; }")
    browser.evaluate("document.querySelector('[data-copy]').click()")
    assert eval(f"dict({browser.evaluate('window.copied')})") == search.ranked[2].config
