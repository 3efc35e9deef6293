import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import EVENT, PIPE, POS, gm, rules, sync


@asc.jit
def combine(x, y, starts, barrier_every, switch_on):
    row = asc.LocalTensor(x.dtype, POS.VECIN, 0, 16)
    asc.data_copy(row, gm(x), 16)
    sync(EVENT.MTE2_MTE3)
    switch_on(x.dtype)
    for turn, start in enumerate(starts, 1):
        asc.data_copy(gm(y)[start:], row, 16)
        if turn % barrier_every == 0:
            asc.pipe_barrier(PIPE.PIPE_MTE3)
    asc.set_atomic_none()


@pytest.mark.parametrize(
    ("dtype", "starts", "barrier_every", "switch_on", "warns"),
    [
        ("float32", [0, 0, 0], 9, asc.set_atomic_add, True),
        ("float16", [0, 16, 4, 32, 8], 9, asc.set_atomic_add, True),
        ("float32", [0, 0], 9, asc.set_atomic_add, False),
        ("float32", [0, 16, 8], 9, asc.set_atomic_add, False),
        ("float32", [0] * 6, 2, asc.set_atomic_add, False),
        ("int32", [0, 0, 0], 9, asc.set_atomic_add, False),
        ("float32", [0, 0, 0], 9, asc.set_atomic_max, False),
    ],
)
def test_three_unordered_float_adds_to_one_byte(dtype, starts, barrier_every, switch_on, warns):
    x, y = np.ones(16, dtype), np.zeros(64, dtype)
    run = npusim.simulate(combine, x, y, starts, barrier_every, switch_on, blocks=3)
    assert rules(run) == ["unordered-atomic-sum"] * warns
