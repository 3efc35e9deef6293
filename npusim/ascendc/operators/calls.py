"""One call of an operator: its keywords matched with the OpDef's inputs, outputs and attributes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from operator import index
from typing import Any, NamedTuple

import numpy as np

from npusim.ascendc.host.graph import FORMATS, GraphType, element_with, type_name
from npusim.ascendc.operators.definition import Attribute, Definition, Option, Port
from npusim.ascendc.operators.host import DEVICE_ADDRESS
from npusim.chip import Chip
from npusim.errors import InputError, Unsupported, did_you_mean
from npusim.runtime.memory.arguments import EmptyTensor, GlobalMemory, bare, is_tensor
from npusim.tensors import DataType

_ND, _NZ, _ABSENT = map(FORMATS.index, ("ND", "FRACTAL_NZ", "NULL"))
PLAIN_FORMATS = {FORMATS.index(it) for it in ("ND", "NCHW", "NHWC", "HWCN", "NDHWC", "NCDHW", "NC", "NCL")}
_ELEMENTS = {"Bool": np.bool_, "Float": np.float32, "Int": np.int64}
_MOST_DIMS = 25


@dataclass(frozen=True, eq=False)
class Given:
    """A tensor as it lies in memory, and the shape that it stands for."""

    tensor: Any
    format: int | None = None
    origin: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(bare(self.tensor).shape)

    @property
    def dtype(self) -> DataType:
        return DataType.of(bare(self.tensor).dtype)

    def data(self, chip: Chip) -> Any:
        """Its bytes, or None."""
        gm = GlobalMemory(chip)
        gm.add("a tensor", self.tensor)
        return gm.contents[0]


def formatted(tensor: Any, format: str, shape: Sequence[int] | None = None) -> Given:
    """An operator's tensor that already lies in this format, such as "FRACTAL_NZ". `shape` is what it stands for."""
    name = str(format).upper().removeprefix("FORMAT_").replace("FRACTAL_NZ", "NZ")
    name = name.replace("NZ", "FRACTAL_NZ", 1) if name.startswith("NZ") else name
    if name not in FORMATS:
        raise InputError(f"there is no format {format!r}.{did_you_mean(name, FORMATS)}")
    if not is_tensor(tensor):
        raise InputError(f"formatted takes a tensor, such as a numpy array, not {type(tensor).__name__}")
    return Given(tensor, FORMATS.index(name), None if shape is None else tuple(map(index, shape)))


class Bound(NamedTuple):
    """An input or an output of a call. One that is left out still has a dtype, for the kernel's macros."""

    port: Port
    tensors: list[Given]
    dtype: int
    format: int


class Call(NamedTuple):
    inputs: list[Bound]
    outputs: list[Bound]
    attributes: list[tuple[int, list[int], list[bytes]]]  # as RuntimeAttrs reads them

    @property
    def missing_outputs(self) -> list[Port]:
        return [it.port for it in self.outputs if not it.tensors and it.port.option is not Option.OPTIONAL]

    def request(self, definition: Definition, chip: Chip, inferring: bool = False) -> tuple[Any, ...]:
        """For host.cpp. A tensor that is left out keeps its place, as shipped hosts expect of an aclnn call."""
        sides = []
        for side in (self.inputs, self.outputs):
            tensors, anchors = list[Any](), []
            for number, bound in enumerate(side):
                is_read = side is self.inputs and (
                    bound.port.is_read_by_host or number in definition.read_inputs
                )
                facts = [_facts(bound, given, chip, is_read) for given in bound.tensors]
                is_wanted = inferring and side is self.outputs
                anchors.append((len(tensors), len(facts) or int(is_wanted)))
                blank: Any = (bound.dtype, _ND, bound.format if is_wanted else _ABSENT, [], [], b"", 0)
                tensors += facts or [blank] * (side is self.outputs or bound.port.option is Option.OPTIONAL)
            sides.append((tensors, anchors))
        return *sides, self.attributes


