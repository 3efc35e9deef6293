"""A call in a helper is told apart by its callers, in findings and in every report."""

import json
import linecache
import sys

import msgspec
import pytest

import npusim
import npusim.asc as asc
from npusim.program.findings import Finding, Location
from tests.runtime import sync_kit
from tests.runtime.sync_kit import EVENT, gm, mark, only, ramp, sync, ub


def load(dst, address, count=64):
    asc.data_copy(dst, gm(address), count)  # @copy


@asc.jit
def load_second(dst, address):
    load(dst, address)  # @inner


@asc.jit
def add(x, y, waits: asc.ConstExpr = False):
    a, b = ub(0, 64), ub(256, 64)
    load(a, x)  # @first
    sync(EVENT.MTE2_V)
    load_second(b, y)  # @second
    if waits:
        sync(EVENT.MTE2_V)
    asc.add(a, a, b, 64)


def line_of(name):
    lines = linecache.getlines(__file__)
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"# @{name}\n"))


def marks(location):
    return [mark(line) for line in (location, *location.callers)]


@pytest.fixture(scope="module")
def racy():
    return npusim.simulate(add, ramp(64), ramp(64))


def test_a_finding_says_which_call_it_means(racy):
    finding = only(racy, "read-after-write")
    assert marks(finding.related) == ["copy", "inner", "second"]
    assert finding.location.callers == ()
    for text in (str(finding), str(racy)):
        assert f"test_call_chains.py:{line_of('second')}" in text


def test_a_line_in_another_file_is_named_with_that_file(racy):
    (finding,) = racy.findings
    assert f"tensor from {sync_kit.__file__}:" in finding.message
    assert f"(line {line_of('copy')})" in finding.message


@pytest.mark.parametrize("traced", [False, True])
def test_a_generator_is_called_by_the_line_that_resumes_it(traced):
    def loads(x):
        while True:
            yield load(ub(0, 8), x)  # @yield

    @asc.jit
    def kernel(x):
        pending = loads(x)
        next(pending)  # @start
        next(pending)  # @resume

    def tracer(frame, event, _):
        if frame.f_code is load.__code__:
            events.append(event)
            return tracer

    events, usual = [], sys.gettrace()
    sys.settrace(tracer if traced else usual)
    try:
        findings = npusim.estimate(kernel, ramp(64)).findings
    finally:
        sys.settrace(usual)
    assert [marks(it.location) for it in findings] == [
        ["copy", "yield", "start"],
        ["copy", "yield", "resume"],
    ]
    assert events == ["call", "line", "return"] * 2 * traced


def test_different_callers_make_different_findings():
    @asc.jit
    def kernel(x):
        for _ in range(3):
            load(ub(0, 8), x)  # @looped
        load(ub(0, 8), x)  # @last

    found = npusim.estimate(kernel, ramp(64)).errors
    assert [(marks(it.location), it.count) for it in found] == [
        (["copy", "looped"], 3),
        (["copy", "last"], 1),
    ]


def test_each_depth_of_a_recursion_is_a_chain_of_its_own():
    def descend(x, depth):
        load(ub(0, 8), x)
        if depth:
            descend(x, depth - 1)

    found = npusim.estimate(asc.jit(lambda x: descend(x, 2)), ramp(64), blocks=2).errors
    assert [(len(it.location.callers), it.count) for it in found] == [(2, 2), (3, 2), (4, 2)]


def test_time_per_line_follows_the_chain():
    why = npusim.estimate(add, ramp(64), ramp(64), True).explain()
    copies = [marks(line.location) for line in why.lines if line.label == "data_copy"]
    assert sorted(copies) == [["copy", "first"], ["copy", "inner", "second"]]
    assert f"{line_of('copy')} < {line_of('inner')} < {line_of('second')}" in str(why)


def test_an_origin_can_be_asked_before_a_calling_line(racy):
    assert not racy.origin("UB", 256, 32, before=line_of("second")).hops
    assert f"called from line {line_of('second')}" in str(racy.origin("UB", 256, 32))


def test_the_json_and_the_trace_hold_the_chain(racy, tmp_path):
    racy.save(json=tmp_path / "run.json", trace=tmp_path / "trace.json")
    callers = [line_of("inner"), line_of("second")]
    (finding,) = json.loads((tmp_path / "run.json").read_text())["runs"][0]["findings"]
    assert [(it["file"], it["line"]) for it in finding["related"]["callers"]] == [
        (__file__, n) for n in callers
    ]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    chains = [event["args"]["callers"] for event in events if event["name"] == "data_copy"]
    assert chains == [[f"test_call_chains.py:{n}" for n in lines] for lines in ([line_of("first")], callers)]


def test_the_page_shows_the_chain_and_marks_the_calling_line(racy, tmp_path):
    pytest.importorskip("jinja2")
    racy.save(html=tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert f"test_call_chains.py:{line_of('second')}</button></span><code>load_second(b, y)" in page
    assert f'<tr data-line="{line_of("second")}" class="error' in page
    assert f'<tr data-line="{line_of("first")}" class="error' not in page


def test_a_finding_that_was_stored_without_callers_opens():
    stored = {
        "kind": "race",
        "severity": "error",
        "rule": "r",
        "message": "",
        "location": {"file": "k", "line": 3},
    }
    assert msgspec.convert(stored, Finding).location == Location("k", 3, ())
