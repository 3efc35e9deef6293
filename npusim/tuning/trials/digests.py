"""The keys that kept trials are filed under. Only data has one: what a function or a user's object does is unknown."""

import hashlib
import sys
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import npusim
from npusim.api.dtypes import DataType
from npusim.api.structs import Struct
from npusim.asc.frontend.constexpr import ConstExpr
from npusim.chip import Chip
from npusim.errors import InputError
from npusim.runtime.memory.arguments import GlobalMemory, is_tensor
from npusim.runtime.memory.host_arrays import address_of, host_array, sharing_groups
from npusim.tensors import LogicalTensorData

_PLAIN = (type(None), bool, int, float, str, bytes, range)


class _NotData(Exception):
    pass


def digest_of(chip: Chip, *values: object) -> str | None:
    """Equal for equal data, in any process; None if a value is more than data."""
    gm = GlobalMemory(chip)
    try:
        outline = _outline(values, gm)
    except (_NotData, InputError, RecursionError):
        return None
    digest = hashlib.sha256(repr((outline, _overlaps(gm))).encode())
    for argument, data in zip(gm.arguments, gm.contents, strict=True):
        digest.update(repr((argument.nbytes, argument.dtype, argument.shape)).encode())
        for array in (data, argument.written):
            digest.update(
                b"none" if array is None else hashlib.sha256(np.ascontiguousarray(array).data).digest()
            )
    return digest.hexdigest()


def simulator_version() -> tuple[str, ...]:
    """All that tells one simulator from another."""
    libraries = [
        getattr(sys.modules.get(name), "__version__", "") for name in ("numpy", "ml_dtypes", "simpy")
    ]
    return (npusim.__version__, _source_digest(), sys.version, *libraries)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(npusim.__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _outline(value: object, gm: GlobalMemory) -> object:
    """Something whose repr says all about the value. A tensor goes into `gm`, and stands as its address."""
    kind = type(value)
    is_ours = kind.__module__.partition(".")[0] == "npusim"
    if kind in _PLAIN:
        return value
    if is_tensor(value):
        return "tensor", gm.add("", value).address
    if isinstance(value, np.generic | np.dtype | DataType) or (is_ours and isinstance(value, Enum)):
        return kind.__name__, repr(value)
    if isinstance(value, Struct):
        return kind.__name__, list(value.struct_fields), value.pack(), _outline(vars(value), gm)
    if isinstance(value, ConstExpr):
        return "constant", _outline(ConstExpr.unwrap(value), gm)
    if is_ours and is_dataclass(value):
        return kind.__name__, [_outline(getattr(value, field.name), gm) for field in fields(value)]
    if is_ours and isinstance(value, msgspec.Struct):
        return kind.__name__, _outline(msgspec.structs.astuple(value), gm)
    if kind in (tuple, list) or (is_ours and isinstance(value, tuple)):
        return kind.__name__, [_outline(item, gm) for item in value]  # type: ignore[attr-defined]
    if isinstance(value, Mapping) and (is_ours or kind.__module__ == "builtins"):
        return "mapping", _outline(list(value.items()), gm)
    if isinstance(value, Set) and kind.__module__ == "builtins":
        return "set", sorted(repr(_outline(item, gm)) for item in value)
    raise _NotData


def _overlaps(gm: GlobalMemory) -> object:
    """How the arguments that share host memory lie in it."""
    arrays: list[Any] = [host_array(tensor) for tensor in gm.tensors]

    def corner(at: int) -> object:
        tensor = gm.tensors[at]
        return (tensor.raw.shape, tensor.offset) if isinstance(tensor, LogicalTensorData) else ()

    return sorted(
        (at, group[0], address_of(arrays[at]) - address_of(arrays[group[0]]), arrays[at].strides, corner(at))
        for group in sharing_groups(arrays)
        for at in group
    )
