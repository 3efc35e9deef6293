import ml_dtypes
import numpy as np
import pytest

from npusim.layouts import nd_to_nz
from npusim.tensors import RawTensorData

MATRIX = np.array([[0.5, 1, 2], [3, 3, 3]], np.float16)
SHOWN = "<2x3xFP16/2x3xFP16>\n[[0.5 1 2]\n [3 3 3]]\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("m.npy", MATRIX)
    MATRIX.tofile("m.bin")


@pytest.mark.parametrize("name", ["m.npy", "m.data", "m.tensor"])
def test_show_a_file_that_describes_itself(cli, name):
    RawTensorData.from_numpy(MATRIX).save(name)
    assert cli("tensor", "show", name) == (0, SHOWN, "")


@pytest.mark.parametrize("shape", ["2x3", "2,3", "2 3", " (2, 3) ", "[2,3,]", "2X3", "2*3"])
def test_show_bare_bytes(cli, shape):
    assert cli("tensor", "show", "m.bin", "--dtype", "Half", "--shape", shape) == (0, SHOWN, "")


def test_show_a_buffer_dump_as_a_matrix(cli):
    nd_to_nz(MATRIX).tofile("l1.bin")
    assert cli("tensor", "show", "l1.bin", "--dtype=fp16", "--shape=2x3", "--layout=NZ") == (0, SHOWN, "")


def test_how_much_is_shown(cli):
    np.save("long.npy", np.arange(2000, dtype=np.int32))
    assert cli("tensor", "show", "long.npy")[1].endswith("[0 1 2 ... 1997 1998 1999]\n")
    assert len(cli("tensor", "show", "long.npy", "--all")[1].split()) == 2001
    assert "[1]={[0...2]=3.00000}" in cli("tensor", "show", "m.npy", "--dump")[1]


@pytest.mark.parametrize("pair", [("m.bin", "m.npy"), ("m.npy", "m.bin")])
def test_diff_reads_bare_bytes_as_the_other_file(cli, pair):
    status, out, _ = cli("tensor", "diff", *pair)
    assert (status, out.split(",")[0]) == (0, "PASS: 2x3 float16")


def test_diff_names_the_type_that_numpy_left_out(cli):
    np.save("bf.npy", MATRIX.astype(ml_dtypes.bfloat16))
    RawTensorData.from_numpy(MATRIX.astype(ml_dtypes.bfloat16)).save("bf.tensor")
    assert cli("tensor", "diff", "bf.tensor", "bf.npy")[0] == 0


def test_diff_reports_mismatches(cli):
    np.save("off.npy", MATRIX + np.array([[0, 0, 0], [0, 2, 0]], np.float16))
    status, out, _ = cli("tensor", "diff", "off.npy", "m.npy")
    assert (status, out.splitlines()[-1]) == (1, "  at [1, 1]: output 5, golden 3")
    assert cli("tensor", "diff", "off.npy", "m.npy", "--atol", "2")[0] == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("show gone.npy", "cannot read gone.npy: No such file"),
        ("show m.bin", "give the dtype"),
        ("show m.bin --dtype fp16 --shape 2x4", "too short"),
        ("show m.bin --dtype fp16 --shape 2xa", "not a shape"),
        ("show m.bin --format csv", "not a tensor file format"),
        ("show m.npy --layout nz", "needs the shape"),
        ("show m.npy --layout nn --shape 2x3", "not a layout"),
        ("show m.npy --c0 16", "none was given"),
        ("diff m.bin m.bin", "give the dtype"),
        ("diff m.npy m.npy --rtol -1", "not negative"),
    ],
)
def test_bad_input(cli, command, message):
    status, out, err = cli("tensor", *command.split())
    assert (status, out) == (2, "")
    assert message in err
