import struct
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

from npusim.errors import InputError
from npusim.tensors import DataType, LogicalTensorData, RawTensorData
from tests.tensors.samples import every_dtype, random_codes, reference_bytes, shapes, tensor_of

MATRIX = np.arange(6, dtype=np.int16).reshape(2, 3)


def header(dtype, *dims, rank=None, version=0):
    padded = [*dims, 0, 0, 0, 0, 0][:5]
    return struct.pack("<III4x5q16x", version, dtype, len(dims) if rank is None else rank, *padded)


@every_dtype
@settings(max_examples=4)
@given(shape=shapes)
def test_every_dtype_survives_every_format(tmp_path, dtype, shape):
    codes = random_codes(dtype, shape)
    for name, layout in {"t.tensor": (), "t.npy": (), "t.data": (), "t.bin": (dtype, shape)}.items():
        tensor_of(dtype, codes).save(tmp_path / name)
        loaded = RawTensorData.load(tmp_path / name, *layout)
        assert (loaded.dtype, loaded.shape, bytes(loaded.data)) == (
            dtype,
            shape,
            reference_bytes(dtype, codes),
        )
        assert loaded.data.ctypes.data % 64 == 0
    assert (tmp_path / "t.tensor").read_bytes() == header(dtype, *shape) + reference_bytes(dtype, codes)
    assert np.load(tmp_path / "t.npy").tobytes() == codes.tobytes()


@pytest.mark.parametrize("name", ["t", "t.npy", "t.data"])
def test_empty_tensors(tmp_path, name):
    RawTensorData("float32", (3, 0)).save(tmp_path / name)
    assert LogicalTensorData.load(tmp_path / name).shape == (3, 0)


def test_a_view_saves_its_own_elements(tmp_path):
    view = LogicalTensorData(RawTensorData.from_numpy(MATRIX), (2, 2), (2, 1), (0, 1))
    view.save(tmp_path / "t")
    view.save(tmp_path / "t.data")
    assert (tmp_path / "t").read_bytes() == header(2, 2, 2) + struct.pack("<4h", 1, 2, 4, 5)
    assert (tmp_path / "t.data").read_bytes() == struct.pack("<2h", 1, 4)
    assert (tmp_path / "t.csv").read_text() == "key,value\ndtype,2\nshape,2x1\nelement_count,2\n"


def test_to_file_writes_the_whole_storage(tmp_path):
    tensor = RawTensorData.from_values("uint8", 2, [1, 2])
    tensor.storage.resize(3)
    tensor.to_file(tmp_path / "t.npy")
    assert (tmp_path / "t.npy").read_bytes() == b"\x01\x02\x00"


def test_high_first_nibbles(tmp_path):
    RawTensorData.from_values("int4", 2, [1, 2]).save(tmp_path / "t.data", high_first=True)
    assert (tmp_path / "t.data").read_bytes() == b"\x12"
    assert RawTensorData.load(tmp_path / "t.data", high_first=True).to_numpy().tolist() == [1, 2]


def test_files_that_numpy_wrote(tmp_path):
    for array in (MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4"), MATRIX > 2):
        np.save(tmp_path / "t.npy", array)
        assert RawTensorData.load(tmp_path / "t.npy").to_numpy().tolist() == array.tolist()
    values = MATRIX.astype(ml_dtypes.bfloat16)
    for array in (values, values.view(np.uint16)):
        np.save(tmp_path / "t.npy", array)
        assert RawTensorData.load(tmp_path / "t.npy", "bf16").to_numpy().tolist() == MATRIX.tolist()
    MATRIX.tofile(tmp_path / "T.BIN")
    assert RawTensorData.load(tmp_path / "T.BIN", "int16").to_numpy().tolist() == list(range(6))


def test_a_header_is_recognised_under_any_suffix(tmp_path):
    content = header(2, 2, 3) + MATRIX.tobytes()
    (tmp_path / "t.bin").write_bytes(content)
    assert RawTensorData.load(tmp_path / "t.bin").shape == (2, 3)
    assert RawTensorData.load(tmp_path / "t.bin", "int16", (3, 2)).to_numpy().tolist() == [
        [0, 1],
        [2, 3],
        [4, 5],
    ]
    assert bytes(RawTensorData.load(tmp_path / "t.bin", "uint8", format="bin").data) == content


def test_the_header_version_is_ignored(tmp_path):
    (tmp_path / "t").write_bytes(header(1, 1, version=7) + b"\x05")
    assert RawTensorData.load(tmp_path / "t").get(0) == 5


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffkey,value\r\ndtype,2\r\nshape,2x3\r\nelement_count,6\r\n",
        'Tensor t;;\n\n"Key";"Value";\n"Shape";"2 X 3";\n"DType";"2";\n;;\n',
        "note,value,key\nchecked,2,dtype\n,2x3,shape\n",
        'dtype\t int16 \nshape\t"(2, 3)"\nElement Count\t6.0',
    ],
)
def test_descriptions_as_people_save_them(tmp_path, text):
    MATRIX.tofile(tmp_path / "t.data")
    (tmp_path / "t.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(RawTensorData.load(tmp_path / "t.data").to_numpy(), MATRIX, strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dtype,2\n", "no 'shape' row"),
        (b"dtype,2\nshape,2x3\nelement_count,7", "element_count is 7, but the shape 2x3 holds 6"),
        (b"dtype,2\nshape,-2x3", "not a shape"),
        (b"dtype,2\ndtype,6\nshape,6", "dtype twice"),
        (b"dtype,24\nshape,6", "not a data type"),
        (b"dtype,7\nshape,6", "too short: 6 float32 takes 24 bytes, and it holds 12"),
        ("dtype,2".encode("utf-16"), "not UTF-8"),
        (bytes(70_000), "longer than"),
    ],
    ids=range(8),
)
def test_bad_descriptions(tmp_path, content, message):
    MATRIX.tofile(tmp_path / "t.data")
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        RawTensorData.load(tmp_path / "t.data")


