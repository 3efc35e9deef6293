"""From what C++ says of a line to the operation that it stands for."""

from functools import cache
from typing import NamedTuple

import numpy as np

from npusim.errors import InputError
from npusim.isa.regbase import casts, rearranging
from npusim.isa.regbase.accesses import access_of
from npusim.isa.regbase.arithmetic import (
    FLOATS,
    INTEGERS,
    REALS,
    ROWS,
    SIGNED,
    WORDS,
    array_type,
    elementwise,
)
from npusim.isa.regbase.shapes import MASK, WIDTH, A, B, Choice, Conjunction, Lanewise, Made, Operation
from npusim.program.findings import Location
from npusim.program.footprint import POISON
from npusim.program.plan import Saturation


class Spec(NamedTuple):
    """The fields of an Operation in tape.h."""

    name: str
    dtype: str
    variant: int
    source: str


class Site(NamedTuple):
    """An operation at a line. With no `label`, it is only a part of the call before it, and costs nothing."""

    spec: Spec
    label: str | None
    where: Location


_SOURCES = {
    **{name: row.dtypes for name, row in ROWS.items()},
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min"), f"{WORDS} {FLOATS}"),
    "pair_sum": FLOATS,
    "exp_sub": FLOATS,
    "mul_cast": "float32",
    "truncate": REALS,
    "arange": f"{SIGNED} {FLOATS}",
    "histogram": "uint8",
    "unsqueeze": INTEGERS,
    "cast": " ".join(casts.TARGETS),
}


def check_types(site: Site) -> None:
    """The vendor's compiler refuses these."""
    name, dtype, _, source = site.spec
    if name in _SOURCES and source not in _SOURCES[name].split():
        raise InputError(
            f"{site.label or name} takes registers of {', '.join(_SOURCES[name].split())}, not {source}"
        )
    if name == "cast" and dtype not in (targets := casts.TARGETS[source].split()):
        raise InputError(f"Cast converts a register of {source} to {', '.join(targets)}, not to {dtype}")


@cache
def operation_of(spec: Spec, saturation: Saturation) -> Operation:
    name, dtype_name, variant, source = spec
    dtype = array_type(dtype_name)
    size = dtype.itemsize
    if name in ROWS:
        return elementwise(name, dtype_name, variant, saturation)
    match name:
        case "unwritten":
            return Made(unit=None, function=lambda _: np.full((1, WIDTH), POISON, np.uint8))
        case "constant":
            return Operation(unit=None)
        case "barrier":
            return Operation(unit="barrier")
        case "prime" | "flush":
            return Operation(unit="load" if name == "prime" else "store")
        case "fill":
            return Lanewise(inputs=(A,), function=lambda a: a, dtype=dtype, width=size)
        case "accumulate":
            return Lanewise(inputs=(A, B), function=np.add, dtype=dtype, width=size)
        case "select":
            return Choice(inputs=(MASK, A, B), steers=(MASK,), width=size)
        case "mask_not":
            return Lanewise(inputs=(MASK, A), steers=(MASK,), function=np.logical_not, dtype=dtype, width=1)
        case "mask_and":
            both = (MASK, A, B)
            return Conjunction(inputs=both, steers=both, function=np.logical_and, dtype=dtype, width=1)
        case "cast":
            return casts.cast(dtype_name, source, variant, saturation)
        case "merge_cast":
            return casts.merge_cast(dtype_name, source, variant)
        case "exp_sub":
            return casts.exp_sub(source, variant)
        case "mul_cast":
            return casts.mul_cast(variant, saturation)
        case "truncate":
            return casts.truncate(dtype_name, variant, saturation)
        case "modulus":
            return casts.modulus(dtype_name, source)
        case "unpack" if dtype.kind == "i":
            return rearranging.signed_unpack(dtype, variant)
        case "interleave" | "deinterleave" | "pack" | "unpack" | "broadcast":
            return rearranging.fixed_shuffle(name, size, variant)
        case "reduce_sum" | "reduce_max" | "reduce_min" | "pair_sum":
            return rearranging.reduction(name, dtype_name, source, variant, saturation.floats)
        case "permute":
            return rearranging.permute(size)
        case "squeeze":
            return rearranging.squeeze(size)
        case "unsqueeze":
            return rearranging.unsqueeze(dtype)
        case "count":
            return rearranging.count_squeezed(dtype)
        case "histogram":
            return rearranging.histogram(variant)
        case "arange":
            return rearranging.arange(dtype, variant)
        case "pattern":
            return rearranging.mask_pattern(size, variant)
        case "first":
            return rearranging.first_lanes(size)
        case "bits_to_mask":
            return rearranging.bits_to_mask(variant)
        case "mask_to_bits":
            return rearranging.mask_to_bits(variant)
    access = access_of(name, size, variant, array_type(source).itemsize)
    assert access is not None, name
    return access
