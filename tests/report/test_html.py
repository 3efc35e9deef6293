"""What the pages and fragments hold. test_html_browser.py tests how they behave."""

import base64
import json
import re
import runpy
import sys
import zlib
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from examples.add import add
from examples.matmul import matmul
from npusim.errors import InputError
from npusim.program.findings import Finding, Location
from npusim.report import html
from npusim.report.html.buffers import buffer_maps
from npusim.report.html.lanes import MOST_CORES, packed_timeline
from npusim.report.html.launches import MOST_DETAILED
from npusim.report.html.roofline_plot import roofline_plot
from npusim.report.html.run_view import RunView
from npusim.tuning.results import Search, Trial
from tests.timing.kernels import rows, then
from tests.timing.kernels import run as timed

pytest.importorskip("jinja2")
pytest.importorskip("plotly")

MARKUP = "</script><img src=x onerror=alert(1)>"


class Page(HTMLParser):
    """The elements of a page, and its text outside scripts and styles."""

    def __init__(self, source):
        super().__init__()
        self.tags, self._texts = [], []
        self.feed(source)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self._texts.append(data)

    def count(self, name):
        return sum(tag == name for tag, _ in self.tags)

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


@pytest.fixture
def page_of(tmp_path):
    def written(results, write=html.write_run_page):
        write(tmp_path / "page.html", results)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return written


def run_add(length=65536, tile=1024, blocks=2, **options):
    tensors = [npusim.empty((length,), "float16") for _ in range(3)]
    return npusim.estimate(add, *tensors, length, tile=tile, slots=2, blocks=blocks, **options)


def run_matmul(size=256):
    tensors = [npusim.empty((size, size), "float16") for _ in range(3)]
    return npusim.estimate(matmul, *tensors, size, size, size, blocks=2)


def search_of(trials, **fields):
    return Search(
        **{"kernel": "add", "chip": "910B1", "method": "exhaustive", **fields}, points=9, trials=trials
    )


def unpack(text):
    return zlib.decompress(base64.b64decode(text))


def busy_us(packed):
    """The time of the slices that are work, by pipe, summed over cores."""
    header = json.loads(unpack(packed.header))
    planes = np.frombuffer(unpack(packed.slices), np.uint8).reshape(7, 4, -1).astype(np.int64)
    _, lengths, ops, *_ = (planes * 256 ** np.arange(4)[:, None]).sum(axis=1)
    works = np.array([not (op and op["waits"]) for op in header["ops"]])[ops]
    pipes = np.repeat([lane["pipe"] for lane in header["lanes"]], [lane["count"] for lane in header["lanes"]])
    return {pipe: lengths[works & (pipes == pipe)].sum() * header["tickUs"] for pipe in set(pipes)}


def test_the_verdict_comes_first_and_nothing_is_loaded(page_of):
    run = run_matmul()
    page = page_of([run])
    parts = [
        f"{run.cycles:,} cycles",
        run.bottleneck,
        "Memory hierarchy",
        "Pipe timeline",
        "Buffers",
        "Source",
    ]
    places = [page.text.index(part) for part in [*parts, "Roofline"]]
    assert places == sorted(places)
    assert "asc.mmad(c_l0, a_l0[a_at:], b_l0[b_at:], params)" in page.text
    assert page.values("src") == page.values("href") == []


def test_the_diagram_has_bytes_and_utilisation_on_each_path(page_of):
    page = page_of([run_matmul()])
    assert {"GM->L1", "L1->L0A", "L1->L0B", "L0C->GM", "HBM->L2"} <= set(page.values("data-path"))
    # Each of two cores loads half of A and all of B: 2 * (64 + 128) KiB.
    assert re.search(r"384 KiB \d+% of peak", page.text)


def test_a_line_counts_its_instructions_over_all_cores(page_of):
    text = page_of([run_add()]).text
    assert re.search(r"\d us 64 mte3 \d+ asc\.data_copy_pad\(z_gm", text)  # 65,536 / 1,024 tiles


