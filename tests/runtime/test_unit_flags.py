import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import POS, TYPE, gm, mark, only, rules


@asc.jit(kernel_type=TYPE.AIC_ONLY)
def products(c, steps: asc.ConstExpr):
    """Each step is ("mmad" or "fixpipe", its unit flag). Product n is n everywhere."""
    result = asc.LocalTensor(asc.float32, POS.CO1, 0, 256)
    right = asc.LocalTensor(asc.float16, POS.B2, 0, 256)
    npusim.poke(right, np.full(256, 1 / 16))
    made = stored = 0
    for name, unit_flag in steps:
        if name == "mmad":
            left = asc.LocalTensor(asc.float16, POS.A2, 512 * made, 256)
            made += 1
            npusim.poke(left, np.full(256, made))
            asc.mmad(result, left, right, asc.MmadParams(16, 16, 16, unit_flag=unit_flag))  # @mmad
        else:
            params = asc.FixpipeParamsV220(16, 16, 16, 16, unit_flag=unit_flag)
            asc.fixpipe(gm(c)[256 * stored], result, params)  # @fixpipe
            stored += 1


MMAD, FIXPIPE = ("mmad", 3), ("fixpipe", 3)


@pytest.mark.parametrize(
    "steps", [[MMAD, FIXPIPE] * 2, [MMAD, MMAD, FIXPIPE, FIXPIPE], [FIXPIPE, FIXPIPE, MMAD, MMAD]]
)
def test_the_two_pipes_alternate_in_any_order_of_issue(steps):
    c = np.zeros((2, 256), np.float32)
    assert rules(npusim.simulate(products, c, steps)) == []
    assert (c == [[1], [2]]).all()


def test_without_unit_flags_they_race():
    run = npusim.simulate(products, np.zeros(256, np.float32), [("mmad", 0), ("fixpipe", 0)])
    assert [finding.kind for finding in run.findings] == ["race"]


@pytest.mark.parametrize(
    ("steps", "stuck"), [([("mmad", 2), FIXPIPE], "fixpipe"), ([MMAD, ("fixpipe", 2), MMAD], "mmad")]
)
def test_a_flag_that_is_never_flipped_hangs_the_other_pipe(steps, stuck):
    finding = only(npusim.simulate(products, np.zeros(256, np.float32), steps), "deadlock")
    assert mark(finding.location) == stuck
    assert "unit_flag=3" in finding.message


@pytest.mark.parametrize("rows", [2, 8, 9])
def test_storing_part_of_a_fractal_hands_back_all_of_it(rows):
    @asc.jit(kernel_type=TYPE.AIC_ONLY)
    def kernel(c):
        result = asc.LocalTensor(asc.float32, POS.CO1, 0, 256)
        left, right = (asc.LocalTensor(asc.float16, position, 0, 256) for position in (POS.A2, POS.B2))
        npusim.poke(left, np.ones(256))
        npusim.poke(right, np.ones(256))
        for turn in range(2):
            asc.mmad(result, left, right, asc.MmadParams(rows, 16, 16, unit_flag=3))
            asc.fixpipe(gm(c)[16 * rows * turn], result, asc.FixpipeParamsV220(16, rows, 16, 16, unit_flag=3))

    c = np.zeros((2, rows, 16), np.float32)
    assert rules(npusim.simulate(kernel, c)) == []
    assert (c == 16).all()
