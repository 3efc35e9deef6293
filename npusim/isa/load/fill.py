"""init_const_value: one value written over blocks of L1, L0A or L0B."""

import numpy as np
from msgspec import Struct

from npusim.chip.hardware import Pipe
from npusim.isa.draft import BLOCK, FRACTAL, NO_OP, Draft
from npusim.isa.issuer import Issuer
from npusim.isa.load import vendor
from npusim.isa.load.elements import as_key, element_bytes, number_of
from npusim.isa.load.support import IGNORED_FIELD, L1, LOADS, check_support
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import Operand
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Fill
from npusim.program.work import TransferWork

_LARGEST_COUNT = 32767


class InitConstValueParams(Struct):
    """Each repeat fills `block_num` blocks and skips `dst_gap`; a block is 32 B in L1, 512 B in L0A and L0B."""

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0


def init_const_value(core: Issuer, where: Location, dst: Operand, params: InitConstValueParams) -> None:
    values = (params.repeat_times, params.block_num, params.dst_gap, as_key(params.init_value))
    core.issue(where, _plan_fill, values, dst)


def _plan_fill(
    target: Target, ports: tuple[Port, ...], repeats: int, blocks: int, gap: int, value: bytes
) -> Plan:
    draft, buffer = Draft("init_const_value", target, ports), ports[0].buffer
    unit, pipe = (BLOCK, Pipe.MTE2) if buffer is L1 else (FRACTAL, Pipe.MTE1)
    repeats = draft.field("repeat_times", repeats, _LARGEST_COUNT)
    blocks = draft.field("block_num", blocks, _LARGEST_COUNT, unit=f"x {unit} B")
    gap = draft.field("dst_gap", gap, _LARGEST_COUNT, unit=f"x {unit} B")
    vendor.check_fill(draft, repeats, blocks, gap, unit)
    if not check_support(draft, "Fill", buffer):
        return draft.finish(pipe)
    length, pitch = blocks * unit, (blocks + gap) * unit
    if LOADS[target.arch].fills_whole_fractals:
        if gap or (blocks > 1 and length != FRACTAL):
            draft.report(
                IGNORED_FIELD,
                f"architecture {target.arch} ignores block_num {blocks:,} and dst_gap {gap:,}, and fills 512 B in "
                "each repeat, back to back; give the size in repeat_times",
            )
        length = pitch = FRACTAL
    if not (repeats and length):
        draft.report(NO_OP, f"{'block_num' if repeats else 'repeat_times'} is 0, so nothing is filled")
        return draft.finish(pipe)
    element = element_bytes(draft, "init_value", number_of(value))
    width = len(element)
    cells = Footprint(0, 0, (repeats, length // width), (pitch, width), f"u{width}")
    draft.bounds_hints[0] = (
        f"each of {repeats:,} repeats fills {length:,} B, and they start {pitch:,} B apart"
    )
    work = TransferWork(buffer, buffer, 0, repeats * length, repeats, "fill")
    return draft.finish(pipe, [Fill(cells, np.frombuffer(element, cells.dtype))], work)