def test_padding_goes_to_the_tensor_that_receives_it():
    (ub,) = buffer_maps(run_add(length=1024 + 3, blocks=1), 10)
    figures = [(it.start, it.nbytes, it.data, it.padding) for it in ub.allocations]
    assert figures == [(0, 4096, 2054, 26), (4096, 4096, 2054, 26), (8192, 4096, 0, 0)]


def test_tensors_that_overlap_get_rows_and_one_past_the_end_widens_the_map():
    def kernel():
        asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 0, 1024)
        asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 512, 512)
        asc.LocalTensor(asc.uint8, asc.TPosition.VECIN, 1024, 1 << 20)

    (ub,) = buffer_maps(npusim.estimate(asc.jit(kernel)), 10)
    assert [it.row for it in ub.allocations] == [0, 1, 0]
    assert ub.span == 1024 + (1 << 20)


def test_the_roofline_places_the_kernel_under_its_roofs():
    run = run_matmul()
    plot = roofline_plot(run.explain())
    assert plot.unit == "cube"
    assert plot.achieved == pytest.approx(2 * 256**3 / (run.time_us * 1e-6))
    assert plot.roofs[0].intensity == 2 * 256**3 / (2 * 256 * 256 * 2)  # HBM gives A and B once
    assert all(0 < roof.kernel[1] < roof.ridge[1] < 1 for roof in plot.roofs)


@pytest.mark.parametrize("room, summed", [(1_000_000, False), (12_000, True)])
def test_the_timeline_fits_its_room_and_keeps_the_busy_time(room, summed):
    run = run_add(length=1 << 21)
    packed = packed_timeline(run, room)
    assert len(packed) <= room
    assert bool(packed.first_summed) == summed
    busy = busy_us(packed)
    for pipe in ("mte2", "vec", "mte3", "scalar"):
        assert busy[pipe] / 2 == pytest.approx(run.pipe_us[pipe], rel=0.02)


def test_only_so_many_cores_are_drawn():
    packed = packed_timeline(run_add(length=200 * 1024, blocks=200), 1_000_000)
    assert len({lane["core"] for lane in json.loads(unpack(packed.header))["lanes"]}) == MOST_CORES
    assert packed.hidden_cores == 200 - MOST_CORES


def test_a_deadlocked_run_shows_its_findings_traffic_and_source(page_of):
    @asc.jit
    def stuck(x: asc.GlobalAddress):
        x_gm = asc.GlobalTensor()
        x_gm.set_global_buffer(x)
        asc.data_copy(asc.LocalTensor(asc.float16, asc.TPosition.VECIN, 0, 256), x_gm, 256)
        asc.wait_flag(asc.HardEvent.MTE2_V, 0)

    run = npusim.simulate(stuck, np.zeros(256, np.float16))
    for page in (page_of([run]), Page(html.run_fragment(run))):
        assert "did not come to its end" in page.text
        assert "asc.wait_flag(asc.HardEvent.MTE2_V, 0)" in page.text
        assert "GM → UB 512 B" in page.text


def test_a_kernel_that_does_nothing_and_a_script_without_launches(page_of):
    def idle():
        pass

    assert "launch overhead" in page_of(npusim.simulate(asc.jit(idle))).text
    assert "launched no kernel" in page_of([]).text


def test_hundreds_of_launches_lose_no_finding(page_of):
    clean = run_add(length=1024)
    faults = [
        Finding("range", "error", "rule", f"fault number {at}.", Location("k.py", at)) for at in range(1, 31)
    ]
    page = page_of([clean] * 300 + [replace(clean, findings=[fault]) for fault in faults])
    assert "330 launches" in page.text and "1 and 299 alike" in page.text
    assert page.count("article") == MOST_DETAILED
    assert all(fault.message in page.text for fault in faults)


