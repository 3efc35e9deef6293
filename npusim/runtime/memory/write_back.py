"""The end of a run: results go back to the arguments that had to be copied, and a write that cannot is an error."""

import numpy as np

from npusim.program.findings import FindingLog, rule
from npusim.program.footprint import Array
from npusim.program.ranges import Ranges
from npusim.program.records import Program
from npusim.program.stores import gm_stores, written_ranges
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.host_arrays import address_of, may_repeat_bytes
from npusim.tensors import LogicalTensorData, RawTensorData

LOST_WRITE = rule(
    "lost-write",
    "bounds",
    "error",
    "The kernel writes an argument that cannot keep the result: it is read-only, expanded, or overwritten "
    "through another view.",
)


def write_back(gm: GlobalMemory, program: Program, stored: set[int], log: FindingLog) -> None:
    """`stored` has the allocations that any instruction wrote."""
    if not any(
        gm.is_read_only(number) or number in gm.staged
        for number in range(len(gm.arguments))
        if number + 1 in stored
    ):
        return
    written = written_ranges(program)
    reasons = {number: reason for number in written if (reason := _obstacle(gm, number, written))}
    for number, ranges in written.items():
        if number in gm.staged and not gm.is_read_only(number):
            _land(gm, number, ranges)
    for number, op, _, _ in gm_stores(program) if reasons else ():
        if number in reasons:
            name = gm.arguments[number].name
            log.add(LOST_WRITE, op.location, f"{op.label} writes {name}, {reasons[number]}")


def written_elements(raw: RawTensorData, written: Ranges) -> Array:
    """A bool for each element of a tensor, true where a byte of it is written."""
    marks = np.zeros(raw.nbytes + 1, np.int8)
    marks[written.starts] += 1
    marks[written.ends] -= 1
    touched = np.cumsum(marks[:-1], dtype=np.int8).view(np.uint8) * np.uint8(0x11)  # both nibbles
    return RawTensorData.from_bytes(raw.dtype, raw.shape, touched).codes().astype(np.bool_)


def _obstacle(gm: GlobalMemory, number: int, written: dict[int, Ranges]) -> str | None:
    if gm.is_read_only(number):
        return "which is read-only, so the result is lost; pass a writable array"
    if number not in gm.staged:
        return None
    host, raw = gm.staged[number]
    if may_repeat_bytes(host):
        whole = _host_bytes(gm, number, Ranges.between(0, raw.nbytes)) if 0 not in host.strides else None
        if whole is None or whole.size < host.nbytes:
            return (
                "whose elements share memory, as in an expanded array, so results are lost; pass a copy of it"
            )
    for other, ranges in written.items():
        data = gm.staged[other].host if other in gm.staged else gm.contents[other]
        if (
            data is not None
            and data is not host
            and np.may_share_memory(host, data)
            and _host_bytes(gm, number, written[number]).meets(_host_bytes(gm, other, ranges))
        ):
            return (
                f"which is not contiguous, and the same memory is also written as {gm.arguments[other].name}, "
                "so one result is lost; give each an array of its own"
            )
    return None


def _host_bytes(gm: GlobalMemory, number: int, written: Ranges) -> Ranges:
    if number not in gm.staged:
        return written.shifted(gm.arguments[number].host_address or 0)
    host, raw = gm.staged[number]
    starts = address_of(host) + np.argwhere(written_elements(raw, written)) @ np.array(host.strides, np.int64)
    return Ranges.union([Ranges(starts, starts + host.itemsize)])


def _land(gm: GlobalMemory, number: int, written: Ranges) -> None:
    """Only what was written goes back, since another view may have changed the rest."""
    (host, raw), tensor = gm.staged[number], gm.tensors[number]
    where = written_elements(raw, written)
    if isinstance(tensor, LogicalTensorData) and raw.dtype.bits < 8:
        whole = tensor.raw.to_numpy()  # an unpacked copy
        window = tuple(slice(at, at + dim) for at, dim in zip(tensor.offset, tensor.shape, strict=True))
        np.copyto(whole[window], raw.to_numpy(), where=where)
        tensor.raw.data[: tensor.raw.nbytes] = RawTensorData.from_numpy(whole).data
    else:
        np.copyto(host, raw.to_numpy(), where=where)
