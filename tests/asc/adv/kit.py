"""Runs a library call on arrays, between copies from and to GM."""

import numpy as np
import pytest

import npusim
from npusim import asc

OLD, NEW = "910B1", "950PR_9589"
on_both = pytest.mark.parametrize("chip", [OLD, NEW])
adv = asc.adv


def noise(shape, dtype="f4", seed=0, low=-3, high=3):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def launch(body, results, sources, chip=OLD):
    """`body` gets UB tensors: one that holds nothing for each result, and then one for each source."""

    def kernel(*addresses):
        pipe, pairs = asc.TPipe(), []
        for address, array in zip(addresses, (*results, *sources), strict=True):
            gm, space = asc.GlobalTensor(), asc.TBuf(asc.TPosition.VECCALC)
            gm.set_global_buffer(address)
            pipe.init_buffer(space, array.nbytes)
            pairs.append((gm, space.get(gm.dtype), asc.DataCopyExtParams(1, array.nbytes)))
        for gm, local, params in pairs[len(results) :]:
            asc.data_copy_pad(local, gm, params, asc.DataCopyPadExtParams(gm.dtype))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        body(*(local for _, local, _ in pairs))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for gm, local, params in pairs[: len(results)]:
            asc.data_copy_pad(gm, local, params)

    arrays = (*results, *sources)
    spare = [np.zeros(1, "f4") for _ in range(10 - len(arrays))]
    return npusim.simulate(_entry, kernel, len(arrays), *arrays, *spare, chip=chip)


@asc.jit
def _entry(kernel: asc.ConstExpr, count: asc.ConstExpr, a, b, c, d, e, f, g, h, i, j):
    kernel(*(a, b, c, d, e, f, g, h, i, j)[:count])


def check(body, expected, *sources, chip=OLD, tolerance=1e-5):
    """The results equal `expected`, which is an array or a list of them, and nothing is found wrong."""
    expected = expected if isinstance(expected, list) else [expected]
    results = [np.zeros(each.shape, each.dtype) for each in expected]
    run = launch(body, results, sources, chip)
    assert not [finding for finding in run.findings if finding.kind != "portability"]
    for result, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind in "iub" or not tolerance:
            np.testing.assert_array_equal(result, wanted)
        else:
            np.testing.assert_allclose(result.astype("f8"), wanted.astype("f8"), tolerance, tolerance)
    return run


def rules(body, result, *sources, chip=OLD):
    return {finding.rule for finding in launch(body, [result], sources, chip).findings}
