"""Loading the tests' C++ kernels, and comparing each with its Python twin."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim import ascendc

KERNELS = Path(__file__).with_name("kernels")


@cache
def kernel(file, name):
    """One compilation serves all the kernels of a file that are not templates."""
    return ascendc.load(KERNELS / file, name)


def rules(run):
    return sorted(finding.rule for finding in run.findings)


def line_of(file, mark):
    """The number of the one line that has this text."""
    (number,) = (at for at, line in enumerate((KERNELS / file).read_text().splitlines(), 1) if mark in line)
    return number


def assert_twins(cpp, python, *args, **keywords):
    """Equal bytes, findings and time. The arrays hold the result afterwards, and the C++ run is returned."""
    copies = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
    twin, run = npusim.simulate(python, *copies, **keywords), npusim.simulate(cpp, *args, **keywords)
    for ours, theirs in zip(args, copies, strict=True):
        if isinstance(ours, np.ndarray):
            assert ours.tobytes() == theirs.tobytes()
    assert rules(run) == rules(twin)
    assert run.time_us == pytest.approx(twin.time_us, rel=1e-9)
    return run
