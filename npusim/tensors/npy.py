"""numpy's .npy files. A type that numpy lacks is stored as one unsigned field named after it."""

import math
import os
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from npusim.errors import InputError
from npusim.tensors.codes import code_type, native
from npusim.tensors.dtypes import Array, DataType, UnknownDtype


def write_npy(file: BinaryIO, dtype: DataType, codes: Array) -> None:
    """Writes one code per element, so that `numpy.load` needs neither pickle nor a plug-in."""
    stored = dtype.numpy if _is_numpys_own(dtype) else np.dtype([(dtype.label, code_type(dtype))])
    np.save(file, codes.view(stored), allow_pickle=False)


def read_npy(file: BinaryIO, wanted: DataType | None) -> tuple[DataType, Array]:
    """The file's dtype and elements. `wanted` names the type of anonymous or unsigned bit patterns."""
    shape, fortran_order, stored = _read_header(file)
    dtype = _element_type(stored, wanted)
    needed, present = math.prod(shape) * stored.itemsize, os.fstat(file.fileno()).st_size - file.tell()
    if needed != present:
        raise InputError(
            f"it is too {'short' if present < needed else 'long'}: its header announces {needed:,} bytes "
            f"of data, and {present:,} follow"
        )
    elements = native(np.fromfile(file, stored)).view(code_type(dtype))
    return dtype, elements.reshape(shape or (1,), order="F" if fortran_order else "C")


def _is_numpys_own(dtype: DataType) -> bool:
    return dtype.label in np.sctypeDict and np.dtype(dtype.label).isbuiltin == 1


def _read_header(file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        major, _ = np.lib.format.read_magic(file)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, fortran_order, stored = read(file)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"numpy cannot read its header: {error}") from None
    if any(dim < 0 for dim in shape):
        raise InputError(f"its header gives the impossible shape {shape}")
    return shape, fortran_order, stored


def _element_type(stored: np.dtype[Any], wanted: DataType | None) -> DataType:
    if stored.hasobject or len(stored.names or ()) > 1:
        raise InputError(f"it holds objects or records ({stored}), not numbers")
    if stored.names:
        dtype = DataType.of(stored.names[0])
    elif wanted and (stored.kind == "V" or (stored.kind == "u" and not _is_numpys_own(wanted))):
        dtype = wanted
    elif stored.kind == "V":
        raise UnknownDtype(
            f"numpy did not record the type of its {stored.itemsize}-byte elements; give the dtype"
        )
    else:
        dtype = DataType.of(stored)
    if code_type(dtype).itemsize != stored.itemsize:
        raise InputError(f"its elements are {8 * stored.itemsize} bits wide, so they are not {dtype.label}")
    return dtype