def test_names_and_source_stay_text(page_of, tmp_path):
    script = tmp_path / ("kernel.py" if sys.platform == "win32" else "<img src=x onerror=alert(1)>.py")
    script.write_text(
        f"import npusim.asc as asc\ndef k():\n    asc.set_flag(asc.HardEvent.MTE2_V, 0)  # {MARKUP}\n"
    )
    run = replace(npusim.simulate(asc.jit(runpy.run_path(str(script))["k"])), kernel=MARKUP)
    search = search_of(
        [
            Trial(config={MARKUP: MARKUP}, time_us=1, name=MARKUP),
            Trial(config={}, rule=MARKUP, reason=MARKUP),
        ],
        kernel=MARKUP,
        equivalents={MARKUP: MARKUP},
    )
    pages = [page_of([run, run]), page_of([search, search], html.write_search_page)]
    for page in [*pages, Page(html.run_fragment(run)), Page(html.search_fragment(search))]:
        assert page.count("img") == 0 and page.text.count(MARKUP) >= 2
    assert f"# {MARKUP}" in pages[0].text and Path(script).name in pages[0].text


def test_a_search_is_ranked_with_its_baseline_and_rejections(page_of):
    trials = [Trial(config={"tile": tile}, time_us=1000 / tile) for tile in range(10, 510, 10)]
    trials += [
        Trial(config={"tile": 5}, time_us=200, name="baseline"),
        Trial(config={"tile": 999}, rule="too-big"),
    ]
    fragment = Page(html.search_fragment(search_of(trials)))
    assert re.search(r"1 2\.00 us 500 rules 2 2\.04 us \+2\.0% 490 .* 51 200\.0 us", fragment.text)
    assert "Speed-up 100.00" in fragment.text and "too-big 1 tile=999" in fragment.text
    assert "40 slower tilings" in fragment.text
    space = json.loads(unpack(page_of(search_of(trials), html.write_search_page).values("data-space")[0]))
    assert space["axes"][0]["labels"][:3] == ["5", "10", "20"]
    assert (space["times"][0], space["times"][-1]) == (2, None)


def test_a_list_of_shapes_has_its_totals_and_shares_of_the_roofline(page_of):
    def layer(label, chip, count, **figures):
        return search_of([Trial(config={"tile": 1}, **figures)], label=label, chip=chip, count=count)

    searches = [
        layer("qkv", "910B1", 3, time_us=20, roofline_us=15, bottleneck="mte2"),
        layer("qkv", "950", 3, time_us=10, roofline_us=9),
        layer("head", "910B1", 1, time_us=40, roofline_us=10),
        layer("head", "950", 1, rule="too-big"),
    ]
    text = page_of(searches, html.write_search_page).text
    assert "3 times 20.0 us 60.0 us 75% mte2" in text
    assert "910B1 2 100.0 us 55% 950 2 without the 1 that have no legal tiling 30.0 us 90%" in text
    unrelated = search_of([Trial(config={}, time_us=1)])
    assert "Total" not in page_of([unrelated, unrelated], html.write_search_page).text


def test_a_search_with_no_legal_tiling_says_why(page_of):
    search = search_of([Trial(config={"tile": 1}, rule="too-big", reason="UB is full")])
    text = page_of(search, html.write_search_page).text
    assert "No tiling is legal" in text and "UB is full" in text


def test_a_fragment_is_light_and_styles_only_itself():
    fragment = html.run_fragment(run_matmul())
    assert len(fragment) < 20_000 and Page(fragment).count("script") == 0
    style = re.sub(r"/\*.*?\*/", "", re.search("<style>(.*)</style>", fragment, re.S)[1])
    selectors = [part.strip() for rule in re.findall(r"([^{}]+)\{", style) for part in rule.split(",")]
    assert selectors and all(selector.startswith(".npusim") for selector in selectors)


