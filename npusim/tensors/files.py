"""Reading and writing tensor files. A file's size is checked before anything is allocated for it."""

import os
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from npusim.errors import InputError
from npusim.tensors.atomic import atomic_write
from npusim.tensors.codes import to_bytes, to_codes
from npusim.tensors.dtypes import Bytes, DataType, UnknownDtype, swap_nibbles
from npusim.tensors.header import HEADER, pack_header, unpack_header
from npusim.tensors.npy import read_npy, write_npy
from npusim.tensors.partial_tiles import valid_part
from npusim.tensors.shapes import Shape, data_size, describe, element_count, shape_text
from npusim.tensors.sidecar import read_sidecar, sidecar_of, sidecar_text
from npusim.tensors.storage import Storage

FilePath = str | os.PathLike[str]
FORMATS = ("header", "npy", "bin", "data")


class Contents(NamedTuple):
    dtype: DataType
    shape: Shape
    storage: Storage


def format_of(path: FilePath, format: str | None) -> str:
    """The format given, or else the one that the suffix names, or else "header"."""
    name = (format or Path(path).suffix).strip().lstrip(".").lower()
    if format and name not in FORMATS:
        raise InputError(f"{format!r} is not a tensor file format; they are {', '.join(FORMATS)}")
    return name if name in FORMATS else "header"


def write_tensor(
    path: FilePath, format: str, dtype: DataType, shape: Shape, data: Bytes, high_first: bool = False
) -> None:
    """Writes a tensor's packed bytes; on any failure the old file stays."""
    target = Path(path).expanduser()
    with atomic_write(target) as file:
        if format == "npy":
            write_npy(file, dtype, to_codes(dtype, shape, data))
            return
        if format == "header":
            file.write(pack_header(dtype, shape))
        file.write((swap_nibbles(data) if high_first and dtype.bits == 4 else data).data)
        if format == "data":
            file.flush()  # a full disk must show before the description changes
            _write_sidecar(target, dtype, shape)


def _write_sidecar(target: Path, dtype: DataType, shape: Shape) -> None:
    sidecar = sidecar_of(target)
    if sidecar == target:
        raise InputError(f"cannot write {target}: its description needs that name")
    if sidecar.is_file():
        try:
            read_sidecar(sidecar)
        except InputError as error:
            raise InputError(f"writing {target} would replace another file: {error}") from None
    with atomic_write(sidecar) as file:
        file.write(sidecar_text(dtype, shape).encode())


def read_tensor(
    path: FilePath, format: str | None, dtype: DataType | None, shape: Shape | None, high_first: bool
) -> Contents:
    """Reads a file. `dtype` and `shape` describe bare bytes, and must agree with a file that has its own."""
    source = Path(path).expanduser()
    chosen = format_of(source, format)
    try:
        if source.exists() and not source.is_file():
            raise InputError("it is not a regular file")
        with source.open("rb") as file:
            if chosen == "npy":
                stored, codes = read_npy(file, dtype)
                return _as_asked(_from_bytes(stored, codes.shape, to_bytes(stored, codes)), dtype, shape)
            if chosen == "data" and sidecar_of(source).is_file():
                return _read_described(file, sidecar_of(source), dtype, shape, high_first)
            if chosen == "header" or (format is None and _is_header_file(file)):
                layout = unpack_header(file.read(HEADER.size))
            else:
                layout = _bare_layout(file, dtype, shape, chosen)
            return _as_asked(_read_rest(file, *layout, high_first), dtype, shape)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except InputError as error:
        raise type(error)(f"cannot read {path}: {error}") from None
    except ValueError as error:  # numpy's limits on a shape that holds no element
        raise InputError(f"cannot read {path}: {error}") from None


def _read_described(
    file: BufferedReader, sidecar: Path, dtype: DataType | None, shape: Shape | None, high_first: bool
) -> Contents:
    """The valid part. For a partial tile, a `shape` with all the stored elements is that of the whole tile."""
    stored, valid, count = read_sidecar(sidecar)
    if count == element_count(valid):
        return _as_asked(_read_rest(file, stored, valid, high_first), dtype, shape)
    if data_size(stored, (count,)) != _bytes_left(file):
        raise InputError(
            f"its element_count is {count}, but the shape {shape_text(valid)} holds {element_count(valid)}, "
            f"and the file has {_bytes_left(file):,} bytes"
        )
    codes = to_codes(stored, (count,), _read_rest(file, stored, (count,), high_first).storage.data)
    tile = shape if shape is not None and element_count(shape) == count else None
    found = _from_bytes(stored, valid, to_bytes(stored, valid_part(codes, valid, tile)))
    return _as_asked(found, dtype, None if tile else shape)


def _bytes_left(file: BufferedReader) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def _is_header_file(file: BufferedReader) -> bool:
    """pypto gives its format no suffix, so a .bin may be in it: then the header accounts for every byte."""
    start = file.peek(HEADER.size)
    try:
        dtype, shape = unpack_header(start)
    except InputError:
        return False
    exact = element_count(shape) > 0 and HEADER.size + data_size(dtype, shape) == _bytes_left(file)
    return exact and start[:4] == bytes(4)


def _bare_layout(
    file: BufferedReader, dtype: DataType | None, shape: Shape | None, format: str
) -> tuple[DataType, Shape]:
    if dtype is None:
        lacks = "no .csv beside it" if format == "data" else "no header that matches its size"
        raise UnknownDtype(f"it has {lacks}; give the dtype, and the shape unless it is flat")
    if shape is not None:
        return dtype, shape
    count, spare_bits = divmod(8 * _bytes_left(file), dtype.bits)
    if spare_bits:
        raise InputError(f"its {_bytes_left(file):,} bytes are not a whole number of {dtype.label} elements")
    return dtype, (count,)


def _read_rest(file: BufferedReader, dtype: DataType, shape: Shape, high_first: bool) -> Contents:
    needed, present = data_size(dtype, shape), _bytes_left(file)
    if needed != present:
        raise InputError(
            f"it is too {'short' if present < needed else 'long'}: {describe(dtype, shape)} takes "
            f"{needed:,} bytes, and it holds {present:,}"
        )
    storage = Storage(needed)
    if file.readinto(storage.data.data) != needed:
        raise InputError("it shrank while it was being read")
    if needed == 0:
        to_codes(dtype, shape, storage.data)  # refuses dims that no array can have
    if high_first and dtype.bits == 4:
        storage.data[:] = swap_nibbles(storage.data)
    return Contents(dtype, shape, storage)


def _from_bytes(dtype: DataType, shape: Shape, data: Bytes) -> Contents:
    return Contents(dtype, shape, Storage.over(data).copy())


def _as_asked(found: Contents, dtype: DataType | None, shape: Shape | None) -> Contents:
    if dtype not in (None, found.dtype):
        raise InputError(f"it holds {found.dtype.label}, not {dtype}")
    if shape is None or shape == found.shape:
        return found
    if element_count(shape) != element_count(found.shape):
        raise InputError(
            f"its shape is {shape_text(found.shape)}, which cannot be read as {shape_text(shape)}"
        )
    codes = to_codes(found.dtype, found.shape, found.storage.data)
    return _from_bytes(found.dtype, shape, to_bytes(found.dtype, codes.reshape(shape or (0,))))
