"""Warnings for kernels that the real pyasc refuses, or for which it computes something else."""

import inspect

import numpy as np
import pytest

import npusim
import npusim.asc as asc

DEBUG = False
ASKED = npusim.Options(portability=True)


@asc.jit
def scaled(value, factor: asc.ConstExpr):
    return value * factor


@asc.jit
def clamped(value):
    return min(value, 3)


@asc.jit
def refused_syntax(x, n):
    for i in range(n):
        if i == 1:
            continue  # pyasc-refuses
        if i == 2:
            break  # pyasc-refuses
    _ = [k for k in range(2)]  # noqa: C416  # pyasc-refuses
    _ = 0 < n < 9  # pyasc-refuses
    _ = n > 0 and n > 1 and n > 2  # pyasc-refuses
    _ = n**2  # pyasc-refuses
    _ = ~n  # pyasc-refuses
    _ = abs(n)  # pyasc-refuses
    assert n > 0  # pyasc-refuses
    for _ in (1, 2):  # pyasc-refuses
        pass
    if n > 0:
        return  # pyasc-refuses


@asc.jit
def refused_scopes(x, n):
    total = 0
    for i in range(n):
        total = total + i  # pyasc-refuses
        last = i
    if n > 0:
        n = 0  # pyasc-refuses
    _ = last  # pyasc-refuses


@asc.jit
def other_results(x, n):
    _ = n * 1.5  # pyasc-mixed-types
    _ = 1.0 / n  # pyasc-mixed-types
    _ = n >= 4.5  # pyasc-mixed-types
    _ = n * 2**30  # pyasc-int32-overflow
    for _ in range(n, 0, -1):  # pyasc-descending-range
        pass
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)  # pyasc-cache-modes
    scaled(n, 2)
    scaled(n, 3)  # pyasc-compiled-once


@asc.jit
def portable(x, n):
    total = asc.number(0, asc.int32)
    for i in range(n):
        part = i * (4 / 2)
        total += part / 2 + 2**3
    for k in asc.static_range(3, 0, -1):
        part = scaled(n, 2) + k
    if DEBUG:
        print(part)
    if DEBUG:
        return
    assert len([1, 2]) == 2
    _ = n > 0.5
    _ = n.cast(asc.float32) * 1.5
    _ = n.cast(asc.int64) * 2**30
    while (n > 0 and total > 0) and n < 9:
        n -= 1


@pytest.mark.parametrize(
    "kernel", [refused_syntax, refused_scopes, other_results, portable], ids=lambda k: k.__name__
)
def test_the_marked_lines_and_no_others_are_reported(kernel):
    lines, first = inspect.getsourcelines(kernel.fn)
    marked = {
        (first + at, line.split("# ")[-1].strip()) for at, line in enumerate(lines) if "# pyasc-" in line
    }
    run = npusim.estimate(kernel, np.zeros(1), 4, options=ASKED)
    assert {(finding.location.line, finding.rule) for finding in run.findings} == marked
    assert all((finding.kind, finding.severity) == ("portability", "warning") for finding in run.findings)
    assert npusim.estimate(kernel, np.zeros(1), 4).findings == []


def test_device_functions_are_checked_too():
    @asc.jit
    def kernel(n):
        clamped(n)

    (finding,) = npusim.estimate(kernel, 4, options=ASKED).findings
    assert finding.location.line == clamped.fn.__code__.co_firstlineno + 2
    assert finding.message == "the real pyasc refuses the builtin min"


def test_a_wide_python_integer_argument_would_wrap():
    @asc.jit
    def kernel(n):
        pass

    def rules(n):
        return [finding.rule for finding in npusim.estimate(kernel, n, options=ASKED).findings]

    assert (rules(2**31 - 1), rules(2**31), rules(np.int64(2**31))) == ([], ["pyasc-int32-overflow"], [])


def test_asking_changes_no_result():
    @asc.jit
    def kernel(out: asc.ConstExpr, n):
        values = [
            n / 2,
            n * 1.5,
            (0 - n) % 4,
            scaled(n, 2),
            scaled(n, 3),
            n.ceildiv(2),
            n << 1,
            n & 3,
            n < 7.5,
        ]
        alias = out
        alias += values

    plain, checked = [], []
    npusim.estimate(kernel, plain, 7)
    npusim.estimate(kernel, checked, 7, options=ASKED)
    assert plain == checked == [3, 10.5, -3, 14, 21, 4, 14, 3, True]
