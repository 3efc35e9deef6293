"""The rules of a transfer from L0C that need more than its plan: what its registers and its scales hold."""

from contextlib import suppress
from typing import Any

import numpy as np

from npusim.chip import CoreKind
from npusim.isa.cube import fixpipe
from npusim.isa.cube.conversions import CONVERSIONS
from npusim.isa.registers import NOT_SET
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.unknown import NotComputed
from npusim.runtime.core import Core


def copy_from_l0c(
    core: Core, where: Location, dst: Operand, src: Operand, params: fixpipe.DataCopyCO12DstParams
) -> None:
    machine, registers = core.machine, core.registers
    # pyasc has no call that sets this register, so there it is a matter of portability.
    can_set = machine.options.portability or not machine.frontend.is_pyasc
    if params.nz2nd_en and fixpipe.MATRICES not in registers and can_set and core.kind is not CoreKind.VECTOR:
        message = (
            "data_copy with nz2nd_en takes its number of matrices from a register that this kernel has not set; "
            "call set_fixpipe_nz2nd_flag first"
        )
        core.report(NOT_SET, where, message)
    if fixpipe.SCALES in registers:
        check_scales(core, where, "data_copy", registers[fixpipe.SCALES], params)
    fixpipe.copy_from_l0c(core, where, dst, src, params)


def check_scales(core: Core, where: Location, name: str, table: Operand, params: Any) -> None:
    """Look at the scale of each column, where the run has computed them."""
    conversion, contents = CONVERSIONS.get(params.quant_pre), core.machine.contents
    is_known = contents.current and not core.blocked and core.kind is not CoreKind.VECTOR
    if not (conversion and conversion.per_column and is_known):
        return
    with suppress(NotComputed):
        nbytes = min(8 * max(int(params.n_size), 0), table.nbytes // 8 * 8)
        words = contents.read(core.trace, table.port.buffer, table.address, nbytes).view(np.int64)
        columns = np.flatnonzero(fixpipe.is_abnormal(words) & (words != -1))  # -1 is what nothing wrote
        if len(columns):
            message = (
                f"{name}: the scale of column {columns[0]:,}, {words[columns[0]] & 0xFFFF_FFFF:#x}, is infinite, "
                "NaN or subnormal; give each column a uint64 with the bits of a normal float32"
            )
            core.report(fixpipe.ABNORMAL_SCALE, where, message)
