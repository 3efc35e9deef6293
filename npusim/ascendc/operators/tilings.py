"""What a tiling function chooses, and changes to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import index
from typing import Any, Self

from npusim.ascendc.operators.fields import Field, field_named
from npusim.ascendc.operators.variants import KernelSpec
from npusim.errors import InputError, did_you_mean

_FIELD = "data."  # before a field that is named like one of the settings
_SETTINGS = {"blocks": 16, "tiling_key": 64, "workspace": 48}  # with their bits


@dataclass(frozen=True, eq=False)
class Tiling:
    """`tiling["name"]` gives whatever may be a key of a search."""

    operator: str
    blocks: int
    tiling_key: int
    workspace: int  # in bytes, with the system's part
    raw: bytes = field(repr=False)
    log: list[str] = field(repr=False)
    _fields: Mapping[str, Field] = field(repr=False)
    _spec: KernelSpec = field(repr=False)

    @property
    def data(self) -> dict[str, Any]:
        """The fields of the tiling data. Those of an inner struct have names with dots."""
        return {name: it.read(self.raw) for name, it in self._fields.items()}

    @property
    def template(self) -> dict[str, int]:
        """The template arguments that the tiling key stands for, if the kernel has any."""
        return dict(self._spec.variant(self.tiling_key).arguments)

    def __getitem__(self, name: str) -> Any:
        if name in _SETTINGS:
            return getattr(self, name)
        found = self._field(name)
        return self.template[name] if found is None else found.read(self.raw)

    def __str__(self) -> str:
        values = {name: getattr(self, name) for name in _SETTINGS} | self.template
        values |= {_FIELD * (name in values) + name: value for name, value in self.data.items()}
        lines = [f"  {name:{max(map(len, values))}}  {value}" for name, value in values.items()]
        return "\n".join([f"{self.operator}, with {len(self.raw):,} B of tiling data", *lines, *self.log])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        settings = {name: _setting(name, changes.get(name, getattr(self, name))) for name in _SETTINGS}
        raw, arguments = bytearray(self.raw), {}
        for name, value in changes.items():
            if name not in _SETTINGS:
                if found := self._field(name):
                    found.write(raw, name, value)
                else:
                    arguments[name] = _setting(name, value)
        if arguments and (keys := self._spec.variant(self.tiling_key).keys):
            settings["tiling_key"] = keys.pack(
                list((keys.unpack(settings["tiling_key"]) | arguments).values())
            )
        return replace(self, raw=bytes(raw), **settings)  # type: ignore[arg-type]

    def _field(self, name: str) -> Field | None:
        """None for a template argument."""
        found = field_named(self._fields, str(name)) or field_named(
            self._fields, str(name).removeprefix(_FIELD)
        )
        if found is None and name not in self.template:
            known = [*self._fields, *self.template, *_SETTINGS]
            unseen = " Its fields are unknown, since the host copied them as plain bytes; use GetTilingData<T>() there."
            raise InputError(
                f"the tiling of {self.operator} has no {name!r}.{did_you_mean(name, known)} "
                f"It has {', '.join(known)}.{unseen * bool(self.raw and not self._fields)}"
            )
        return found


def _setting(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or index(value) >> _SETTINGS.get(name, 64):
        raise InputError(
            f"{name} is a whole number from 0 to {(1 << _SETTINGS.get(name, 64)) - 1:,}, not {value!r}"
        )
    return index(value)
