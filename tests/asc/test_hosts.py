"""The host side of a script: the platform, the runtime library, and numpy and torch tensors."""

import numpy as np
import pytest

import npusim
import npusim.asc as asc
import npusim.asc.lib.runtime as rt
from npusim.asc.runtime import config
from npusim.runtime.host import hosting


@pytest.fixture(autouse=True)
def own_platform():
    with hosting():
        yield
    rt.use_model()
    rt.reset_device()


@asc.jit
def increment(x, y, count: asc.ConstExpr[int]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * count)
    y_gm.set_global_buffer(y + asc.get_block_idx() * count)
    ub = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, count)
    asc.data_copy(ub, x_gm, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.adds(ub, ub, 1, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(y_gm, ub, count)


def chip_of_a_launch():
    return npusim.estimate(asc.jit(lambda: None)).chip.name


@pytest.mark.parametrize("platform", config.Platform)
def test_every_platform_is_a_chip(platform):
    config.set_platform(config.Backend.Model, platform)
    assert chip_of_a_launch() == npusim.load_chip(platform.value).name
    assert (rt.get_soc_version(), rt.current_platform()) == (platform, platform.value)


def test_strings_and_the_default():
    config.set_platform("NPU", "Ascend310P3", device_id=2, check=False)
    assert (rt.is_model(), rt.current_device(), rt.get_soc_version()) == (False, 2, "Ascend310P3")
    config.set_platform("Model", None)
    assert (rt.is_model(), rt.get_soc_version()) == (True, config.Platform.Ascend910B1)


def test_a_forced_chip_wins():
    with hosting(forced_chip=npusim.load_chip("910B4")):
        config.set_platform("Model", config.Platform.Ascend910B2)
        assert (chip_of_a_launch(), rt.current_platform()) == (npusim.load_chip("910B4").name, "Ascend910B4")


@pytest.mark.parametrize(
    ("arguments", "message"), [(("GPU",), "'Model' or 'NPU'"), (("Model", "910Z"), "910Z")]
)
def test_a_wrong_platform(arguments, message):
    with pytest.raises(ValueError, match=message):
        config.set_platform(*arguments)


def test_core_counts():
    config.set_platform("Model", config.Platform.Ascend910B3)
    kinds, count = rt.support.DeviceModuleType, rt.support.DeviceInfoType.INFO_TYPE_CORE_NUM
    assert rt.device_info(kinds.RT_MODULE_TYPE_AICORE, count) == 20
    assert rt.device_info(kinds.RT_MODULE_TYPE_VECTOR_CORE, count) == 40


def test_ticks_advance_by_a_launchs_cycles():
    x, before = np.zeros(64, np.float32), rt.current_tick()
    increment[2, rt.current_stream()](x, x.copy(), 32)
    rt.synchronize()
    assert rt.current_tick() - before == npusim.estimate(increment, x, x.copy(), 32, blocks=2).cycles


def test_numpy_arrays_of_any_rank_and_order():
    x, y = np.arange(64, dtype=np.int32).reshape(2, 4, 8), np.zeros((8, 4, 2), np.int32).T
    increment[2](x, y, 32)
    np.testing.assert_array_equal(y, x + 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int16", "int32"])
def test_torch_tensors(dtype):
    torch = pytest.importorskip("torch")
    x = torch.arange(64).reshape(4, 16).to(getattr(torch, dtype))
    y = torch.zeros(16, 4, dtype=x.dtype).t()
    increment[2](x, y, 32)
    assert torch.equal(y, x + 1)
