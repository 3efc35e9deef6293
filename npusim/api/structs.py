"""Structs: records of typed scalars that the host fills and a kernel reads."""

import ctypes
from typing import Any, ClassVar, Self

import numpy as np

from npusim.api.dtypes import DataType
from npusim.api.numeric import typed, typed_number
from npusim.api.site import in_kernel
from npusim.errors import InputError, did_you_mean

__all__ = ["Field", "Struct", "StructField"]

_REQUIRED: Any = object()


class BaseField:
    """A member of a Struct. `name` is what C++ calls it."""

    def __init__(self, default: Any, name: str | None) -> None:
        self.required = default is _REQUIRED
        self.default = 0 if self.required else default
        self.name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        # An instance's own value comes first, so reading a field never gets here.
        return self

    def stored(self, value: Any) -> Any:
        """What the member holds once `value` is assigned to it."""
        raise NotImplementedError

    def unpack(self, data: bytes) -> Any:
        raise NotImplementedError

    def c_type(self) -> Any:
        raise NotImplementedError


class Field(BaseField):
    """A scalar member. A value assigned to it is converted to `dtype`, as in C."""

    def __init__(
        self, dtype: DataType, default: Any = _REQUIRED, name: str | None = None, enum: str | None = None
    ) -> None:
        super().__init__(default, name)
        self.dtype, self.enum_name = dtype, enum

    def stored(self, value: Any) -> Any:
        return typed_number(value, self.dtype)

    def unpack(self, data: bytes) -> Any:
        return np.frombuffer(data, self.dtype.element.numpy, 1)[0].item()

    def c_type(self) -> Any:
        return np.ctypeslib.as_ctypes_type(np.dtype(f"u{self.dtype.element.numpy.itemsize}"))


class StructField(BaseField):
    """A member that is itself a Struct. Assigning to it copies."""

    def __init__(self, struct_cls: type["Struct"], default: Any = None, name: str | None = None) -> None:
        super().__init__(struct_cls() if default is None else default, name)
        self.struct_cls = struct_cls

    def stored(self, value: Any) -> "Struct":
        if not isinstance(value, self.struct_cls):
            raise TypeError
        return value.create_local()

    def unpack(self, data: bytes) -> "Struct":
        return self.struct_cls.unpack(data)

    def c_type(self) -> Any:
        return self.struct_cls._c_layout()


class Struct:
    """Subclass it with `Field` and `StructField` attributes; make instances by keyword.

    A kernel gets a private, writable copy on each core. In one that a kernel makes, a field with no default is 0.
    """

    struct_fields: ClassVar[dict[str, BaseField]] = {}
    _packing: ClassVar[int] = 8

    def __init_subclass__(cls, pack: int = 8) -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, BaseField)}
        cls.struct_fields = cls.struct_fields | own
        cls._packing = pack

    def __init__(self, **fields: Any) -> None:
        for name in fields:
            self.get_field(name)
        for name, field in self.struct_fields.items():
            if field.required and name not in fields and not in_kernel():
                raise InputError(f"{type(self).__name__} needs a value for {name}, which has no default")
            setattr(self, name, fields.get(name, field.default))

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.struct_fields.get(name)
        if field is not None:
            try:
                value = field.stored(value)
            except (TypeError, ValueError):
                raise InputError(f"{type(self).__name__}.{name} cannot hold {value!r}") from None
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        members = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.struct_fields)
        return f"{type(self).__name__}({members})"

    @classmethod
    def get_field(cls, name: str) -> BaseField:
        if name not in cls.struct_fields:
            raise InputError(f"{cls.__name__} has no field {name!r}.{did_you_mean(name, cls.struct_fields)}")
        return cls.struct_fields[name]

    def create_local(self) -> Self:
        """A copy that shares nothing with this one."""
        local = object.__new__(type(self))
        for name, value in vars(self).items():
            if isinstance(value, Struct):
                value = value.create_local()
            elif isinstance(field := self.struct_fields.get(name), Field):
                value = typed(value, field.dtype)
            object.__setattr__(local, name, value)
        return local

    __copy__ = create_local

    def pack(self) -> bytes:
        """The bytes of the C struct."""
        layout = self._c_layout()
        packed = bytearray(ctypes.sizeof(layout))
        for name, field in self.struct_fields.items():
            value, at = getattr(self, name), getattr(layout, name).offset
            data = (
                field.dtype.element.numpy.type(value).tobytes() if isinstance(field, Field) else value.pack()
            )
            packed[at : at + len(data)] = data
        return bytes(packed)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """The struct at the start of `data`, which is laid out as `pack` gives it."""
        layout, struct = cls._c_layout(), object.__new__(cls)
        if len(data) < (nbytes := ctypes.sizeof(layout)):
            raise InputError(f"a {cls.__name__} takes {nbytes:,} B, but only {len(data):,} B were given")
        for name, field in cls.struct_fields.items():
            setattr(struct, name, field.unpack(data[getattr(layout, name).offset : nbytes]))
        return struct

    @classmethod
    def _c_layout(cls) -> Any:
        members = [(name, field.c_type()) for name, field in cls.struct_fields.items()]
        attributes = {"_layout_": "ms", "_pack_": cls._packing, "_fields_": members}
        return type(cls.__name__, (ctypes.Structure,), attributes)