def _facts(bound: Bound, given: Given, chip: Chip, is_read: bool) -> tuple[Any, ...]:
    shape, name = given.shape, bound.port.name
    stored = bound.format if given.format is None else given.format
    origin = shape if given.origin is None else given.origin
    if len(shape) > _MOST_DIMS:
        raise InputError(f"{name} has {len(shape)} dimensions, but an operator takes at most {_MOST_DIMS}")
    if stored == _NZ and given.origin is None:
        if len(shape) < 4:
            raise InputError(
                f"{name} must be in FRACTAL_NZ, with four or more dimensions, but has the shape {shape}"
            )
        origin = (*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1])
    is_read = is_read or bool(bound.port.scalar)
    data = given.data(chip) if is_read else b""
    if data is None:
        raise InputError(f"the host reads the values of {name}, so it cannot be made by npusim.empty")
    formats = stored if stored in PLAIN_FORMATS else _ND, stored
    return bound.dtype, *formats, list(origin), list(shape), bytes(data), 0 if is_read else DEVICE_ADDRESS


def bind(definition: Definition, keywords: Mapping[str, Any]) -> Call:
    """Outputs may be missing."""
    name = definition.name
    if definition.communicates:
        raise Unsupported(f"{name} communicates between devices (MC2), which is unsupported by npusim")
    for keyword in keywords.keys() - definition.names:
        raise InputError(
            f"{name} has no input, output or attribute {keyword!r}.{did_you_mean(keyword, definition.names)} "
            f"It has {', '.join(definition.names)}"
        )
    required = [it.name for it in definition.inputs if it.option is Option.REQUIRED]
    required += [
        it.name for it in definition.attributes if it.default is None and it.option is Option.REQUIRED
    ]
    if missing := [it for it in required if keywords.get(it) is None]:
        raise InputError(
            f"cannot call {name}: {', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing"
        )
    ports = [*definition.inputs, *definition.outputs]
    given = {port.name: _tensors(port, keywords.get(port.name)) for port in ports}
    chosen = _combination(name, ports, given)
    converted = {port.name: _converted(port, given[port.name], chosen) for port in ports}
    bound = [Bound(port, converted[port.name], *chosen[port.name]) for port in ports]
    attributes = [_attribute(name, it, keywords.get(it.name)) for it in definition.attributes]
    return Call(bound[: len(definition.inputs)], bound[len(definition.inputs) :], attributes)


def _tensors(port: Port, value: Any) -> list[Given]:
    """Numbers stay as they are until the dtype is known."""
    is_list = port.option is Option.DYNAMIC and isinstance(value, list | tuple) and not port.scalar
    values = [] if value is None else value if is_list else [value]
    tensors = [it if isinstance(it, Given) else Given(it) for it in values]
    for it in tensors:
        if not is_tensor(it.tensor) and not (port.scalar or port.is_read_by_host):
            wanted = (
                "a list of tensors" if port.option is Option.DYNAMIC else "a tensor, such as a numpy array"
            )
            raise InputError(f"{port.name} takes {wanted}, not {type(it.tensor).__name__}")
    if len({it.dtype for it in tensors if is_tensor(it.tensor)}) > 1:
        raise InputError(f"the tensors of {port.name} differ in dtype")
    return tensors


def _converted(port: Port, tensors: list[Given], chosen: Mapping[str, tuple[int, int]]) -> list[Given]:
    if all(is_tensor(it.tensor) for it in tensors):
        return tensors
    dtype = element_with(chosen[port.name][0])
    with suppress(TypeError, ValueError, OverflowError):
        numbers = [np.atleast_1d(np.asarray(it.tensor)) for it in tensors]
        arrays = [it.astype(dtype.numpy) for it in numbers if it.dtype.kind not in "OSU"]
        if all(dtype.is_float or (one == other).all() for one, other in zip(numbers, arrays, strict=True)):
            return [replace(it, tensor=array) for it, array in zip(tensors, arrays, strict=True)]
    raise InputError(f"{port.name} takes a tensor or numbers of {dtype}, not {tensors[0].tensor!r}")


def _combination(
    name: str, ports: Sequence[Port], given: Mapping[str, list[Given]]
) -> dict[str, tuple[int, int]]:
    """The first dtypes and formats of the OpDef that fit, with ND wherever it is allowed."""
    facts = {
        port.name: (first.dtype.cann_id if is_tensor(first.tensor) else None, first.format)
        for port in ports
        for first in given[port.name][:1]
    }
    count = max((len(it) for port in ports for it in _paired(port)), default=1) or 1
    columns = [dict(_column(ports, column, facts)) for column in range(count)]
    fitting = [it for it in columns if all(_fits(facts[port], it[port]) for port in facts)]
    if fitting:
        return min(fitting, key=lambda it: sum(it[port][1] not in PLAIN_FORMATS for port in facts))

    def listed(found: Mapping[str, tuple[int | None, int | None]]) -> str:
        return ", ".join(f"{port}: {_spelt(*found[port])}" for port in facts if facts[port][0] is not None)

    allowed = "".join(f"\n  {line}" for line in dict.fromkeys(map(listed, columns)))
    raise InputError(f"{name} does not take {listed(facts)}. The nearest that its OpDef allows are:{allowed}")


