"""The scalar unit's own accesses to memory: GetValue, SetValue and its data cache."""

from functools import cache
from typing import Any

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.errors import InputError, Unsupported
from npusim.isa.draft import NO_PATH, Draft
from npusim.program.findings import Location
from npusim.program.footprint import Array, Footprint
from npusim.program.operands import ALWAYS_CHECK, GM_SHIFT, Operand, Region
from npusim.program.plan import Plan, Port, Target
from npusim.program.steps import Flush, Preload, Read, Write
from npusim.program.unknown import NotComputed, Unknown
from npusim.program.work import ScalarWork
from npusim.runtime.core import Core
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.memory.scalar_cache import ScalarCache
from npusim.runtime.polling.gm_writes import shared_address
from npusim.runtime.polling.poller import Poller
from npusim.runtime.sync.auto_sync import Dependencies, order_pipes
from npusim.tensors import DataType
from npusim.tensors.dtypes import pack_nibbles, unpack_nibbles

STORE_ATOMIC = "store_atomic"  # the register: a type, which is 0 for off, and an operation
_REACHABLE = (Buffer.GM, Buffer.UB, Buffer.SSBUF)
_NAMES = {  # by whether it writes, and whether it goes through the cache
    (False, True): "get_value",
    (True, True): "set_value",
    (False, False): "read_gm_by_pass_dcache",
    (True, False): "write_gm_by_pass_dcache",
}


def get_value(
    core: Core, where: Location, operand: Operand, index: int, cached: bool = True, raw: bool = False
) -> Any:
    """Element `index` of a tensor, as a plain number or an Unknown. Unless `cached`, it comes straight from GM."""
    element = _element(operand, index)
    dtype, cell = element.port.dtype, _cell(element.port)
    issued = _access(core, where, element, writes=False, cached=cached, raw=raw)
    element.address = element.confined
    try:
        data = read_bytes(core, element, cell.high)
    except NotComputed:
        if not core.machine.frontend.carries_unknowns:
            raise
        if cached and element.port.buffer is Buffer.GM:
            core.part(ScalarCache).read(where, element.address, np.zeros(cell.high, np.uint8))
        return Unknown(f"the value that it reads at {where}")
    if issued:
        buffer, poller = element.port.buffer, core.part(Poller)
        lines, met = core.part(ScalarCache) if cached and buffer is Buffer.GM else None, poller.writes_met
        if lines is not None:
            data = lines.read(where, element.address, data)
        if poller.after_read(where, buffer, (cell, element.address), data.tobytes()) and lines is not None:
            lines.note_poll(where, element.address, poller.writes_met > met)
    value = (
        unpack_nibbles(data, dtype)[int(index) % 2] if element.port.bits < 8 else data.view(dtype.numpy)[0]
    )
    return float(value) if dtype.is_float else int(value)


def set_value(
    core: Core,
    where: Location,
    operand: Operand,
    index: int,
    value: Any,
    cached: bool = True,
    raw: bool = False,
) -> None:
    """Store `value`, converted as C would, in element `index` of a tensor."""
    element = _element(operand, index)
    if element.port.buffer is Buffer.GM and core.registers.get(STORE_ATOMIC, (0,))[0]:
        raise Unsupported("npusim does not simulate a scalar write to GM under set_store_atomic_config")
    is_known = not isinstance(value, Unknown)
    converted = _convert(value if is_known else 0, element.port.dtype)
    if not _access(core, where, element, writes=True, cached=cached, raw=raw):
        return
    machine, buffer, address = core.machine, element.port.buffer, element.confined
    if element.port.bits < 8:
        try:
            pair = unpack_nibbles(read_bytes(core, element, 1), element.port.dtype).copy()
        except NotComputed:
            pair, is_known = np.zeros(2, converted.dtype), False
        pair[int(index) % 2] = converted[0]
        converted = pack_nibbles(pair)
    if cached and buffer is Buffer.GM:
        if machine.checks_hazards:  # which judge the line by its bytes
            machine.catch_up()
        core.part(ScalarCache).write(where, address, converted.view(np.uint8) if is_known else None)
    machine.contents.write(core.trace, buffer, address, converted.view(np.uint8), is_known)


def await_result(core: Core, where: Location, pipe: Pipe) -> None:
    """Hold the scalar pipe until `pipe` has done all its work so far."""
    if pipe in core.flags.pipes:
        order_pipes(core, where, pipe, Pipe.S)


