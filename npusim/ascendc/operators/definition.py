"""An OpDef, as npusim/op/definition.h describes it."""

from enum import IntEnum
from typing import Any

import msgspec

from npusim.ascendc.operators.fields import Layout
from npusim.chip import Chip

_SOCS = {
    1001: ("ascend910",),
    2002: ("ascend310p",),
    3002: ("ascend310b",),
    3510: ("ascend950", "ascend910_95"),
}


class Option(IntEnum):
    IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL = range(5)


class Port(msgspec.Struct, frozen=True):
    """An input or an output. Its dtypes and formats pair up with those of the others, unless any will do."""

    name: str
    option: Option = Option.REQUIRED
    dtypes: tuple[int, ...] = ()
    formats: tuple[int, ...] = ()
    any_dtype: bool = False
    any_format: bool = False
    dtype_of: str | None = None
    format_of: str | None = None
    shape_of: str | None = None
    is_read_by_host: bool = False
    scalar: str | None = None  # its type in the aclnn entry
    converted_to: int | str | None = None  # a scalar's dtype, or the input that has it
    version: int = 0
    has_computed_shape: bool = False
    initial: tuple[
        tuple[int, int | float], ...
    ] = ()  # a ScalarType and a value, for each of the dtypes or for all


class Attribute(msgspec.Struct, frozen=True):
    name: str
    kind: str = "Int"
    option: Option = Option.REQUIRED
    default: Any = None
    version: int = 0


class Definition(msgspec.Struct, frozen=True):
    """As it stands for one kind of chip."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]
    settings: dict[str, str]
    classes: dict[str, Layout]  # by their first argument of REGISTER_TILING_DATA_CLASS
    read_inputs: tuple[int, ...]
    launches_empty: bool
    communicates: bool

    @property
    def names(self) -> list[str]:
        ports = [it.name for it in (*self.inputs, *self.outputs)]
        return list(dict.fromkeys(ports + [it.name for it in self.attributes]))


def socs_of(chip: Chip) -> tuple[str, ...]:
    """The names that AddConfig may have for a chip, the closest first."""
    if chip.arch == 2201:
        return ("ascend910_93", "ascend910b") if "910_93" in chip.name else ("ascend910b", "ascend910_93")
    return _SOCS.get(chip.arch, ("",))


def definition_on(chip: Chip, facts: dict[str, Any]) -> Definition:
    """A chip's configuration replaces what it restates."""
    config = next((facts["configs"][soc] for soc in socs_of(chip) if soc in facts["configs"]), None)
    if config is not None:
        facts = facts | {"settings": config["settings"]}
        for side in ("inputs", "outputs"):
            restated = {port["name"]: _restated(port) for port in config[side]}
            facts[side] = [port | restated.get(port["name"], {}) for port in facts[side]]
    return msgspec.convert(facts, Definition)


def _restated(port: dict[str, Any]) -> dict[str, Any]:
    reset = {f"any_{kind}": False for kind in ("dtype", "format") if f"{kind}s" in port}
    return reset | {f"{kind}_of": None for kind in ("dtype", "format") if f"{kind}s" in port} | port
