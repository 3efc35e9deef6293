"""Device code in the child: loading it, finding a kernel in it, and running that on each core."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from npusim.ascendc.bridge.child import Order
from npusim.ascendc.bridge.fibers import OPENING, CoreFiber, CppFrontend, HostFiber
from npusim.ascendc.bridge.memory import Pointers
from npusim.ascendc.errors import CompileError
from npusim.ascendc.toolchain.compiler import demangled
from npusim.ascendc.toolchain.linking import link_image, reaches
from npusim.ascendc.toolchain.rewrite import IDENTITY
from npusim.ascendc.toolchain.targets import CUBE, VECTOR
from npusim.ascendc.toolchain.units import Unit
from npusim.errors import InputError
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Prepared
from npusim.runtime.machine import current_core

ARGUMENT_ALIGNMENT = 64  # as in launch.h
# C++ has some kernel types under other names.
_TYPES = {
    "AICORE": "MIX_AIC_1_2",
    "MIX_AICORE": "MIX_AIC_1_2",
    "VECTORCORE": "AIV_ONLY",
    "MIX_VECTOR_CORE": "AIV_ONLY",
}


class Image(NamedTuple):
    path: Path
    number: int
    identities: list[str]


class ParameterType(NamedTuple):
    """`dtype` is that of a scalar or of what a pointer points at, or else "struct"."""

    dtype: str
    size: int
    is_pointer: bool


def loaded(fiber: HostFiber, identities: Sequence[str], problem: str | None) -> None:
    fiber.received = list(identities), problem


def describe(fiber: HostFiber, parameters: Sequence[tuple[str, int, bool]]) -> None:
    fiber.received = [ParameterType(*parameter) for parameter in parameters]


class Images:
    """The images of one child."""

    def __init__(self, host: HostFiber) -> None:
        self.host = host
        self.loaded: dict[Path, Image] = {}
        self._types: dict[tuple[str, Path], KernelType] = {}

    def of(self, unit: Unit, others: Sequence[Unit] = ()) -> dict[str, Image]:
        """A unit's image for each pass. One that was compiled separately is linked with the `others` that were."""
        together = [other for other in others if other.separate] if unit.separate else []
        return {
            name: self.load(link_image([it.objects[name] for it in together or [unit] if name in it.objects]))
            for name in unit.objects
        }

    def load(self, path: Path) -> Image:
        if path not in self.loaded:
            identities, problem = self.host.ask(Order.LOAD, os.fsencode(path))
            if problem:
                symbol = demangled(problem.rpartition("undefined symbol: ")[2])
                raise CompileError(f"a kernel calls {symbol}, which its source declares but does not define")
            self.loaded[path] = Image(path, len(self.loaded), identities)
        return self.loaded[path]

    def parameters(self, images: Mapping[str, Image], identity: str) -> list[ParameterType]:
        image = next(iter(images.values()))
        wanted = OPENING.pack(image.number, image.identities.index(identity), 0, 0, 0, 0, 0)
        found: list[ParameterType] = self.host.ask(Order.DESCRIBE, wanted)
        return found

    def kernel_type(self, images: Mapping[str, Image], identity: str, stated: str | None) -> KernelType:
        """What the source states, or else the kinds of core whose calls the kernel can reach."""
        if stated is not None:
            return KernelType[_TYPES.get(stated, stated)]
        if CUBE not in images or VECTOR not in images:
            return KernelType.AIC_ONLY if CUBE in images else KernelType.AIV_ONLY
        key = identity, images[CUBE].path
        if key not in self._types:
            # The symbol of a kernel's body starts as the name of its identity does.
            start = re.sub(rf"\d+{IDENTITY}\w+$", "", identity)
            if not reaches(images[CUBE].path, start, "uses_cube"):
                self._types[key] = KernelType.AIV_ONLY
            else:
                mixed = reaches(images[VECTOR].path, start, "uses_vector")
                self._types[key] = KernelType.MIX_AIC_1_2 if mixed else KernelType.AIC_ONLY
        return self._types[key]

    def prepared(
        self,
        name: str,
        images: Mapping[str, Image],
        identity: str,
        kernel_type: KernelType,
        pointers: Pointers,
        arguments: bytes,
        auto_sync: bool,
        later: Callable[[str], Path] | None = None,
    ) -> Prepared:
        """`later` makes the image of a pass that `images` lacks."""
        child, images = self.host.child, dict(images)

        def body() -> None:
            core = current_core()
            kind = core.kind.name.lower()
            if later and kind not in images:
                images[kind] = self.load(later(kind))
            image = images.get(kind)
            if image is None or identity not in image.identities:
                raise InputError(f"{name} was not compiled for {kind} cores; state its kernel type")
            entry = image.identities.index(identity)
            CoreFiber(child, pointers, core).start(Order.START, image.number, entry, arguments)

        return Prepared(name, body, kernel_type, auto_sync, CppFrontend())
