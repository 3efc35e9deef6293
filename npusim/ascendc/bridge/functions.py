"""What runtime/registers.cpp calls as it records vector functions."""

from typing import NoReturn
from weakref import WeakKeyDictionary

import numpy as np

from npusim.api.debug import dump_register
from npusim.ascendc.bridge.child import Child
from npusim.ascendc.bridge.fibers import Fiber
from npusim.errors import InputError
from npusim.isa.regbase.operations import Site, Spec, check_types
from npusim.runtime.functions import Preview, VectorFunction
from npusim.tensors import DataType

_SITES: WeakKeyDictionary[Child, list[Site]] = WeakKeyDictionary()
_FUNCTIONS: WeakKeyDictionary[Child, list[VectorFunction]] = WeakKeyDictionary()


def add_site(fiber: Fiber, label: str | None, name: str, dtype: str, variant: int, source: str | None) -> int:
    site = Site(Spec(name, dtype, variant, source or dtype), label, fiber.locate())
    check_types(site)
    sites = _SITES.setdefault(fiber.child, [])
    sites.append(site)
    return len(sites) - 1


def add_tape(fiber: Fiber, data: memoryview) -> int:
    functions = _FUNCTIONS.setdefault(fiber.child, [])
    functions.append(VectorFunction(bytes(data), _SITES[fiber.child]))
    return len(functions) - 1


def run(fiber: Fiber, number: int, scalars: memoryview, ar: int) -> None:
    _FUNCTIONS[fiber.child][number].issue(fiber.core, bytes(scalars), ar)


def preview(fiber: Fiber, start: int, data: memoryview, scalars: memoryview, number: int) -> bytes:
    running: Preview = fiber.core.part(Preview)
    if not start:
        running.restart()
    return running.result(bytes(data), bytes(scalars), _SITES[fiber.child], number)


def show(data: memoryview, dtype: str, mark: int, count: int) -> None:
    dump_register(np.frombuffer(data, DataType.of(dtype).numpy), mark, count)


def outside(label: str | None) -> NoReturn:
    raise InputError(
        f"{label or 'a register operation'} needs a vector function on a core; "
        "put it in a __simd_vf__ function or in a __VEC_SCOPE__ block"
    )


def too_long(limit: int) -> NoReturn:
    raise InputError(
        f"this vector function has made {limit:,} register operations in one call, which is npusim's limit; "
        "check that its loops end"
    )
