"""Tensors in UB reach the cube core, and come back from it, through the workspace in GM or directly."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from npusim.api.matmul.cube import Cube
from npusim.api.matmul.jobs import view
from npusim.api.matmul.messages import Client
from npusim.api.matmul.slots import order, register_set
from npusim.chip import Buffer, Pipe
from npusim.isa.copies.atomics import ATOMIC
from npusim.isa.copies.padded import DataCopyExtParams, DataCopyPadExtParams, copy_pad_in, copy_pad_out
from npusim.isa.draft import round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand, Region
from npusim.program.records import Link
from npusim.runtime.machine import Machine
from npusim.tensors.dtypes import DataType

SMALL_WORKSPACE = rule(
    "matmul-workspace",
    "capacity",
    "warning",
    "A mixed kernel gives `register_matmul` less than the 16 MiB of the system workspace.",
)
WORKSPACE_BYTES = 16 << 20
_SLOT_ALIGNMENT = 512
_BYTES = DataType.UINT8


@dataclass
class Slot:
    """A stretch of the workspace that stands in for one tensor in UB."""

    place: Operand
    emptied: int | None = None  # the event of the last copy from it to UB


class _Dealer:
    """Hands out the workspace among the callers of a run."""

    def __init__(self, machine: Machine) -> None:
        self._gm, self._used = machine.gm, 0

    def take(self, workspace: Operand | None, nbytes: int) -> Operand:
        if workspace is None or self._used + nbytes > workspace.nbytes:
            # The chip shares slots among blocks that run one after another, which would look like a race here.
            return self._gm.add("Matmul workspace", np.zeros(nbytes, np.uint8))
        start = workspace.address + self._used
        self._used += round_up(nbytes, _SLOT_ALIGNMENT)
        end = start + nbytes
        return Operand(workspace.port, start, Region(Buffer.GM, start, end, end, workspace.region.where))


class Staging:
    """One Matmul object's slots."""

    def __init__(self, client: Client, where: Location, workspace: Operand | None) -> None:
        self._client, self._core, self._workspace = client, client.core, workspace
        self._slots: dict[Hashable, Slot] = {}
        if workspace is not None and workspace.nbytes < WORKSPACE_BYTES:
            message = (
                f"the workspace has {workspace.nbytes:,} B, but on the chip the library's messages and tiles "
                f"spread over {WORKSPACE_BYTES:,} B; pass that many bytes"
            )
            if not workspace.nbytes:
                message += (
                    ". In C++, mark its parameter __kfc_workspace__, or define HAVE_WORKSPACE and HAVE_TILING"
                )
            self._core.report(SMALL_WORKSPACE, where, message)

    def slot(self, purpose: Hashable, nbytes: int) -> Slot:
        if (purpose, nbytes) not in self._slots:
            place = self._core.machine.part(_Dealer).take(self._workspace, nbytes)
            self._slots[purpose, nbytes] = Slot(place)
        return self._slots[purpose, nbytes]

    def wait_for_reads(self, where: Location) -> None:
        """Stand still until the cube core has fetched the inputs of every call so far."""
        client = self._client
        fetched = self._core.machine.promise(client.cube_core, Pipe.MTE2)
        client.post(where, "inputs", lambda cube: client.reply(where, fetched, Pipe.MTE2))
        client.wait(where, "inputs", fetched)

    def send(self, where: Location, role: str, tensor: Operand, nbytes: int) -> Operand:
        """Copy an input out of UB, and give its place in GM."""
        core, place = self._core, view(self.slot(role, nbytes).place, 0, tensor.port.dtype)
        for producer in (Pipe.MTE2, Pipe.V):
            order(core, where, producer, Pipe.MTE3)
        with register_set(core, ATOMIC, None):
            copy_pad_out(
                core, where, view(place, 0, _BYTES), view(tensor, 0, _BYTES), DataCopyExtParams(1, nbytes)
            )
        return place

    def borrow_l1(self, where: Location, owner: object, sizes: list[tuple[DataType, int]]) -> list[Operand]:
        """Wait until the cube core has made room in L1, and the inputs are ready to be copied there."""
        client, places = self._client, []
        ready = self._core.machine.promise(client.cube_core, Pipe.MTE1)

        def lend(cube: Cube) -> None:
            places.extend(cube.lend(where, owner, sizes))
            client.reply(where, ready, Pipe.MTE1)

        client.post(where, "inputs", lend)
        client.wait(where, "inputs", ready)
        for producer in (Pipe.MTE2, Pipe.V):
            order(self._core, where, producer, Pipe.MTE3)
        return places

    def receive(self, where: Location, tensor: Operand, source: Operand, nbytes: int) -> None:
        """Copy a result into UB, ready for the vector pipe."""
        padding = DataCopyPadExtParams(tensor.port.dtype)
        copy_pad_in(self._core, where, tensor, source, DataCopyExtParams(1, nbytes), padding)
        order(self._core, where, Pipe.MTE2, Pipe.V)

    def empty(self, where: Location, tensor: Operand, slot: Slot) -> None:
        """Fill the whole tensor from its slot."""
        core = self._core
        self.receive(where, tensor, view(slot.place, 0, tensor.port.dtype), tensor.nbytes)
        slot.emptied = core.machine.new_event(core, Pipe.MTE2)
        core.signal(where, Pipe.MTE2, slot.emptied, "Matmul workspace free", Link.MEMORY, implied=True)

    def claim(self, where: Location, slot: Slot) -> None:
        """On the cube core: hold Fixpipe back until the slot's last result has left it."""
        if slot.emptied is not None:
            cube_core = self._client.cube_core
            cube_core.wait(where, Pipe.FIX, slot.emptied, "Matmul workspace free", Link.MEMORY, implied=True)
