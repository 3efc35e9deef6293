"""One block of a chip, driven a call at a time."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module
from inspect import isfunction
from pkgutil import walk_packages
from typing import Any

import numpy as np
from greenlet import greenlet

from npusim import api
from npusim.api import dtypes
from npusim.api.tensor import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npusim.chip import Buffer, CoreKind, load_chip
from npusim.chip.figures import CAPACITY_KEYS
from npusim.errors import InputError, did_you_mean
from npusim.program.findings import Finding, FindingLog, Location
from npusim.program.plan import Plan, port
from npusim.program.records import OpKind
from npusim.program.work import TransferWork
from npusim.runtime.host import current_host
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import ChipLike
from npusim.runtime.machine import Machine
from npusim.runtime.memory.arguments import GlobalMemory, empty, is_tensor
from npusim.runtime.memory.peek_poke import write_bytes
from npusim.runtime.memory.positions import position_buffers
from npusim.runtime.sync.deadlock import DEADLOCK
from npusim.session.block_map import Placed
from npusim.session.layout import Layout, order_named
from npusim.session.moves import calls_for, spare_bytes
from npusim.session.picture import Picture
from npusim.session.routes import moved_layout
from npusim.session.space import BufferSpace
from npusim.session.tensor import SessionTensor
from npusim.session.transfer import Transfer
from npusim.tensors import DataType, LogicalTensorData, RawTensorData, layouts
from npusim.tensors.codes import to_bytes
from npusim.timing import instruction_cost

_PACKAGE = os.path.dirname(__file__) + os.sep
_HELD_BACK = (
    "has not run: its pipe waits for a unit flag. An mmad with unit_flag=3 hands its part of L0C to fixpipe, "
    "and a fixpipe with unit_flag=3 hands it back; make the missing call to let it go on"
)
_FAMILIES = tuple(f"npusim.api.{family}" for family in ("copies", "cube", "loads", "vector"))
_INSTRUCTIONS = {
    name: call
    for found in walk_packages(api.__path__, "npusim.api.")
    if found.name.startswith(_FAMILIES)
    for name in getattr(import_module(found.name), "__all__", ())
    if isfunction(call := getattr(import_module(found.name), name))
}


class Session:
    """Moves tensors between a chip's buffers, and runs single instructions on them.

    Every instruction of `npusim.asc` is a method, such as `s.load_data(dst, src, params)`, and gives a
    `Transfer`. The session picks the core, and finishes each instruction before the next.
    """

    def __init__(self, chip: ChipLike | None = None) -> None:
        host = current_host()
        self.chip = host.chip if chip is None else load_chip(chip)
        self.transfers: list[Transfer] = []
        options = replace(host.options, progress=None)
        self._machine = Machine(self.chip, GlobalMemory(self.chip), KernelType.MIX_AIC_1_1, 1, options)
        self._cores = self._machine.start_block(0)
        for core in self._cores:
            core.registers.inherited.clear()  # no kernel ran before it
        self._space = BufferSpace(self.chip)
        self._placed: list[Placed] = []
        self._issued: list[tuple[Plan, list[int]]] = []

    @property
    def findings(self) -> list[Finding]:
        return [finding for transfer in self.transfers for finding in transfer.findings]

    def put(self, tensor: Any, layout: str = "ND") -> SessionTensor:
        """Copy a RawTensorData, a view, a numpy array or a torch tensor into GM, as ND or as NZ."""
        if not is_tensor(tensor) or (not hasattr(tensor, "__array__") and not hasattr(tensor, "to_numpy")):
            raise InputError(f"put takes a RawTensorData or an array with data, not {type(tensor).__name__}")
        view = LogicalTensorData.of(tensor).valid_view()
        placed = self.alloc("GM", view.shape, view.dtype, layout=layout)
        codes, stored = view.codes(), placed._layout
        if stored.order == "NZ":
            codes = layouts.nd_to_nz(codes.reshape(stored.rows, stored.columns), c0=stored.width)
        write_bytes(placed._core, placed._handle, to_bytes(view.dtype, codes))
        return placed

    def alloc(
        self,
        buffer: str,
        shape: int | Iterable[int],
        dtype: Any,
        pitch: int | None = None,
        *,
        layout: str | None = None,
    ) -> SessionTensor:
        """A tensor of zeros, in the buffer's usual layout. In GM, rows may lie `pitch` elements apart, or be NZ."""
        place, wanted = buffer_named(buffer), empty(shape, dtype)
        if not wanted.shape or not wanted.size:
            raise InputError(
                f"a session's tensor needs at least one element, and the shape {wanted.shape} has none"
            )
        stored = Layout.usual(place, self.chip.arch, wanted.dtype, wanted.shape, pitch)
        known = ("ND", "NZ") if place is Buffer.GM and pitch is None else (stored.order,)
        if layout is not None and order_named(layout, known) != stored.order:
            stored = Layout.usual(Buffer.L1, self.chip.arch, wanted.dtype, wanted.shape)
        return self._allocate(place, stored)

    def free(self, tensor: SessionTensor) -> None:
        """Give an on-chip tensor's space back, for later tensors to take. It cannot be used again."""
        self._space.held.discard(self._own(tensor)._handle.region)

    def move(
        self,
        tensor: SessionTensor,
        buffer: str,
        pitch: int | None = None,
        *,
        layout: str | None = None,
        transpose: bool = False,
    ) -> SessionTensor:
        """A copy in another buffer, padded and laid out as that buffer wants; its instructions join `transfers`.

        With `transpose`, L0A or L0B gets the transposed matrix. With `layout="NZ"`, a result goes to GM as NZ.
        Raises InputError if there is no such path, no room, or no instruction for the dtype.
        """
        source, target = self._unwrapped(self._own(tensor)).port.buffer, buffer_named(buffer)
        order = None if layout is None else order_named(layout, ("ND", "NZ", "ZZ", "ZN"))
        stored = moved_layout(self.chip, source, target, tensor._layout, pitch, order, transpose)
        if source is Buffer.GM and target in (Buffer.L0A, Buffer.L0B):
            self._space.first_fit(target, stored.stored_bytes)  # refuses before anything is staged
            staged = self.move(tensor, "L1")
            try:
                return self.move(staged, buffer, transpose=transpose)
            finally:
                self.free(staged)
        moved, first, calls = (
            self._allocate(target, stored, transpose),
            len(self._issued),
            len(self.transfers),
        )
        self._carry(tensor, moved, transpose)
        counts = Counter(transfer.instruction for transfer in self.transfers[calls:])
        title = ", ".join(f"{count} x {name}" for name, count in counts.items())
        return replace(moved, _draw=self._drawer(title, self._issued[first:]))

    def __repr__(self) -> str:
        return f"<Session on {self.chip.name}: {len(self.transfers):,} instructions so far>"

    def __getattr__(self, name: str) -> Callable[..., Transfer]:
        if name not in _INSTRUCTIONS:
            raise AttributeError(f"a Session has no instruction {name!r}.{did_you_mean(name, _INSTRUCTIONS)}")
        return partial(self._issue, _INSTRUCTIONS[name])

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_INSTRUCTIONS})

    def _drawer(self, title: str, issued: list[tuple[Plan, list[int]]]) -> Callable[[], Picture]:
        """A picture is worked out only on request, but from the tensors that there are now."""
        placed, count = self._placed, len(self._placed)
        return lambda: Picture(title, issued, placed[:count])

    def _carry(self, tensor: SessionTensor, moved: SessionTensor, transpose: bool) -> None:
        handles, sides = [moved._handle, tensor._handle], [moved._layout, tensor._layout]
        target, source = (handle.port.buffer for handle in handles)
        # Copies know only whole bytes, and ND to NZ takes no 8-byte elements.
        bits, is_load = tensor.dtype.bits, target in (Buffer.L0A, Buffer.L0B)
        if (bits < 8 and not is_load) or (bits == 64 and target is Buffer.L1):
            handles = [_as_bytes(handle) for handle in handles]
            sides = [side.in_bytes() for side in sides]
        for call in calls_for(source, target, self.chip.arch, sides[1], sides[0], transpose):
            done = self._issue(call.function, handles[0][call.dst], handles[1][call.src], *call.parameters)
            if not done.ok:
                self.free(moved)
                raise InputError(f"cannot move {tensor!r} to {moved.buffer}: {done.errors[0].message}")
            # The instruction cannot tell the matrix from the rest of its fractals, but we can.
            data = sides[1].bytes_of(call.elements)
            self.transfers[-1] = replace(done, nbytes=data, padding=done.nbytes + done.padding - data)

    def _issue(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Transfer:
        """Make the call on each core, as a mixed kernel would; only the right one carries it out."""
        machine, where = self._machine, _caller()
        parameters = tuple(value for value in (*args, *kwargs.values()) if not _is_operand(value))
        call = partial(function, *self._unwrapped(args), **{k: self._unwrapped(v) for k, v in kwargs.items()})
        machine.log, first = FindingLog(machine.options.admits), len(machine.program.order)
        earlier = [len(core.trace.ops) for core in self._cores]
        for core in self._cores:
            runner = greenlet(np.errstate(all="ignore")(call))
            runner.core, core.where = core, where
            machine.switch_to(core)
            runner.switch()
            if any(queue[-1].segment.start >= earlier[core.trace.index] for queue in core.blocked.values()):
                core.report(DEADLOCK, where, f"{function.__name__} {_HELD_BACK}")
        machine.switch_to(None)
        issued = [
            (op.plan, list(addresses))
            for segment in machine.program.order[first:]
            if segment.start >= earlier[segment.trace]
            for op, addresses in machine.program.records(segment)
            if op.kind is OpKind.WORK and op.plan is not None
        ]
        self._issued += issued
        works = [plan.work for plan, _ in issued if isinstance(plan.work, TransferWork)]
        findings = list(machine.log)
        for finding in findings:
            finding.location, finding.count = where, 1
        transfer = Transfer(
            function.__name__,
            parameters,
            works[0].path if works else None,
            sum(work.nbytes for work in works),
            sum(work.padding for work in works),
            sum(
                instruction_cost(plan, addresses, self.chip).cycles for plan, addresses in issued if plan.work
            ),
            findings,
            self._drawer(function.__name__, issued),
        )
        self.transfers.append(transfer)
        return transfer

    def _unwrapped(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(self._unwrapped, value))
        if not (isinstance(value, SessionTensor) or is_tensor(value)):
            return value
        handle = self._own(value)._handle
        if handle.port.buffer is not Buffer.GM and handle.region not in self._space.held:
            raise InputError(f"{value!r} was freed, and another tensor may have taken its place")
        return handle

    def _own(self, tensor: object) -> SessionTensor:
        if not isinstance(tensor, SessionTensor):
            raise InputError(
                f"a session works on its own tensors, not on a {type(tensor).__name__}; bring it in with put() first"
            )
        if tensor._core not in self._cores:
            raise InputError(f"{tensor!r} belongs to another session")
        return tensor

    def _allocate(self, buffer: Buffer, layout: Layout, transposed: bool = False) -> SessionTensor:
        machine, where = self._machine, _caller()
        nbytes = layout.stored_bytes + spare_bytes(buffer, self.chip.arch, layout, transposed)
        core = self._cores[-1 if buffer is Buffer.UB or self._cores[0].kind is CoreKind.FUSED else 0]
        dtype = dtypes.DataType(layout.dtype.label)
        if buffer is Buffer.GM:
            machine.gm.require_room("this tensor", nbytes)
            elements = RawTensorData(layout.dtype, (nbytes * 8 // layout.dtype.bits,))
            placed = machine.gm.add(f"GM tensor {len(machine.gm.arguments)}", elements)
            self._placed.append(Placed(buffer, placed.address, layout))
            in_gm = GlobalTensor()
            in_gm.set_global_buffer(GlobalAddress(placed.port, placed.address, placed.region))
            return SessionTensor(core, in_gm, layout)
        region = core.declare(where, buffer, self._space.first_fit(buffer, nbytes), nbytes)
        self._space.held.add(region)
        self._placed.append(Placed(buffer, region.start, layout))
        position = next(key for key, value in position_buffers(self.chip.arch).items() if value is buffer)
        on_chip = LocalTensor.over(region, dtype, position)
        write_bytes(core, on_chip, np.zeros(nbytes, np.uint8))
        return SessionTensor(core, on_chip, layout)


def buffer_named(name: Any) -> Buffer:
    spelling = str(getattr(name, "name", name)).strip().upper()
    known = [buffer.name for buffer in CAPACITY_KEYS]  # no tensor can be declared in the others
    if spelling not in known:
        raise InputError(f"there is no buffer {name!r}; the buffers are {', '.join(known)}")
    return Buffer[spelling]


def _is_operand(value: object) -> bool:
    return isinstance(value, SessionTensor | BaseTensor)


def _as_bytes(handle: BaseTensor) -> BaseTensor:
    view = handle[0]
    view.port = port(handle.port.buffer, DataType.UINT8)
    return view


def _caller() -> Location:
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno)
