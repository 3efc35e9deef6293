"""The vendor's checker for loads, test for test and in its order, faults included.

Each function takes field values as the checker sees them, already cut to their widths.
From hicann/asc-tools, cpudebug/src/api_check/kernel_loaddata_check.cpp.
"""

from npusim.chip.hardware import Buffer
from npusim.isa.draft import BLOCK, FRACTAL, Draft
from npusim.isa.load.support import GM, L0A, L0B, L1, UB
from npusim.program.plan import VendorCheck

_DST, _SRC = 0, 1
_GM_SOURCE_BYTES = 1 << 20
_L1_UB_L0C_KIB = {
    1001: (1024, 256, 256),
    2002: (1024, 256, 256),
    2201: (512, 192, 128),
    3002: (1024, 248, 128),
    3102: (1024, 256, 128),  # assumed to be the chip's
    3510: (1024, 248, 256),
    5102: (1024, 248, 256),  # assumed to be the chip's
}
_CAPACITY_KIB = {
    arch: {L1: l1, UB: ub, Buffer.L0C: l0c, L0A: 64, L0B: 64}
    for arch, (l1, ub, l0c) in _L1_UB_L0C_KIB.items()
}
_3DV2_TARGETS = {1001: tuple(Buffer), 2002: (L0A, L0B, UB)}


def check_2d(draft: Draft, start: int, repeats: int, src_stride: int, dst_gap: int) -> None:
    from_gm = draft.ports[_SRC].buffer is GM
    _matrix_positions(draft, "A")
    if not from_gm:
        _fits_buffer(draft, "A4", _SRC)
    _fits_buffer(draft, "A5", _DST)
    _needs(draft, "A7", _DST, FRACTAL * (repeats + (repeats - 1) * dst_gap))
    source_need = _unsigned(FRACTAL * (start + (repeats - 1) * src_stride + 1))
    if not from_gm:
        _needs(draft, "A8", _SRC, source_need)
    elif source_need > _GM_SOURCE_BYTES:
        _reject(draft, "A8", f"it works out a need of {source_need:,} B and counts every GM source as 1 MiB")


def check_2dv2(draft: Draft) -> None:
    if not draft.target.features.checker_knows_2dv2:
        _reject(draft, "B0", "this architecture has no 2Dv2")
    _matrix_positions(draft, "B")
    _fits_buffer(draft, "B4", _DST)
    if draft.ports[_SRC].buffer is not GM:
        _fits_buffer(draft, "B5", _SRC)


def check_3dv1(draft: Draft, repeat_mode: int, repeats: int, jump_stride: int) -> None:
    if not draft.target.features.checker_knows_3dv1:
        _reject(draft, "C0", "this architecture has no 3Dv1")
    _map_operands(draft, "C", (L0A, L0B, UB))
    _needs(draft, "C6", _DST, FRACTAL * ((repeats - 1) * jump_stride + 1 if repeat_mode else repeats))


def check_3dv2(draft: Draft, m_extension: int, k_extension: int) -> None:
    _map_operands(draft, "D", _3DV2_TARGETS.get(draft.target.arch, (L0A, L0B)))
    _needs(draft, "D5", _DST, m_extension * k_extension * draft.ports[_DST].bits // 8)


def check_image(draft: Draft) -> None:
    if draft.ports[_DST].buffer is not L1 and not draft.target.features.checker_lets_image_go_anywhere:
        _reject(draft, "E1", "dst must be in L1")
    draft.vendor.append(VendorCheck("E2", "dst must start at a multiple of 32 B", _DST, alignment=BLOCK))
    _fits_buffer(draft, "E3", _DST)


def check_fill(draft: Draft, repeats: int, blocks: int, gap: int, unit: int) -> None:
    """The fill has a checker of its own, whose two tests are called F1 and F2 here."""
    if not draft.target.features.checker_sees_fill_blocks:
        blocks, gap = 1, 0
    _fits_buffer(draft, "F1", _DST)
    _needs(draft, "F2", _DST, ((blocks + gap) * repeats - gap) * unit)


def _matrix_positions(draft: Draft, series: str) -> None:
    dst, src = draft.ports[_DST].buffer, draft.ports[_SRC].buffer
    if src is L1 and dst not in (L0A, L0B):
        _reject(draft, f"{series}1", "from L1, dst must be in L0A or L0B")
    elif src is GM and dst not in (L1, L0A, L0B):
        _reject(draft, f"{series}2", "from GM, dst must be in L1, L0A or L0B")
    elif src not in (L1, GM):
        _reject(draft, f"{series}3", "src must be in L1 or GM")


def _map_operands(draft: Draft, series: str, targets: tuple[Buffer, ...]) -> None:
    if draft.ports[_SRC].buffer is not L1:
        _reject(draft, f"{series}2", "src must be in L1")
    elif draft.ports[_DST].buffer not in targets:
        _reject(draft, f"{series}1", f"dst must be in {' or '.join(target.name for target in targets)}")
    _fits_buffer(draft, f"{series}3", _DST)
    _fits_buffer(draft, f"{series}4", _SRC)


def _reject(draft: Draft, test: str, reason: str) -> None:
    draft.vendor.append(VendorCheck(test, reason))


def _fits_buffer(draft: Draft, test: str, operand: int) -> None:
    buffer = draft.ports[operand].buffer
    kib = _CAPACITY_KIB[draft.target.arch].get(buffer)
    if kib is None:
        _reject(draft, test, f"it knows no capacity for {buffer.name}")
    else:
        reason = f"{draft.roles[operand]} is larger than {kib} KiB"
        draft.vendor.append(VendorCheck(test, reason, operand, max_size=kib << 10))


def _needs(draft: Draft, test: str, operand: int, nbytes: int) -> None:
    need = _unsigned(nbytes)
    reason = f"it works out, in unsigned 32-bit arithmetic, that {draft.roles[operand]} needs {need:,} B"
    draft.vendor.append(VendorCheck(test, reason, operand, min_size=need))


def _unsigned(value: int) -> int:
    return value & 0xFFFF_FFFF
