"""What L2 holds when a launch starts: what its options ask for, and what earlier launches left."""

import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from npusim.chip import Chip
from npusim.errors import InputError, did_you_mean
from npusim.program.records import Program
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.options import Options
from npusim.tensors import RawTensorData
from npusim.tensors.raw import is_torch_tensor
from npusim.timing import L2Contents, L2Start, Place, Timing, schedule
from npusim.timing.rates import rates_of

_NOTABLE = 0.2  # of a launch's time


class CarriedL2:
    """Each chip's L2 from launch to launch. It knows a tensor by its memory, and keeps none alive."""

    def __init__(self) -> None:
        self.contents: dict[Chip, L2Contents] = {}
        self._keys: dict[int, object] = {}

    def place(self, tensor: Any) -> Place:
        if isinstance(tensor, RawTensorData):
            tensor = tensor.data
        if is_torch_tensor(tensor):
            key, offset = self._key(tensor.untyped_storage()), tensor.storage_offset() * tensor.element_size()
            return (
                Place(key, offset)
                if tensor.is_contiguous()
                else Place((key, offset, tensor.shape, tensor.stride()))
            )
        if not isinstance(tensor, np.ndarray):
            return Place(self._key(tensor))
        owner = tensor
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        # An array over foreign memory may be made anew for each launch, so only its address lasts.
        key = self._key(owner) if owner.base is None else owner.ctypes.data
        offset = tensor.ctypes.data - owner.ctypes.data
        if tensor.flags.c_contiguous and offset >= 0:
            return Place(key, offset)
        return Place((key, offset, tensor.shape, tensor.strides))  # a launch works on a dense copy

    def _key(self, owner: object) -> Hashable:
        """One that no later object has, though it may get the same id and address."""
        if id(owner) not in self._keys:
            self._keys[id(owner)] = object()
            weakref.finalize(owner, self._keys.pop, id(owner))
        return self._keys[id(owner)]


def l2_start(gm: GlobalMemory, chip: Chip, options: Options, carried: CarriedL2 | None) -> L2Start:
    warm: bool | tuple[int, ...]
    if isinstance(options.warm_l2, bool):
        warm = options.warm_l2
    else:
        warm = tuple(dict.fromkeys(index for name in options.warm_l2 for index in _indexes(gm, name)))
    if carried is None:
        return L2Start(warm, options.dirty_l2)
    return L2Start(warm, options.dirty_l2, carried.contents.get(chip), tuple(map(carried.place, gm.tensors)))


def require_warm_names(kernel: str, gm: GlobalMemory, options: Options) -> None:
    """For options that were given to this one kernel."""
    names = () if isinstance(options.warm_l2, bool) else options.warm_l2
    for name in (name for name in names if not _indexes(gm, name)):
        raise InputError(
            f"warm_l2 names {name!r}, but {kernel} has no such tensor argument.{did_you_mean(name, gm.indexes)} "
            f"It has {', '.join(gm.indexes) or 'none'}"
        )


def dirty_l2_note(program: Program, chip: Chip, start: L2Start, timing: Timing) -> str | None:
    """A warning if the launch would be much slower inside a running model."""
    rates, touched = (
        rates_of(chip),
        min(sum(argument.nbytes for argument in program.arguments), chip.l2_bytes),
    )
    # Each line that comes in pushes out at most one, so most long launches need no second schedule.
    if start.dirty or touched * rates.hbm_write_cost / rates.hbm_rate <= _NOTABLE * timing.cycles:
        return None
    dirty = schedule(program, chip, l2=L2Start(start.warm, True, start.contents, start.places))
    if dirty.cycles <= (1 + _NOTABLE) * timing.cycles:
        return None
    return (
        f"With an L2 full of dirty lines, as inside a running model, this takes {dirty.time_us:,.2f} us, "
        f"{dirty.cycles / timing.cycles - 1:.0%} longer; dirty_l2 or --dirty-l2 starts it so."
    )


def _indexes(gm: GlobalMemory, name: str) -> list[int]:
    """The name of a `*parameter` stands for all its tensors."""
    return [index for known, index in gm.indexes.items() if name in (known, known.partition("[")[0])]
