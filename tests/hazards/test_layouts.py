"""Whether an operand's fractals lie as Mmad reads them. A silent run must give numpy's product."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import PIPE, POS, TYPE, gm, mark, only, rules

ROOM = 4096


def in_order(dst, src, rows, columns):
    asc.load_data(dst, src, asc.LoadData2DParams(0, rows * columns, 1))  # @load


def row_by_row(dst, src, rows, columns, transposes=False):
    for row in range(rows):
        params = asc.LoadData2DParams(0, columns, rows, if_transpose=transposes)
        asc.load_data(dst[256 * row * columns], src[256 * row], params)  # @load


def transposed(dst, src, rows, columns):
    row_by_row(dst, src, rows, columns, True)


def window(dst, src, rows, columns):
    params = asc.LoadData3DParamsV2([0] * 4, 1, 16 * rows, 16 * columns, 16 * columns, 16 * rows)
    asc.load_data(dst, src, params)  # @load


@asc.jit(kernel_type=TYPE.AIC_ONLY)
def product(a, b, c, shapes, loads, sizes):
    result = asc.LocalTensor(asc.float32, POS.CO1, 0, ROOM)
    operands = [asc.LocalTensor(asc.float16, position, 0, ROOM) for position in (POS.A2, POS.B2)]
    for side, (rows, columns) in enumerate(shapes):
        staged = asc.LocalTensor(asc.float16, POS.A1, 2 * ROOM * side, ROOM)
        asc.data_copy(staged, gm((a, b)[side]), asc.Nd2NzParams(1, rows, columns, 0, columns, rows, 1, 0))
        asc.pipe_barrier(PIPE.PIPE_ALL)
        loads[side](operands[side], staged, rows // 16, columns // 16)
    asc.pipe_barrier(PIPE.PIPE_ALL)
    asc.mmad(result, *operands, asc.MmadParams(*sizes))  # @mmad
    asc.pipe_barrier(PIPE.PIPE_ALL)
    m, n, _ = sizes
    asc.fixpipe(gm(c), result, asc.FixpipeParamsV220(n, m, (m + 15) // 16 * 16, n))


def launch(a_shape, load_a, b_shape, load_b, sizes, chip="910B1"):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype("f2") for shape in (a_shape, b_shape))
    c = np.zeros(sizes[:2], "f4")
    shapes, loads = asc.ConstExpr((a_shape, b_shape)), asc.ConstExpr((load_a, load_b))
    return npusim.simulate(product, a, b, c, shapes, loads, asc.ConstExpr(sizes), chip=chip), a, b, c


@pytest.mark.parametrize(
    "arguments",
    [
        ((32, 48), in_order, (48, 16), transposed, (32, 16, 48)),  # Nz, where the 910B reads Zz
        ((32, 48), row_by_row, (16, 48), in_order, (32, 16, 48), "950PR_9589"),  # and the reverse
        ((32, 64), window, (48, 16), transposed, (32, 16, 48)),  # loaded for a larger k
        ((16, 32), in_order, (32, 64), in_order, (16, 64, 32)),  # a K x N matrix that is not transposed
        ((16, 32), in_order, (32, 64), transposed, (16, 48, 32)),  # loaded for a larger n
        ((16, 48), in_order, (48, 16), transposed, (1, 16, 48)),  # fractals, where GEMV reads a row
        ((16, 48), window, (48, 16), transposed, (1, 16, 48)),
    ],
)
def test_a_wrong_layout_names_its_load(arguments):
    finding = only(launch(*arguments)[0], "operand-layout")
    assert (mark(finding.location), mark(finding.related)) == ("mmad", "load")


@pytest.mark.parametrize(
    "arguments",
    [
        ((32, 48), row_by_row, (48, 32), transposed, (32, 32, 48)),
        ((32, 48), window, (48, 64), window, (32, 64, 48)),
        ((48, 48), window, (48, 64), transposed, (20, 60, 40)),
        ((32, 48), in_order, (64, 48), in_order, (32, 64, 48), "950PR_9589"),
        ((16, 48), window, (48, 16), transposed, (2, 16, 48)),
    ],
)
def test_a_right_layout_is_silent(arguments):
    run, a, b, c = launch(*arguments)
    (m, n, k), b = arguments[4], b.T if arguments[3] is in_order else b
    assert rules(run) == []
    assert c.tolist() == (a[:m, :k].astype("f4") @ b[:k, :n]).tolist()
