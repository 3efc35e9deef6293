import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

import npusim
from npusim.program.findings import Finding, Location
from npusim.report import terminal
from npusim.report.text import plain
from npusim.report.units import microseconds, size
from tests.report.samples import line_of, run_double, run_matmul, run_stuck


def test_a_finding_shows_both_of_its_lines(tmp_path):
    source = tmp_path / "kernel.py"
    source.write_text("first()\n    second(a, b)  # why\n")
    here, there = Location(str(source), 2), Location(str(source), 1)
    finding = Finding("race", "error", "some-rule", "it \x1b[2Jbreaks", here, there, "L1", 1200)
    assert plain(terminal.finding_text(finding, str(tmp_path))).splitlines() == [
        "error[some-rule]: it  [2Jbreaks (1,200 times)",
        "  --> kernel.py:2",
        "    2 | second(a, b)  # why",
        "      | ^^^^^^^^^^^^",
        "  see kernel.py:1",
        "    1 | first()",
        "      | -------",
        "      = the vendor's checker rejects this call by its rule L1",
    ]


def test_a_run_prints_its_summary_with_units_and_the_top_advice():
    run = run_double(blocks=2, tiles=16, tile=1024)
    text = str(run)
    assert text.startswith(f"double on 910B1, 2 blocks: no findings\n  {microseconds(run.time_us)} = ")
    assert f"{2 * 16 * 9} instructions; bottleneck: {run.bottleneck}" in text
    assert re.search(r"GM->UB +128 KiB +0 B", text) and re.search(r"UB +4,096 B +192 KiB", text)
    assert text.count("advice:") == 1 and run.explain().advice[0].message in text
    assert "\x1b" not in text


def test_a_long_run_is_not_scheduled_again_for_advice(monkeypatch):
    monkeypatch.setattr(terminal, "_MOST_FOR_ADVICE", 10)
    monkeypatch.setattr(npusim.Run, "explain", None)
    assert "--explain" in str(run_double())


def test_a_deadlock_has_no_time():
    text = str(run_stuck())
    assert "asc.wait_flag(HardEvent.V_S)" in text and "no time estimate" in text and " us" not in text


def test_an_estimate_says_what_it_did_not_check():
    assert "races and undefined data were not checked" in str(run_matmul())


def test_an_explanation_prints_every_part():
    why = run_double(blocks=2, tiles=16).explain()
    sections = {part.splitlines()[0].split(",")[0]: part for part in str(why).split("\n\n")}
    load = line_of("asc.data_copy(ub")
    assert re.search(rf"\n +{load} +data_copy +mte2 +[\d.]+ us +\d+%", sections["Critical path"])
    assert sum(map(int, re.findall(r"(\d+)%", sections["Critical path"]))) == pytest.approx(100, abs=3)
    assert re.search(r"vec +[\d.]+ us +[\d.]+ us +[\d.]+ us +of waiting +wait_flag MTE2_V", sections["Pipes"])
    assert re.search(rf"{load} +mte2 +32 .* asc.data_copy\(ub, x_gm", sections["Time per line"])
    assert "L2 hit rate: 0%" in str(why)
    assert re.search(r"vector +32,768 op +[\d,]+ Gop/s", sections["Roofline of the whole chip"])
    assert all(advice.message in sections["Advice"] for advice in why.advice) and why.advice


def test_a_kernel_that_does_nothing_can_be_explained():
    assert "launch overhead" in str(run_double(tiles=0).explain())


@pytest.mark.parametrize(
    ("nbytes", "text"),
    [(0, "0 B"), (10239, "10,239 B"), (10240, "10 KiB"), (3 << 19, "1.5 MiB"), (1 << 30, "1 GiB")],
)
def test_sizes(nbytes, text):
    assert size(nbytes) == text


def test_save_writes_the_four_reports(tmp_path):
    pytest.importorskip("plotly")
    run = run_double()
    run.save(
        json=tmp_path / "r.json", trace=str(tmp_path / "t.json"), html=tmp_path / "r.html", csv=tmp_path / "c"
    )
    assert json.loads((tmp_path / "r.json").read_text())["runs"][0]["time_us"] == run.time_us
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert "double" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (tmp_path / "c" / "Memory.csv").is_file()


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({}, "say what to save"),
        ({"json": "a", "trace": "./a"}, "a path of its own"),
        ({"json": "a", "trace": "missing/b"}, "cannot write missing.b"),
    ],
)
def test_save_refuses_and_leaves_nothing(tmp_path, monkeypatch, paths, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(npusim.InputError, match=message):
        run_double().save(**paths)
    assert not list(Path().iterdir())


def test_a_notebook_gets_html_in_which_names_stay_text():
    pytest.importorskip("plotly")
    fragment = replace(run_double(), kernel="<b>double</b>")._repr_html_()
    assert "&lt;b&gt;double" in fragment and "<b>double" not in fragment


def test_fixpipe_s_wait_for_unit_flags_is_told_apart_from_its_work():
    run = run_matmul(m=512, k=64, blocks=1)
    [fixpipe] = (use for use in run.explain().pipes if use.pipe == "fixpipe")
    waiting_us = run.pipe_us["fixpipe"] - fixpipe.busy_us
    assert waiting_us > 0.1
    assert f"fixpipe includes {microseconds(waiting_us)} of waiting for unit flags" in str(run)
    assert "unit flags" not in str(run_double())
