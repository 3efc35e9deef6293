"""Which transfer exists between which buffers on which architecture, and on which pipe it runs."""

from enum import Enum
from typing import NamedTuple

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.hardware import Buffer, Pipe


def table_arch(arch: int) -> int:
    """The architecture whose table entries apply to `arch`."""
    return ARCHITECTURES[arch].borrows_tables_of or arch


class Form(Enum):
    """A way to describe a transfer. The value is what messages call it."""

    BLOCKS = "count or block copy"
    PADDED = "padded copy"
    SLICE = "slice copy"
    ND2NZ = "ND to NZ copy"
    NZ2ND = "NZ to ND copy"
    PADDED_ND2NZ = "padded ND to NZ copy"
    DN2NZ = "DN to NZ copy"
    SMALL_C0 = "copy to NZ with a small C0"
    NDDMA = "NDDMA copy"
    LOOPED = "loop mode"
    FIXPIPE = "Fixpipe transfer"
    ENHANCED = "enhanced copy"


class Path(NamedTuple):
    pipe: Pipe
    documented: tuple[int, ...]
    disputed: tuple[int, ...] = ()  # the vendor's manual says no, but its source has it
    emulated: tuple[int, ...] = ()  # software sends it through a GM workspace

    def exists_on(self, arch: int) -> bool:
        return table_arch(arch) in self.documented + self.disputed + self.emulated


_GM, _UB, _L1, _L0C = Buffer.GM, Buffer.UB, Buffer.L1, Buffer.L0C

PATHS = {
    (Form.BLOCKS, _GM, _UB): Path(Pipe.MTE2, (1001, 2002, 2201, 3002, 3510)),
    (Form.BLOCKS, _UB, _GM): Path(Pipe.MTE3, (1001, 2002, 2201, 3002, 3510)),
    (Form.BLOCKS, _GM, _L1): Path(Pipe.MTE2, (1001, 2002, 2201, 3510), disputed=(3002,)),
    (Form.BLOCKS, _L1, _GM): Path(Pipe.MTE3, (2201,), disputed=(3002,)),
    (Form.BLOCKS, _UB, _UB): Path(Pipe.V, (1001, 2002, 2201, 3510), disputed=(3002,)),
    (Form.BLOCKS, _UB, _L1): Path(Pipe.MTE3, (2002, 3510), emulated=(2201,)),
    (Form.BLOCKS, _L1, _UB): Path(Pipe.MTE1, (3510,)),
    (Form.BLOCKS, _L1, Buffer.BT): Path(Pipe.MTE1, (2201, 3510)),
    (Form.BLOCKS, _L1, Buffer.FB): Path(Pipe.FIX, (2201, 3510)),
    (Form.PADDED, _GM, _UB): Path(Pipe.MTE2, (2201, 3002, 3510)),
    (Form.PADDED, _UB, _GM): Path(Pipe.MTE3, (2201, 3002, 3510)),
    (Form.PADDED, _GM, _L1): Path(Pipe.MTE2, (3510,)),
    (Form.SLICE, _GM, _UB): Path(Pipe.MTE2, (2002, 2201, 3510)),
    (Form.SLICE, _UB, _GM): Path(Pipe.MTE3, (2002, 2201, 3510)),
    (Form.ND2NZ, _GM, _UB): Path(Pipe.MTE2, (2002, 2201, 3510)),
    (Form.ND2NZ, _GM, _L1): Path(Pipe.MTE2, (2002, 2201, 3510)),
    (Form.ND2NZ, _UB, _L1): Path(Pipe.MTE3, (3510,), emulated=(2201,)),
    (Form.NZ2ND, _UB, _GM): Path(Pipe.MTE3, (2002, 2201, 3510)),
    (Form.PADDED_ND2NZ, _UB, _L1): Path(Pipe.MTE3, (3510,), emulated=(2201,)),
    (Form.DN2NZ, _GM, _L1): Path(Pipe.MTE2, (3510,)),
    (Form.SMALL_C0, _GM, _L1): Path(Pipe.MTE2, (3510,)),
    (Form.NDDMA, _GM, _UB): Path(Pipe.MTE2, (3510,)),
    (Form.LOOPED, _GM, _UB): Path(Pipe.MTE2, (3510,)),
    (Form.LOOPED, _UB, _GM): Path(Pipe.MTE3, (3510,)),
    (Form.FIXPIPE, _L0C, _GM): Path(Pipe.FIX, (2201, 3002, 3510)),
    (Form.FIXPIPE, _L0C, _L1): Path(Pipe.FIX, (2201, 3002, 3510)),
    (Form.FIXPIPE, _L0C, _UB): Path(Pipe.FIX, (3002, 3510)),
    (Form.ENHANCED, _L0C, _UB): Path(Pipe.V, (2002,)),
}


def has_path(form: Form, source: Buffer, target: Buffer, arch: int) -> bool:
    path = PATHS.get((form, source, target))
    return path is not None and path.exists_on(arch)
