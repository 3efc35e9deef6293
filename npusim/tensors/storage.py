"""The bytes behind a tensor."""

import numpy as np

from npusim.errors import InputError
from npusim.tensors.dtypes import Bytes

ALIGNMENT = 64


def _aligned_zeros(nbytes: int) -> Bytes:
    if nbytes < 0:
        raise InputError(f"storage cannot hold {nbytes} bytes")
    try:
        block = np.zeros(nbytes + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError) as error:
        raise InputError(f"{nbytes:,} bytes do not fit in this computer's memory") from error
    start = -block.ctypes.data % ALIGNMENT
    return block[start:][:nbytes]


class Storage:
    """A resizable byte vector that tensors can share. New storage is zeroed and 64-byte aligned.

    `data` is its content, as a flat uint8 array. Growing past `capacity` moves it: tensors follow,
    but arrays taken earlier keep the old memory.
    """

    def __init__(self, nbytes: int = 0) -> None:
        self.data = self._block = _aligned_zeros(nbytes)

    @classmethod
    def over(cls, data: Bytes) -> "Storage":
        """Storage on the memory of a flat uint8 array, wherever that starts."""
        storage = cls.__new__(cls)
        storage.data = storage._block = data
        return storage

    def __len__(self) -> int:
        return self.data.size

    @property
    def capacity(self) -> int:
        """How long the storage can become without moving."""
        return self._block.size

    def reserve(self, nbytes: int) -> None:
        """Makes the capacity at least `nbytes`, keeping length and content."""
        if nbytes > self.capacity:
            block = _aligned_zeros(nbytes)
            block[: len(self)] = self.data
            self._block, self.data = block, block[: len(self)]

    def resize(self, nbytes: int) -> None:
        """Sets the length; added bytes are zero."""
        if nbytes < 0:
            raise InputError(f"storage cannot hold {nbytes} bytes")
        self.reserve(nbytes)
        if nbytes > len(self):
            self._block[len(self) : nbytes] = 0
        self.data = self._block[:nbytes]

    def copy(self) -> "Storage":
        """The same bytes in new, aligned memory."""
        duplicate = Storage(len(self))
        duplicate.data[:] = self.data
        return duplicate

    def __reduce__(self) -> tuple[object, ...]:
        # Pickling `data` and `_block` apart would undo their overlap.
        return Storage.over, (self.data,)
