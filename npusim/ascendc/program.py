"""Running a whole program: its host code in the child, and each of its launches here."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from npusim.ascendc.bridge.child import Child, Ended, Order
from npusim.ascendc.bridge.fibers import HostFiber
from npusim.ascendc.bridge.images import ARGUMENT_ALIGNMENT, Image, Images, ParameterType
from npusim.ascendc.bridge.memory import Allocation, Pointers, Window
from npusim.ascendc.operators.keys import stated_type
from npusim.ascendc.repeats import Repeats
from npusim.ascendc.toolchain.targets import DEFAULT_ARCH, target_of
from npusim.ascendc.toolchain.units import Unit
from npusim.chip import Chip, load_chip
from npusim.errors import InputError
from npusim.runtime import launch as launching
from npusim.runtime.host import current_host, hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Depth, Prepared
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.run import Run


class Program(HostFiber):
    """The host of a running program."""

    def __init__(self, child: Child) -> None:
        self.window = Window(child.window)
        super().__init__(child, Pointers(self.window))
        self.images = Images(self)
        self.units: dict[int, Unit] = {}
        self.unit_images: dict[int, dict[str, Image]] = {}
        self.kernel_mode: KernelType | None = None  # from SetKernelMode, for kernels that state no type
        self.clock_us = 0.0
        self.allocated = self.allocations = 0  # bytes now, and calls of aclrtMalloc so far
        self.executors: dict[int, Any] = {}  # of operators, between the two stages of an aclnn entry
        self.repeats = Repeats(lambda: self.child.hashes_of(self.number)[0])
        self.calls = 0  # since the last launch began

    def after_batch(self, words: int) -> None:
        self.calls += 1


def run_program(path: Path, arguments: Sequence[str]) -> int:
    """Its exit status. A crash is raised."""
    sys.stdout.flush()
    child = Child(path, arguments)
    try:
        child.greet()
        with hosting(forced_chip=_chip_for(child.arch)):
            Program(child).run(Order.RESUME)
    except Ended as ended:
        if ended.status < 0:
            raise
        return ended.status
    finally:
        child.close()
    raise AssertionError("the host has no end but its process's")


def _chip_for(arch: int) -> Chip:
    chip = current_host().forced_chip or load_chip(target_of(arch or DEFAULT_ARCH).chip)
    if arch and chip.arch != arch:
        raise InputError(f"the program was built for architecture {arch}, but {chip.name} is a {chip.arch}")
    return chip


def count_units(fiber: Program) -> int:
    return len(fiber.units)


def add_unit(fiber: Program, key: int, packed: memoryview) -> None:
    fiber.units[key] = Unit.unpack(bytes(packed))


def refuse_arguments(given: int, wanted: int) -> NoReturn:
    raise InputError(f"this launch passes {given} arguments, but its kernel takes {wanted}")


def launch(
    fiber: Program,
    key: int,
    number: int,
    identity: str | None,
    blocks: int,
    arguments: memoryview,
    parameters: Sequence[tuple[str, int, bool]],
    tiling_key: int,
) -> None:
    if identity is None:
        raise InputError("what is launched here is not a __global__ function")
    unit = fiber.units[key]
    text = unit.kernels[number]
    if key not in fiber.unit_images:
        fiber.unit_images[key] = fiber.images.of(unit, list(fiber.units.values()))
    images = fiber.unit_images[key]
    stated = stated_type(text, tiling_key)
    kernel_type = fiber.images.kernel_type(images, identity, stated)
    if stated is None and fiber.kernel_mode is not None and len(images) > 1:
        kernel_type = fiber.kernel_mode
    data, at = bytes(arguments), 0
    named: dict[Allocation, str] = {}
    for place, parameter in enumerate(ParameterType(*it) for it in parameters):
        allocation = parameter.is_pointer and fiber.window.near(int.from_bytes(data[at : at + 8], "little"))
        if allocation:
            name = (
                text.parameters[place] if len(parameters) == len(text.parameters) else f"argument {place + 1}"
            )
            named.setdefault(allocation, name)
        at += -(-parameter.size // ARGUMENT_ALIGNMENT) * ARGUMENT_ALIGNMENT
    staged = _Staged(text.name, fiber, images, identity, kernel_type, data, named, unit.auto_sync)

    def simulate() -> tuple[Run, list[Allocation]]:
        run = launching.launch(staged, (), {}, Depth.SIMULATE, blocks=blocks)  # type: ignore[arg-type]
        return run, list(staged.pointers.placed)

    # The two calls are the last launch, and this one's count_units.
    run = fiber.repeats.launch((key, identity, blocks, data, tiling_key), fiber.calls == 2, simulate)
    fiber.calls = 0
    fiber.clock_us += run.time_us or 0
    sys.stdout.flush()


@dataclass
class _Staged:
    """A launch that the host has asked for, as a kernel with no arguments left to give."""

    name: str
    program: Program
    images: dict[str, Image]
    identity: str
    kernel_type: KernelType
    arguments: bytes
    named: dict[Allocation, str]
    auto_sync: bool
    pointers: Pointers = field(init=False)

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        gm.is_from_acl = True
        pointers = self.pointers = Pointers(self.program.window, gm)
        for allocation, name in self.named.items():
            pointers.place(allocation, name)
        return self.program.images.prepared(
            self.name, self.images, self.identity, self.kernel_type, pointers, self.arguments, self.auto_sync
        )
