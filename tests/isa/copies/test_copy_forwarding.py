import numpy as np
import pytest

import npusim
import npusim.asc as asc


@asc.jit
def stage(x: asc.GlobalAddress, on_cube: bool, on_vector: bool):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    if on_cube if asc.ascend_is_aic() else on_vector:
        asc.data_copy(asc.LocalTensor(asc.half, asc.TPosition.A1, 0, 256), gm, 256)


@pytest.mark.parametrize(
    ("chip", "on_cube", "on_vector", "rules"),
    [
        ("910B1", False, True, ["copy-not-forwarded"]),
        ("910B1", True, True, []),
        ("910B1", True, False, []),
        ("950", False, True, []),
    ],
)
def test_a_copy_into_l1_that_only_vector_cores_reach(chip, on_cube, on_vector, rules):
    x, mixed = np.zeros(256, np.float16), asc.KernelType.MIX_AIC_1_2
    run = npusim.simulate(stage, x, on_cube, on_vector, chip=chip, kernel_type=mixed)
    assert [finding.rule for finding in run.findings] == rules
    assert run.ok
