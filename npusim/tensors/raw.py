"""A tensor on the host: dtype, shape and bytes."""

import sys
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from npusim.errors import InputError
from npusim.tensors.base import HostTensor, encode
from npusim.tensors.codes import code_type, flat_bytes, native, to_bytes, to_codes
from npusim.tensors.dtypes import Array, Bytes, DataType
from npusim.tensors.files import FilePath, read_tensor, write_tensor
from npusim.tensors.shapes import Shape, ShapeLike, data_size, describe, extents, packed_shape
from npusim.tensors.storage import Storage

ByteSource = bytes | bytearray | memoryview | Array


class RawTensorData(HostTensor):
    """Row-major elements in a `Storage`, 4-bit types packed two to a byte.

    The tensor is zero-filled, unless it is built over `storage`, which it then shares.
    `device_ptr` (where it was uploaded), `is_shm` and `shm_offset` (its place in a window shared
    between ranks) are the caller's notes: npusim keeps them and does not act on them.
    """

    def __init__(
        self, dtype: object = DataType.UINT8, shape: ShapeLike = (), storage: Storage | None = None
    ) -> None:
        self._dtype = DataType.of(dtype)
        self.shape = extents(shape)
        if not isinstance(storage, Storage | None):
            raise InputError(
                "storage must be another tensor's .storage; for data use from_numpy or from_bytes"
            )
        self.storage = Storage(self.nbytes) if storage is None else storage
        self.device_ptr: int | None = None
        self.shm_offset = 0
        self._is_shm = False

    @classmethod
    def from_numpy(cls, array: ArrayLike) -> Self:
        """Shares the memory of a C-contiguous array of a whole-byte type, and copies any other.

        A 0-d array becomes shape (1,), since the empty shape holds nothing.
        """
        elements = native(np.atleast_1d(np.asarray(array)))
        dtype = DataType.of(elements.dtype)
        return cls(dtype, elements.shape, Storage.over(to_bytes(dtype, elements)))

    @classmethod
    def from_torch(cls, tensor: Any) -> Self:
        """Like `from_numpy`, for a dense CPU tensor."""
        if not is_torch_tensor(tensor):
            raise InputError(f"expected a torch tensor, not {type(tensor).__name__}")
        torch = sys.modules["torch"]
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise InputError(
                f"the tensor is {tensor.layout} on {tensor.device}; it must be dense and on the CPU"
            )
        dtype = DataType.of(tensor.dtype)
        if dtype.bits != 8 * tensor.element_size():
            raise InputError(f"torch does not define how {tensor.dtype} is stored; pass its bytes as uint8")
        flat = tensor.detach().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
        return cls(dtype, tuple(tensor.shape) or (1,), Storage.over(flat.view(torch.uint8).numpy()))

    @classmethod
    def constant(cls, dtype: object, shape: ShapeLike, value: Any) -> Self:
        """A tensor filled with one value. A Python number is converted and must fit an integer type;
        a numpy scalar keeps its bits, and must be as wide as an element."""
        tensor = cls(dtype, shape)
        code = encode(value, tensor.dtype)
        if code.ndim:
            raise InputError(f"a constant is one value, not {code.size}; use from_values")
        tensor._fill(np.broadcast_to(code, tensor.size))
        return tensor

    @classmethod
    def from_values(cls, dtype: object, shape: ShapeLike, values: Any) -> Self:
        """A tensor that starts with `values`, each taken as by `constant`; the rest is zero bits."""
        tensor = cls(dtype, shape)
        given = encode(values, tensor.dtype).reshape(-1)
        if given.size > tensor.size:
            raise InputError(f"{given.size} values do not fit in {describe(tensor.dtype, tensor.shape)}")
        codes = np.zeros(tensor.size, code_type(tensor.dtype))
        codes[: given.size] = given
        tensor._fill(codes)
        return tensor

    @classmethod
    def from_bytes(cls, dtype: object, shape: ShapeLike, data: ByteSource | list[int]) -> Self:
        """A tensor of any dtype that starts with a copy of `data`; the rest is zero."""
        tensor = cls(dtype, shape)
        given = encode(data, DataType.UINT8) if isinstance(data, list) else _as_bytes(data)
        if given.size > tensor.nbytes:
            raise InputError(f"{given.size} bytes do not fit in {describe(tensor.dtype, tensor.shape)}")
        tensor.data[: given.size] = given
        return tensor

    @classmethod
    def from_buffer(cls, dtype: object, shape: ShapeLike, buffer: ByteSource) -> Self:
        """A copy of the first `nbytes` of a buffer, which must be at least that long."""
        borrowed = cls(dtype, shape, Storage.over(_as_bytes(buffer)))
        return cls.from_bytes(dtype, shape, borrowed._element_bytes())

    @classmethod
    def load(
        cls,
        path: FilePath,
        dtype: object = None,
        shape: ShapeLike | None = None,
        *,
        format: str | None = None,
        high_first: bool = False,
    ) -> Self:
        """Reads a file in one of the formats of `save`; InputError says why it cannot.

        Bare bytes need `dtype`, and are flat without `shape`. A file that describes itself must have
        that dtype, and as many elements as that shape.
        """
        wanted = None if dtype is None else DataType.of(dtype)
        return cls(*read_tensor(path, format, wanted, None if shape is None else extents(shape), high_first))

    @property
    def dtype(self) -> DataType:
        return self._dtype

    @property
    def data(self) -> Bytes:
        """The whole storage as a flat uint8 array."""
        return self.storage.data

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take. Resizing the storage does not change it."""
        return data_size(self.dtype, self.shape)

    @property
    def element_size(self) -> int:
        """Bytes per element; -1 for 4-bit types."""
        return self.dtype.bits // 8 or -1

    @property
    def packed_shape(self) -> Shape:
        """The shape with an FP4 row counted in bytes; the shape itself for other types."""
        return packed_shape(self.dtype, self.shape)

    @property
    def is_shm(self) -> bool:
        """Whether `mark_shm` was called."""
        return self._is_shm

    def mark_shm(self, offset: int = 0) -> None:
        """Notes, for good, that the tensor lies `offset` bytes into a window shared between ranks."""
        self._is_shm, self.shm_offset = True, offset

    def codes(self) -> Array:
        return to_codes(self.dtype, self.shape, self._element_bytes())

    def copy(self) -> Self:
        """The same bytes and shm fields in new storage, with no device pointer."""
        duplicate = type(self)(self.dtype, self.shape, self.storage.copy())
        duplicate._is_shm, duplicate.shm_offset = self._is_shm, self.shm_offset
        return duplicate

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def to_file(self, path: FilePath) -> None:
        """Writes the whole storage with no header, all or nothing."""
        write_tensor(path, "bin", self.dtype, self.shape, self.data)

    def __repr__(self) -> str:
        return f"RawTensorData(DataType.{self.dtype.name}, {self.shape})"

    def _element_bytes(self) -> Bytes:
        if len(self.storage) < self.nbytes:
            raise InputError(
                f"{describe(self.dtype, self.shape)} takes {self.nbytes} bytes, "
                f"but its storage holds {len(self.storage)}"
            )
        return self.data[: self.nbytes]

    def _fill(self, codes: Array) -> None:
        self.data[:] = to_bytes(self.dtype, codes.reshape(self.shape or (0,)))


def is_torch_tensor(value: object) -> bool:
    """Decided without importing torch: whoever holds one of its tensors has imported it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _as_bytes(source: ByteSource) -> Bytes:
    return flat_bytes(source) if isinstance(source, np.ndarray) else np.frombuffer(source, np.uint8)
