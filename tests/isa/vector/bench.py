"""Runs a few vector calls on arrays placed in UB."""

import numpy as np

import npusim
from npusim import asc
from npusim.tensors import DataType


def run(body, *arrays, chip="910B1"):
    """Call `body` with a UB tensor for each array; gives the run, then each tensor's final contents."""
    results = []

    @asc.jit
    def kernel():
        asc.init_soc_state()
        tensors, address = [], 0
        for array in arrays:
            dtype = asc.DataType(DataType.of(array.dtype).label)
            tensors.append(asc.LocalTensor(dtype, asc.TPosition.VECCALC, address, array.size))
            npusim.poke(tensors[-1], array)
            address += -(-array.nbytes // 32) * 32
        body(*tensors)
        asc.set_mask_norm()
        asc.reset_mask()
        results.extend(npusim.peek(tensor) for tensor in tensors)

    outcome = npusim.simulate(kernel, chip=chip)
    return outcome, *(result.reshape(array.shape) for result, array in zip(results, arrays, strict=True))


def output(body, *arrays, chip="910B1"):
    """The first tensor's final contents, after a run with no findings."""
    outcome, first, *_ = run(body, *arrays, chip=chip)
    assert not outcome.findings, outcome.findings
    return first


def rules(body, *arrays, chip="910B1"):
    return [finding.rule for finding in run(body, *arrays, chip=chip)[0].findings]


def noise(shape, dtype="float32", seed=0, low=-4, high=4):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def zeros(shape, dtype="float32"):
    return np.zeros(shape, dtype)
