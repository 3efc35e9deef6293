import numpy as np
import pytest

import npusim
import npusim.asc as asc
from tests.runtime.sync_kit import EVENT, copy_block, gm, ramp, rules, sync, zeros


@asc.jit
def first_blocks(sources, targets, beyond: int):
    inputs, outputs, desc = (
        asc.ListTensorDesc(sources),
        asc.ListTensorDesc(targets),
        asc.TensorDesc(asc.int32),
    )
    for index in range(inputs.get_size() + beyond):
        inputs.get_desc(desc, index)
        SEEN.append((desc.get_index(), *map(desc.get_shape, range(desc.get_dim()))))
        if desc.get_dim():
            copy_block(gm(outputs.get_data_ptr(index, asc.int32)), desc.get_data_obj())
            sync(EVENT.MTE3_MTE2)


SEEN = []


@pytest.mark.parametrize(("beyond", "found"), [(0, []), (1, ["list-index"])])
def test_a_kernel_reads_each_tensors_shape_and_address(beyond, found):
    SEEN.clear()
    sources, targets = [ramp(8).reshape(2, 4), -ramp(24).reshape(3, 8)], [zeros(8), zeros(8)]
    run = npusim.simulate(first_blocks, npusim.tensor_list(*sources), npusim.tensor_list(*targets), beyond)
    assert rules(run) == found
    assert SEEN[:2] == [(0, 2, 4), (1, 3, 8)]
    assert np.array_equal(targets, [ramp(8), -ramp(8)])


@pytest.mark.parametrize(
    ("tensors", "cause"), [((), "one or more"), ((3,), "tensors"), ((zeros(), np.eye(2)), "one rank")]
)
def test_a_bad_list_is_refused(tensors, cause):
    with pytest.raises(npusim.errors.InputError, match=cause):
        npusim.tensor_list(*tensors)
