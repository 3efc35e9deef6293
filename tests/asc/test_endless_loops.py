"""No loop runs for ever, and a loop with a bound in GM is no poll."""

import inspect
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.asc.frontend import watchdog

LIMITED = npusim.Options(instruction_limit=2000)


def spin(n):
    while n != 0:  # endless
        for _ in range(3):
            n += 1


class Counter:
    def __init__(self, n):
        for _ in range(3):
            for _ in itertools.count():  # endless
                n += 1


@asc.jit
def long_for(n):
    for i in range(n << 20):  # endless
        n += i


@asc.jit
def calls_a_helper(n):
    spin(n)


def stand_still():
    while True: pass  # endless  # noqa: E701  # fmt: skip


@asc.jit
def calls_a_bare_loop(n):
    stand_still()


@asc.jit
def makes_an_object(n):
    Counter(n)


@pytest.fixture(autouse=True)
def _quick_timer(monkeypatch):
    monkeypatch.setattr(watchdog, "_INTERVAL_S", 0.005)


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize(
    ("kernel", "looping"),
    [
        (long_for, long_for.fn),
        (calls_a_helper, spin),
        (calls_a_bare_loop, stand_still),
        (makes_an_object, Counter),
    ],
)
def test_a_loop_that_issues_nothing_is_stopped_at_its_line(kernel, looping, in_thread):
    def launch():
        tracer = sys.gettrace()
        run = npusim.simulate(kernel, 1000, options=LIMITED)
        assert sys.gettrace() is tracer
        return run

    with ThreadPoolExecutor(1) as threads:
        run = threads.submit(launch).result() if in_thread else launch()
    lines, first = inspect.getsourcelines(looping)
    (line,) = (first + at for at, text in enumerate(lines) if "# endless" in text)
    assert [(each.rule, each.location.line) for each in run.findings] == [("runaway", line)]


def test_a_slow_helper_within_the_limit_is_not_stopped():
    def slow():
        for _ in range(1500):
            sum(range(2000))

    @asc.jit
    def kernel():
        for _ in range(2):
            slow()
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    assert npusim.simulate(kernel, options=LIMITED).findings == []


def bound_in_the_test(gm, i=0):
    while i < gm.get_value(0):
        i += asc.get_block_num()


def bound_in_a_variable(gm, i=0, count=1):
    while i < count:
        count = gm.get_value(0)
        i = i + 1


def bound_at_a_break(gm, i=0):
    while True:
        if gm.get_value(0) - i > 0:
            i += 1
        else:
            break


def poll_with_a_timeout(gm, tries=0):
    while tries < 100 and gm.get_value(0) != 4:
        tries += 1


def poll_that_follows_a_counter(gm, seen=0):
    while seen < 4:
        if gm.get_value(0) > seen:
            seen += 1


@pytest.mark.parametrize(
    "read",
    [
        bound_in_the_test,
        bound_in_a_variable,
        bound_at_a_break,
        poll_with_a_timeout,
        poll_that_follows_a_counter,
    ],
)
def test_a_bound_that_another_core_writes_is_a_race_and_a_poll_is_not(read):
    @asc.jit
    def kernel(count):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(count)
        if asc.get_block_idx() == 0:
            gm.set_value(0, 4)
            asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm)
        else:
            read(gm)

    rules = {each.rule for each in npusim.simulate(kernel, np.zeros(16, np.int32), blocks=2).findings}
    assert ("core-race" in rules) == read.__name__.startswith("bound")