def npy(shape, descr="<i2", data=b""):
    text = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text + data


BAD_FILES = [
    ("t", b"", (), "0 bytes cannot hold the 72-byte header"),
    ("t", header(2, 2, 3) + bytes(11), (), "too short: 2x3 int16 takes 12 bytes, and it holds 11"),
    ("t", header(2, 2, 3) + bytes(13), (), "too long"),
    ("t", header(7, 2**28), (), "too short"),
    ("t", header(7, 2**62, 2**62), (), "too short"),
    ("t", header(7, 2**62, 2**62, 0), (), "cannot read"),
    ("t", header(24, 1), (), "unknown dtype 24"),
    ("t", header(2, 1, rank=6), (), "rank 6"),
    ("t", header(2, -1, -1) + bytes(2), (), "negative shape"),
    ("t", header(2, 1) + bytes(2), ("fp16",), "holds int16, not float16"),
    ("t", header(2, 1) + bytes(2), (None, 2), "cannot be read as 2"),
    ("t.bin", bytes(72), (), "give the dtype"),
    ("t.data", bytes(4), (), r"no \.csv beside it"),
    ("t.bin", bytes(5), ("fp32",), "5 bytes are not a whole number of float32"),
    ("t.bin", bytes(8), ("fp16", 2), "too long"),
    ("t.npy", b"1,2,3\n4,5,6\n", (), "numpy cannot read its header"),
    ("t.npy", npy((2**29,)), (), "too short"),
    ("t.npy", npy((1,), data=bytes(3)), (), "too long"),
    ("t.npy", npy((-1, -1), data=bytes(2)), (), "impossible shape"),
    ("t.npy", npy((1,), "|O"), (), "objects"),
    ("t.npy", npy((1,), "<c8", bytes(8)), (), "complex64"),
    ("t.npy", npy((1,), "|V2", bytes(2)), (), "give the dtype"),
    ("t.npy", npy((1,), "|V2", bytes(2)), ("fp32",), "16 bits wide"),
    ("t.npy", npy((1,), "<u2", bytes(2)), ("fp16",), "holds uint16, not float16"),
]


@pytest.mark.parametrize(("name", "content", "layout", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_named_and_allocates_nothing(tmp_path, name, content, layout, message):
    (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message) as error:
            RawTensorData.load(tmp_path / name, *layout)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert str(tmp_path / name) in str(error.value)
    assert peak < 10_000_000


def test_paths_that_are_not_files(tmp_path):
    for path, message in ((tmp_path / "no" / "t", "No such file"), (tmp_path, "not a regular file")):
        with pytest.raises(InputError, match=message):
            RawTensorData.load(path)
        with pytest.raises(InputError, match=message):
            RawTensorData("int8", 1).save(path)


def test_a_failed_save_loses_nothing(tmp_path):
    before = {"t": "old", "r.data": "old", "r.csv": "my,results\n"}
    for name, text in before.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="holds 5 dims, not 6"):
        RawTensorData("int8", [1] * 6).save(tmp_path / "t")
    with pytest.raises(InputError, match="would replace another file"):
        RawTensorData("int8", 1).save(tmp_path / "r.data")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real.bin").touch(0o600)
    (tmp_path / "link.bin").symlink_to("real.bin")
    RawTensorData.constant(DataType.UINT8, 1, 9).save(tmp_path / "link.bin")
    assert (tmp_path / "real.bin").read_bytes() == b"\x09"
    assert (tmp_path / "real.bin").stat().st_mode & 0o777 == 0o600


def save_partial_tile(folder, tile, values):
    whole = np.zeros(tile, np.float32)
    whole[tuple(map(slice, values.shape))] = values
    whole.tofile(folder / "t.data")
    shape = "x".join(map(str, values.shape))
    (folder / "t.csv").write_text(f"key,value\ndtype,7\nshape,{shape}\nelement_count,{whole.size}\n")
    return folder / "t.data"


@pytest.mark.parametrize(
    ("tile", "valid"),
    [
        ((8,), (5,)),
        ((4, 8), (3, 8)),
        ((16, 16), (3, 5)),
        ((16, 16), (1, 5)),
        ((4, 8, 16), (2, 3, 9)),
        ((4, 8), (0, 8)),
    ],
)
def test_a_partial_tile_loads_as_its_valid_part(tmp_path, tile, valid):
    values = np.arange(1, 1 + np.prod(valid), dtype=np.float32).reshape(valid)
    path = save_partial_tile(tmp_path, tile, values)
    for shape in (None, tile):
        np.testing.assert_array_equal(RawTensorData.load(path, shape=shape).to_numpy(), values, strict=True)


def test_a_partial_tile_that_fits_two_shapes_needs_the_shape(tmp_path):
    values = np.array([[1, 1], [0, 0], [2, 2]], np.float32)
    path = save_partial_tile(tmp_path, (8, 4), values)
    with pytest.raises(InputError, match="may be 4x8 or 8x4; give the whole tile's shape"):
        RawTensorData.load(path)
    assert RawTensorData.load(path, shape=(8, 4)).to_numpy().tolist() == values.tolist()
