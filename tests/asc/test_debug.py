import numpy as np
import pytest

import npusim
import npusim.asc as asc


@asc.jit
def show(x, how: asc.ConstExpr):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    ub = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 16)
    asc.data_copy(ub, gm, 16)
    how(gm, ub)


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.delenv("ASCENDC_DUMP", raising=False)

    def run(how, x=None, blocks=1, depth=npusim.simulate):
        assert depth(show, np.arange(16, dtype=np.float16) / 2 if x is None else x, how, blocks=blocks).ok
        return capsys.readouterr().out

    return run


def test_printf_on_each_core(printed):
    assert (
        printed(lambda gm, ub: asc.printf("core %d\n", asc.get_block_idx()), blocks=2) == "core 0\ncore 1\n"
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("100%% %s", "done"), "100% done"),
        (("%5.2f|%-4d|%03u|%f", 1.5, 7, 7, 2), " 1.50|7   |007|2.000000"),
        (("%u %x %lx %lld", -1, -1, -1, -(2**40)), "4294967295 ffffffff ffffffffffffffff -1099511627776"),
        (("%p %c", 64, 65), "0x40 A"),
    ],
)
def test_printf_formats_as_c_does(printed, arguments, expected):
    assert printed(lambda gm, ub: asc.printf(*arguments)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"), [(("%d %d", 1), "2 conversions"), (("%d", "a"), "'a' as %d")]
)
def test_a_wrong_printf(printed, arguments, message):
    with pytest.raises(npusim.InputError, match=message):
        printed(lambda gm, ub: asc.printf(*arguments))


@pytest.mark.parametrize("depth", [npusim.simulate, npusim.estimate])
def test_dump_tensor(printed, depth):
    assert printed(lambda gm, ub: asc.dump_tensor(ub, 5, 3), depth=depth) == (
        "DumpTensor: desc=5, addr=0, data_type=float16, position=UB, dump_size=3\n[0.0, 0.5, 1.0]\n"
    )


def test_dump_tensor_with_a_shape_and_from_an_offset(printed):
    shape = asc.ShapeInfo(asc.array(asc.int32, [2, 2]))
    assert printed(lambda gm, ub: asc.dump_tensor(gm, 0, 3, shape)).endswith("[[0.0, 0.5],\n[1.0, -]]\n")
    assert printed(lambda gm, ub: asc.dump_acc_chk_point(gm, 1, 14, 2)).endswith(
        "=GM, dump_size=2\n[7.0, 7.5]\n"
    )


def test_dumping_a_tensor_with_no_data_says_so(printed):
    assert "not computed" in printed(lambda gm, ub: asc.dump_tensor(ub, 0, 4), npusim.empty(16, "float16"))


def test_the_environment_turns_printing_off(printed, monkeypatch):
    monkeypatch.setenv("ASCENDC_DUMP", "False")
    assert printed(lambda gm, ub: (asc.printf("a"), asc.dump_tensor(ub, 0, 4))) == ""


def test_a_local_tensor_prints_and_saves_itself(printed, tmp_path):
    path = tmp_path / "tile.bin"
    assert printed(lambda gm, ub: (ub[2:].print(2), ub.to_file(str(path)))) == "[1.0, 1.5]\n"
    np.testing.assert_array_equal(np.fromfile(path, np.float16), np.arange(16) / 2)