def test_without_the_extra_a_page_is_refused_and_a_notebook_gets_text(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    run = replace(run_add(), kernel=MARKUP)
    with pytest.raises(InputError, match=r"needs jinja2: pip install 'npusim\[html\]'"):
        html.write_run_page(tmp_path / "page.html", [run])
    assert not list(tmp_path.iterdir())
    search = search_of([Trial(config={"tile": 1}, time_us=1)], kernel=MARKUP)
    for fallback in (Page(html.run_fragment(run)), Page(html.search_fragment(search))):
        assert [tag for tag, _ in fallback.tags] == ["pre"] and MARKUP in fallback.text


def test_a_screened_search_counts_its_legal_tilings_and_names_its_values():
    trials = [Trial(config={"rounding": it}, time_us=1.0) for it in (min, max)]
    search = Search(kernel="add", chip="910B1", method="screened", points=200, excluded=7, trials=trials)
    fragment = html.search_fragment(search)
    assert "of 193 legal tilings screened" in fragment and "built-in" not in fragment


def test_launches_that_differ_only_in_shape_each_show_theirs(page_of):
    def launch(*shape):
        tensors = [npusim.empty(shape, "float16") for _ in range(3)]
        return npusim.estimate(add, *tensors, 4096, tile=1024, slots=2)

    text = page_of([launch(4, 1024), launch(4096)]).text
    assert "x 4 \N{MULTIPLICATION SIGN} 1,024 float16" in text and "x 4,096 float16" in text


def test_the_bytes_of_l2_are_reconciled_with_the_arrows(page_of):
    # 64 rows of 32 B each take a sector of 128 B.
    text = page_of(timed(rows(32, 1024))).text
    assert "The cores move 2,048 B to and from GM. L2 counts 6,144 B more, as it moves whole sectors" in text
    assert "Of that, 2,048 B bypasses L2." in page_of(timed(rows(32, 1024), bypass=True)).text


def test_no_line_is_busy_or_blocked_for_longer_than_the_task():
    run = run_matmul()
    lines = [line for rows in RunView(run).listing.files.values() for _, line in rows if line]
    assert max(max(line.busy_us, line.waiting_us) for line in lines) < run.time_us


def marked(kernel, *arguments, **launch):
    view = RunView(npusim.simulate(asc.jit(kernel), *arguments, **launch))
    return {it.rule: mark for it, mark in zip(view.findings, view.marks, strict=True)}


def test_a_race_is_marked_at_the_turn_and_the_bytes_where_it_happens():
    def kernel(x):
        ub = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 1024, 1024)
        for turn in range(4):
            asc.data_copy(ub[turn * 64 :], in_gm(x), 64)
            if turn != 2:
                then("MTE2_V")
            asc.abs(ub[512 + turn * 64 :], ub[turn * 64 + 8 :], 16)

    marks = marked(kernel, np.ones(64, np.float32))
    mark = marks["read-after-write"]
    assert (mark.records, mark.labels) == (((0, 9), (0, 8)), ("abs", "data_copy"))  # four records to a turn
    assert (mark.memory, mark.start, mark.end) == ("UB", 1024 + 136 * 4, 1024 + 152 * 4)


def test_other_faults_are_marked_at_the_call_that_has_them():
    def kernel(x, y):
        ub, other = (asc.LocalTensor(asc.float32, asc.TPosition.VECIN, at, 64) for at in (0, 1024))
        for turn in range(3 * asc.get_block_idx()):
            asc.data_copy(ub, in_gm(x)[turn * 64 :], 64)  # x ends within the third tile
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if asc.get_block_idx():
            asc.data_copy(in_gm(y), other, 16)
            asc.duplicate(ub[32:], 0.0, 64)

    marks = marked(kernel, np.ones(160, np.float32), np.ones(16, np.float32), blocks=2)
    places = {rule: (mark.records, mark.memory, mark.start, mark.end) for rule, mark in marks.items()}
    assert places["gm-out-of-bounds"] == (((1, 4),), "x", 512, 768)
    assert places["undefined-output"] == (((1, 6),), "UB", 1024, 1088)
    assert places["out-of-bounds"] == (((1, 7),), "UB", 128, 384)
