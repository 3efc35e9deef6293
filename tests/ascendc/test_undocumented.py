"""What production kernels rely on, though the manual does not promise it."""

import numpy as np

import npusim
from tests.ascendc.kit import kernel, rules


def test_undocumented_names_and_a_tbuf_used_as_a_queue():
    y = np.zeros(64, np.float32)
    assert rules(npusim.simulate(kernel("undocumented.asc", "names"), y, False)) == []
    assert y.tolist() == [2.0] * (3 + 3 + 2) + [1.0] * 56
