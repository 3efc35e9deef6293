import numpy as np
import pytest

import npusim.asc as asc
from tests.isa.copies.bench import Tensor, execute, zeros
from tests.isa.cube.test_mmad import lay_out


def sparse_matrix(k, n, rng):
    """A whole B, the two elements that it keeps of each four, and their index as the manual defines it."""
    whole, kept, index = (
        np.zeros((k, n), "i1"),
        rng.integers(-128, 128, (k // 2, n), "i1"),
        np.zeros((k // 2, n), "u1"),
    )
    for group, column in np.ndindex(k // 4, n):
        places = np.sort(rng.choice(4, 2, replace=False))
        whole[4 * group + places, column] = kept[2 * group : 2 * group + 2, column]
        index[2 * group : 2 * group + 2, column] = places - (0, 1)
    return whole, kept, index


def multiply(m, n, k, arch=2201, loaded=None, **fields):
    rng = np.random.default_rng(m)
    a, old = rng.integers(-128, 128, (m, k), "i1"), rng.integers(-9, 9, (m, n), "i4")
    whole, kept, index = sparse_matrix(k, n, rng)
    dst, places = lay_out("CO1", old, 16, True)
    weights = lay_out("B1", kept.T, 32, True, 1)[0]
    packed = (
        (lay_out("B1", index.T, 32, True)[0].values.reshape(-1, 4) << np.arange(0, 8, 2)).sum(1).astype("u1")
    )

    def instruction(dst, fm, in_l0, src, idx):
        fractals = loaded or weights.values.size // 512
        asc.load_data_with_sparse(in_l0, src, idx, asc.LoadData2DParams(repeat_times=fractals))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.mmad_with_sparse(dst, fm, in_l0, asc.MmadParams(m, n, k, **fields))

    fm = lay_out("A2", a, 32, False, 1, depth=-(-k // 64) * 64)[0]
    outcome = execute(
        instruction,
        dst,
        fm,
        zeros("B2", weights.values.size, "int8"),
        weights,
        Tensor("B1", packed),
        arch=arch,
    )
    return outcome, outcome.dst[places], a.astype("i4") @ whole, old


@pytest.mark.parametrize(("m", "n", "k"), [(1, 16, 64), (33, 40, 128), (16, 17, 100)])
def test_a_sparse_product_equals_the_dense_one(m, n, k):
    outcome, result, expected, _ = multiply(m, n, k)
    assert not outcome.text
    assert result.tolist() == expected.tolist()
    assert outcome.plan.work.k == k // 2


def test_it_accumulates():
    _, result, expected, old = multiply(16, 16, 64, cmatrix_init_val=False)
    assert result.tolist() == (expected + old).tolist()


def test_one_fractal_too_many_is_out_of_bounds():
    assert multiply(16, 16, 64, loaded=2)[0].rules == {"out-of-bounds"}


def test_the_950_has_none():
    assert multiply(16, 16, 64, arch=3510)[0].rules == {"no-path"}
