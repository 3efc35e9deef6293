"""The loads and stores of a vector function. Each says, for every byte of its register, which byte of UB it meets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npusim.isa.regbase.enums import LoadDist, MemType, StoreDist
from npusim.isa.regbase.shapes import BYTE, MASK, WIDTH, A, B, C, Operation, lanes_on
from npusim.program.footprint import Array

BLOCK = 32
NOWHERE = -(1 << 40)  # in place of an address: a load gives zero there, and a store leaves the byte out

Offsets = Callable[[Array, Sequence[Any]], Array]


@dataclass(kw_only=True, eq=False)
class Access(Operation):
    """`offsets` gets a column of the instructions' amounts, and their inputs. A store's data is its input A."""

    kind: MemType
    offsets: Offsets
    alignment: int = BLOCK
    reach: int | None = 2 * WIDTH  # the most bytes from its address, if there is such a limit
    index_bytes: int = 0  # of an index, which the last input has for each `lane` bytes
    lane: int = 0
    element: int = 1  # the bytes of UB that an index counts
    holds_tail: bool = False  # what lies past its last whole block waits in an UnalignReg
    in_blocks: bool = False

    @property
    def writes(self) -> bool:
        return self.kind in (MemType.VEC_STORE, MemType.SCALAR_STORE)

    def places(self, addresses: Array, amounts: Array, inputs: Sequence[Any]) -> Array:
        """An address for each byte, or a number near NOWHERE."""
        result: Array = addresses[:, None].astype(np.int64) + self.offsets(amounts[:, None], inputs)
        return result


def _only(on: Array, offsets: Array) -> Array:
    return np.where(on, offsets, NOWHERE)


def _load(offsets: Offsets, *inputs: int, **traits: Any) -> Access:
    traits.setdefault("kind", MemType.VEC_LOAD)
    return Access(inputs=inputs, steers=inputs, unit="load", offsets=offsets, **traits)


def _store(offsets: Offsets, *steers: int, **traits: Any) -> Access:
    traits.setdefault("kind", MemType.VEC_STORE)
    return Access(inputs=(A, *steers), steers=steers, unit="store", offsets=offsets, **traits)


def _distribution(name: str, size: int) -> tuple[str, int]:
    """Such as ("UNPACK", 2) for DIST_UNPACK_B16."""
    style, _, width = name.removeprefix("DIST_").rpartition("_B")
    return (style, int(width) // 8) if width.isdigit() else (width, size)


def _aligned_load(variant: int, size: int) -> Access:
    """A load into two registers is two instructions, whose amounts are 0 and 1."""
    style, size = _distribution(LoadDist(variant).name, size)
    lane, within = np.divmod(BYTE, size)
    if style == "DINTLV":
        return _load(lambda odd, _: (2 * lane + odd) * size + within)
    offsets, alignment = {
        "NORM": (BYTE, BLOCK),
        "BRC": (within, size),
        "US": (lane // 2 * size + within, BLOCK),
        "DS": (lane * 2 * size + within, BLOCK),
        "UNPACK": (_only(lane % 2 == 0, lane // 2 * size + within), BLOCK),
        "UNPACK4": (_only(lane % 4 == 0, lane // 4), BLOCK),
        "BLK": (BYTE % BLOCK, BLOCK),
        "E2B": (BYTE // BLOCK * size + within, 8 * size),
    }[style]
    return _load(lambda *_: offsets, alignment=alignment, beats=2 if style == "DS" else 1)


def _aligned_store(variant: int, size: int) -> Access:
    style, size = _distribution(StoreDist(variant).name, size)
    lane, within = np.divmod(BYTE, size)
    if style == "INTLV":
        return _store(lambda odd, _: (2 * lane + odd) * size + within)
    if style == "FIRST_ELEMENT":
        return _store(lambda *_: _only(lane == 0, BYTE), alignment=size)
    kept = size // {"NORM": 1, "PACK": 2, "PACK4": 4}[style]
    offsets = _only(within < kept, lane * kept + within)
    return _store(lambda _, inputs: _only(lanes_on(inputs[MASK], size), offsets), MASK, reach=WIDTH)


def _strided(stride: Array) -> Array:
    return np.asarray(BYTE // BLOCK * (stride & 0xFFFF) * BLOCK + BYTE % BLOCK)


def _block_load(size: int, stride: Array, inputs: Sequence[Any]) -> Array:
    on = lanes_on(inputs[MASK], size).reshape(-1, WIDTH // BLOCK, BLOCK).any(axis=2)
    return _only(on.repeat(BLOCK, axis=1), _strided(stride))


def _indexed(lane: int, size: int, index_bytes: int, slot: int, _: Array, inputs: Sequence[Any]) -> Array:
    """An element of `size` bytes for each lane."""
    index = np.minimum(inputs[slot].view(f"u{index_bytes}")[:, : WIDTH // lane].astype(np.uint64), 1 << 32)
    offsets = index.astype(np.int64).repeat(lane, axis=1) * size + BYTE % lane
    return _only(lanes_on(inputs[MASK], lane) & (BYTE % lane < size), offsets)


def _gathered_blocks(_: Array, inputs: Sequence[Any]) -> Array:
    starts, on = inputs[A].view(np.uint32)[:, :8], inputs[MASK][:, :BLOCK:4] != 0
    return _only(on.repeat(BLOCK, axis=1), starts.repeat(BLOCK, axis=1) + BYTE % BLOCK)


def _squeezed(size: int, _: Array, inputs: Sequence[Any]) -> Array:
    count = np.count_nonzero(inputs[MASK][:, ::size], axis=1)[:, None] * size
    return _only(count > BYTE, inputs[C].view(np.uint32)[:, :1] + BYTE)


def _first(count: Array, _: Sequence[Any]) -> Array:
    return _only(count > BYTE, BYTE)


def access_of(name: str, size: int, variant: int, index_bytes: int) -> Access | None:
    anywhere: dict[str, Any] = {"reach": None, "beats": 2}
    match name:
        case "load":
            return _aligned_load(variant, size)
        case "store":
            return _aligned_store(variant, size)
        case "load_blocks":
            return _load(partial(_block_load, size), MASK, in_blocks=True, **anywhere)
        case "store_blocks":
            offsets: Offsets = lambda stride, inputs: _only(lanes_on(inputs[MASK], size), _strided(stride))  # noqa: E731
            return _store(offsets, MASK, in_blocks=True, **anywhere)
        case "load_unaligned":
            return _load(lambda *_: BYTE, alignment=1)
        case "store_unaligned":
            return _store(_first, alignment=1, holds_tail=True)
        case "store_squeezed":
            return _store(partial(_squeezed, size), MASK, C, alignment=1, holds_tail=True, reach=None)
        case "load_bytes":
            return _load(_first, alignment=variant)
        case "store_bytes":
            return _store(_first, alignment=variant)
        case "scalar_load":
            return _load(_first, alignment=1, kind=MemType.SCALAR_LOAD, reach=8)
        case "scalar_store":
            return _store(_first, alignment=1, kind=MemType.SCALAR_STORE, reach=8)
        case "gather":
            offsets = partial(_indexed, size, variant, index_bytes, A)
            return _load(offsets, MASK, A, index_bytes=index_bytes, lane=size, element=variant, **anywhere)
        case "scatter":
            offsets = partial(_indexed, size, variant, index_bytes, B)
            return _store(offsets, MASK, B, index_bytes=index_bytes, lane=size, element=variant, **anywhere)
        case "gather_blocks":
            return _load(_gathered_blocks, MASK, A, index_bytes=4, lane=BLOCK, in_blocks=True, **anywhere)
    return None
