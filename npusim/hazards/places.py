"""Where bytes lie, and how messages name them."""

import numpy as np

from npusim.chip import Buffer
from npusim.program.findings import name_line
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import Ranges
from npusim.program.records import Argument, Program


def argument_at(program: Program, address: int) -> tuple[Argument | None, int]:
    """The GM allocation that an address belongs to, if any, and the address of its start."""
    number = address >> GM_SHIFT
    exists = 1 <= number <= len(program.arguments)
    return program.arguments[number - 1] if exists else None, number << GM_SHIFT


def limits(program: Program, buffer: Buffer, address: int) -> tuple[int, int]:
    """The start and end of the memory that an address points into. Bytes outside it do not exist."""
    if buffer is not Buffer.GM:
        return 0, program.capacities[buffer]
    argument, start = argument_at(program, address)
    return start, start + (argument.nbytes if argument else 0)


def byte_addresses(footprint: Footprint, address: int) -> Array:
    """The address of each byte of each cell, switched off or not, shaped (*shape, width)."""
    return (footprint.offsets() + address)[..., None] + np.arange(footprint.width)


def name_bytes(program: Program, buffer: Buffer, ranges: Ranges) -> str:
    """Such as "bytes 36-49 of the UB tensor from line 12 (at address 64)" or "bytes 0-63 of y in GM"."""
    first, end = int(ranges.starts[0]), int(ranges.ends[-1])
    noun = "byte" if end == first + 1 else "bytes"
    if buffer is Buffer.GM:
        argument, start = argument_at(program, first)
        return f"{noun} {ranges.shifted(-start)} of {argument.name + ' in ' if argument else ''}GM"
    if buffer is Buffer.SSBUF:
        return f"{noun} {ranges} of the SSBuffer"
    holders = [
        tensor
        for tensor in program.declarations
        if tensor.buffer is buffer and tensor.start <= first and end <= tensor.start + tensor.nbytes
    ]
    if len({(tensor.start, tensor.location.chain[0]) for tensor in holders}) != 1:
        return f"{buffer.name} {noun} {ranges}"
    _, start, _, declared = holders[0]
    address = f" (at address {start:,})" if start else ""
    return f"{noun} {ranges.shifted(-start)} of the {buffer.name} tensor from {name_line(declared)}{address}"