def flush(core: Core, where: Location, operand: Operand, whole_cache: bool) -> None:
    """DataCacheCleanAndInvalid, of the line at the operand's address or of every line."""
    core.issue(where, _plan_flush, (whole_cache,), operand)
    core.part(ScalarCache).flush(None if whole_cache else operand.address)


def preload(core: Core, where: Location, operand: Operand, offset: int) -> None:
    """DataCachePreload, of the line `offset` bytes on. One outside the tensor is harmless, and is left out."""
    byte = Operand(operand.port, operand.address + offset, operand.region)
    if byte.port.buffer is Buffer.GM and byte.region.start <= byte.address < byte.region.limit:
        core.issue(where, _plan_preload, (), byte)
        core.part(ScalarCache).preload(where, byte.address)
    else:
        scalar_instruction(core, where, "data_cache_preload")


def scalar_instruction(core: Core, where: Location, name: str) -> None:
    """An instruction that takes an issue slot and changes nothing that is simulated."""
    core.issue(where, _plan_nothing, (name,))


def _element(operand: Operand, index: int) -> Operand:
    port, region = operand.port, operand.region
    address = operand.address + (int(index) * port.bits >> 3)
    if address < region.start:
        region = Region(region.buffer, region.start, region.end, ALWAYS_CHECK, region.where)
    return Operand(port, address, region)


def _access(core: Core, where: Location, element: Operand, writes: bool, cached: bool, raw: bool) -> bool:
    """Issue the access; tell whether it takes effect, which on a cube core it does not in UB."""
    machine, buffer, on_cube = core.machine, element.port.buffer, core.kind is CoreKind.CUBE
    # The compiler orders every access to UB, but in GM only reads; and nothing on a cube core or through a raw pointer.
    ordered = buffer is not Buffer.GM or (
        not writes and element.address >> GM_SHIFT in machine.contents.stored
    )
    if ordered and machine.program.auto_sync and not (on_cube or raw):
        core.part(Dependencies).before_scalar(where, buffer, (_cell(element.port), element.address), writes)
    if writes and buffer is Buffer.SSBUF:
        core.let_readers_go_first(where, shared_address(core.trace, buffer, element.address))
    core.issue(where, _plan_access, (writes, cached, raw), element)
    return buffer in _REACHABLE and not (on_cube and buffer is Buffer.UB)


@cache
def _cell(port: Port) -> Footprint:
    return Footprint.bursts(0, 0, max(port.bits >> 3, 1))


def _convert(value: Any, dtype: DataType) -> Array:
    try:
        if dtype.is_float:
            return np.array([float(value)]).astype(dtype.numpy)
        return np.array([int(value) % (1 << 64)], np.uint64).view(np.int64).astype(dtype.numpy)
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, float | np.floating):  # NaN and infinity have no integer
            return np.array([value]).astype(dtype.numpy)
        raise InputError(f"set_value takes a number, not {value!r}") from None


def _plan_access(target: Target, ports: tuple[Port, ...], writes: bool, cached: bool, raw: bool) -> Plan:
    buffer = ports[0].buffer
    name = ("a load", "a store")[writes] if raw else _NAMES[writes, cached]
    draft = Draft(name, target, ports, ("the element",))
    draft.alignments[0] = 1
    if buffer not in _REACHABLE:
        draft.report(
            NO_PATH, f"the scalar unit reaches only GM and UB, not {buffer.name}; copy the data there"
        )
    cell = _cell(ports[0])
    if writes:
        return draft.finish(Pipe.S, [Write(cell)], ScalarWork("write", buffer), bypasses_cache=not cached)
    return draft.finish(Pipe.S, [Read(cell)], ScalarWork("read", buffer), bypasses_cache=not cached)


def _plan_flush(target: Target, ports: tuple[Port, ...], whole_cache: bool) -> Plan:
    draft = Draft("data_cache_clean_and_invalid", target, ports)
    draft.alignments[0] = 1
    return draft.finish(Pipe.S, [Flush(whole_cache)], ScalarWork("flush", Buffer.GM), runs_on=None)


def _plan_preload(target: Target, ports: tuple[Port, ...]) -> Plan:
    step = Preload(Footprint.bursts(0, 0, 1))
    return Draft("data_cache_preload", target, ports).finish(Pipe.S, [step], ScalarWork("register"))


def _plan_nothing(target: Target, ports: tuple[Port, ...], name: str) -> Plan:
    return Draft(name, target, ports).finish(Pipe.S, (), ScalarWork("register"))
