"""A tensor that a session holds in one of its buffers."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from npusim.api.tensor import BaseTensor
from npusim.chip import Buffer
from npusim.errors import InputError
from npusim.program.footprint import Array
from npusim.program.plan import second_ub_port
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.session.layout import Layout
from npusim.session.picture import Picture
from npusim.tensors import DataType, RawTensorData


@dataclass(frozen=True, eq=False, repr=False)
class SessionTensor:
    """It shows the buffer as it is now, so a later instruction that writes there changes it."""

    _core: Core
    _handle: BaseTensor
    _layout: Layout
    _draw: Callable[[], Picture] | None = None

    @property
    def buffer(self) -> str:
        return self._handle.port.buffer.name

    @property
    def dtype(self) -> DataType:
        return self._layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def layout(self) -> str:
        """ND, NZ, ZZ or ZN."""
        return self._layout.order

    @property
    def nbytes(self) -> int:
        """The bytes of data, without padding."""
        return self._layout.bytes_of(prod(self.shape))

    @property
    def padding(self) -> int:
        return self._layout.stored_bytes - self.nbytes

    @property
    def raw(self) -> RawTensorData:
        """A copy of the buffer's bytes, padding included, shaped as they are stored."""
        stored = read_bytes(self._core, self._handle, self._layout.stored_bytes)
        return RawTensorData.from_bytes(self.dtype, self._layout.raw_shape, stored.tobytes())

    def to_numpy(self) -> Array:
        return self._layout.decode(self.raw.to_numpy())

    def picture(self) -> Picture:
        """Of the move that made this tensor, with all its instructions; of the last leg, if it went through L1."""
        if self._draw is None:
            raise InputError(f"no move made {self!r}; ask the transfer that wrote it for its picture")
        return self._draw()

    def in_second_ub(self) -> "SessionTensor":
        """The same addresses in the UB of vector core 1, which only the cube core's transfers reach."""
        if self._handle.port.buffer is not Buffer.UB:
            raise InputError(f"{self!r} is not in UB")
        view = self._handle[0]
        view.port = second_ub_port(view.port.dtype)
        return SessionTensor(self._core, view, self._layout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_numpy(), dtype)

    __iter__ = None  # else Python would iterate by __getitem__, which has no end

    def __getitem__(self, offset: Any) -> "SessionTensor":
        """As in a kernel, `t[k:]` is a flat view that starts k stored elements on."""
        view = self._handle[offset]
        size = view.nbytes * 8 // view.port.bits
        return SessionTensor(self._core, view, Layout("ND", self.dtype, (size,), size))

    def __repr__(self) -> str:
        return (
            f"<{' x '.join(map(str, self.shape))} {self.dtype.label} in {self.buffer} as {self.layout}: "
            f"{self.nbytes:,} B of data, {self.padding:,} B of padding>"
        )