def _paired(port: Port) -> list[tuple[int, ...]]:
    return [() if port.any_dtype else port.dtypes, () if port.any_format else port.formats]


def _column(
    ports: Sequence[Port], column: int, facts: Mapping[str, tuple[int | None, int | None]]
) -> Iterator[tuple[str, tuple[int, int]]]:
    chosen: dict[str, tuple[int, int]] = {}
    for port in ports:
        dtype, stored = facts.get(port.name, (None, None))
        dtype = _pick(port.dtypes, port.any_dtype, column, dtype, GraphType.DT_FLOAT)
        stored = _pick(port.formats, port.any_format, column, _ND if stored is None else stored, _ND)
        followed = port.converted_to if isinstance(port.converted_to, str) else port.dtype_of
        dtype = (
            port.converted_to
            if isinstance(port.converted_to, int)
            else chosen.get(followed or "", [dtype])[0]
        )
        chosen.setdefault(port.name, (dtype, chosen.get(port.format_of or "", (0, stored))[1]))
    yield from chosen.items()


def _pick(choices: Sequence[int], is_free: bool, column: int, wish: int | None, default: int) -> int:
    if not choices:
        return default if wish is None else wish
    if is_free:
        return wish if wish is not None and wish in choices else choices[0]
    return choices[min(column, len(choices) - 1)]


def _fits(given: tuple[int | None, int | None], allowed: tuple[int, int]) -> bool:
    dtype, stored = given
    return dtype in (None, allowed[0]) and (
        stored in (None, allowed[1]) or {stored, allowed[1]} <= PLAIN_FORMATS
    )


def _spelt(dtype: int | None, stored: int | None) -> str:
    text = type_name(dtype or 0)
    with suppress(Unsupported):
        text = str(element_with(dtype or 0))
    return text if stored is None or stored == _ND else f"{text} in {FORMATS[stored]}"


def _attribute(name: str, attribute: Attribute, value: Any) -> tuple[int, list[int], list[bytes]]:
    depth, kind = attribute.kind.count("List"), attribute.kind.replace("List", "")
    if value is None:
        value = (
            attribute.default
            if attribute.default is not None
            else []
            if depth
            else ""
            if kind == "String"
            else 0
        )
    with suppress(TypeError, ValueError, OverflowError):
        if kind == "String":
            return 0, [1], [str.encode(value, errors="surrogateescape") + bytes(8)]
        rows = [[_number(kind, it) for it in row] for row in ([[value]], [value], value)[depth]]
        data = [np.array(row, _ELEMENTS[kind]).tobytes() + bytes(8) for row in rows]
        if attribute.kind == "Float":
            return 0, [1, 1], [*data, np.float64(value).tobytes()]
        return depth, list(map(len, rows)), data
    raise InputError(
        f"{name}'s attribute {attribute.name} is declared as {attribute.kind}, which cannot hold {value!r}"
    )


def _number(kind: str, value: Any) -> float:
    value = value.item() if isinstance(value, np.generic) else value
    if kind == "Float" and isinstance(value, Real):
        return float(value)
    if kind == "Bool" and value not in (0, 1):
        raise ValueError
    return index(value)


def inferred_outputs(call: Call, answer: Mapping[str, Any]) -> Iterator[tuple[str, EmptyTensor]]:
    """The outputs that a call lacks, from the host's answer to "infer" or from the inputs that they follow."""
    inputs, at = {it.port.name: it.tensors for it in call.inputs}, 0
    for bound in call.outputs:
        port, shape = bound.port, answer["shapes"][at]
        if not bound.tensors:
            if shape is None and inputs.get(port.shape_of or ""):
                shape = inputs[port.shape_of or ""][0].shape
            if shape is not None and min(shape, default=0) >= 0 and port.option is not Option.DYNAMIC:
                yield port.name, EmptyTensor(tuple(shape), element_with(answer["dtypes"][at]))
            elif port.option is not Option.OPTIONAL:
                raise InputError(
                    f"the output {port.name} is missing, and the project does not infer its shape"
                )
        at += len(bound.tensors) or 1
