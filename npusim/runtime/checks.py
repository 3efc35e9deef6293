"""The rules that depend on an instruction's addresses: bounds, alignment and the vendor's verdict."""

from collections.abc import Iterator, Sequence

from npusim.chip import Buffer
from npusim.chip.architectures import ARCHITECTURES
from npusim.isa.draft import BLOCK, round_up
from npusim.isa.registers import Registers
from npusim.program.findings import FindingLog, Location, Rule, name_line, rule
from npusim.program.operands import ALWAYS_CHECK, GM_OFFSET_MASK, Operand
from npusim.program.plan import Plan, VendorCheck
from npusim.program.records import Program
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.memory.regions import BUFFER_OVERFLOW, check_use

OUT_OF_BOUNDS = rule("out-of-bounds", "bounds", "error", "An access leaves its on-chip tensor.")
GM_OUT_OF_BOUNDS = rule(
    "gm-out-of-bounds", "bounds", "error", "An access leaves the GM array that was passed in."
)
GM_PADDING_READ = rule(
    "gm-padding-read",
    "bounds",
    "warning",
    "A read passes its GM array, into the padding that `aclrtMalloc` adds.",
)
GM_DECLARED_SIZE = rule(
    "gm-declared-size",
    "bounds",
    "warning",
    "An access stays in its GM array but passes the size given to `set_global_buffer`.",
)
MISALIGNED = rule(
    "misaligned", "alignment", "error", "An operand does not start on the boundary that it needs."
)
ADVISED_ALIGNMENT = rule(
    "advised-alignment",
    "alignment",
    "warning",
    "An operand breaks an alignment that is documented but not enforced, or that the sources disagree on.",
)
VENDOR_FALSE_ALARM = rule(
    "vendor-false-alarm", "range", "warning", "The call is legal, but the vendor's checker rejects it."
)

_Fault = tuple[Rule, str, Location | None]
_NEVER_FITS = -ALWAYS_CHECK


def gates(plan: Plan) -> tuple[tuple[int, int], ...]:
    """For each operand, (bytes needed, address bits that must be clear): pass these and nothing is wrong."""
    needs = [high if low >= 0 else _NEVER_FITS for low, high in plan.extents]
    masks = [alignment - 1 for alignment in plan.alignments]
    for operand, alignment in plan.advised_alignments:
        masks[operand] |= alignment - 1
    for check in plan.vendor:
        if check.operand is not None:
            needs[check.operand] = max(needs[check.operand], check.min_size)
            masks[check.operand] |= check.alignment - 1
    return tuple(zip(needs, masks, strict=True))


def is_always_faulty(plan: Plan) -> bool:
    return bool(plan.problems) or any(check.operand is None for check in plan.vendor)


def diagnose(
    plan: Plan,
    operands: Sequence[Operand],
    where: Location,
    program: Program,
    gm: GlobalMemory,
    log: FindingLog,
    registers: Registers,
) -> None:
    """Report all that is wrong with one call; each finding carries the vendor's verdict on that call."""
    faults: list[_Fault] = [(problem.rule, problem.message, None) for problem in plan.problems]
    rejection = next((check for check in plan.vendor if _fails(check, operands)), None)
    for index, operand in enumerate(operands):
        state = operand.region.fault and operand.region.fault()
        if state:
            faults.append((state[0], f"{plan.name}: {plan.roles[index]} {state[1]}", state[2]))
        faults += _misalignments(plan, index, operand)
        if operand.port.buffer not in (Buffer.GM, Buffer.SSBUF):
            check_use(program, gm.chip, log, operand.region, operand.address + plan.extents[index][1])
        if not state or operand.port.buffer is not Buffer.GM:  # a bad pointer has no bounds to leave
            faults += _overruns(plan, index, operand, program, gm)
    overflows = [it.region.where for it in operands if log.has(BUFFER_OVERFLOW, it.region.where)]
    if rejection is not None and rejection.max_size is not None and overflows:
        log.add(BUFFER_OVERFLOW, overflows[0], "", vendor_rule=rejection.id)
    elif rejection is not None and all(broken.severity != "error" for broken, _, _ in faults):
        message = f"{plan.name} is legal here, but the vendor's checker rejects this call: {rejection.reason}"
        faults.append((VENDOR_FALSE_ALARM, message, None))
    for broken, message, related in faults:
        for cause in plan.causes:
            line = registers.line_of(cause.register)
            if line is not None and (broken.name in cause.rules or broken.kind in cause.rules):
                advice = cause.advice.format(line=name_line(line))
                message, related = f"{message.rpartition('; ')[0] or message}; {advice}", line
                break
        log.add(broken, where, message, related, rejection.id if rejection else None)


def _fails(check: VendorCheck, operands: Sequence[Operand]) -> bool:
    if check.operand is None:
        return True
    operand = operands[check.operand]
    too_large = check.max_size is not None and operand.nbytes > check.max_size
    return too_large or operand.nbytes < check.min_size or operand.address % check.alignment != 0


def _misalignments(plan: Plan, index: int, operand: Operand) -> Iterator[_Fault]:
    advised = dict(plan.advised_alignments).get(index, 1)
    for broken, alignment, verb in (
        (MISALIGNED, plan.alignments[index], "must"),
        (ADVISED_ALIGNMENT, advised, "should"),
    ):
        if operand.address % alignment:
            bits = operand.port.bits
            element = (operand.address - operand.region.start) * 8 // bits
            offset = operand.address & GM_OFFSET_MASK
            yield (
                broken,
                f"{plan.name}: {plan.roles[index]} starts at element {element:,} of its tensor, byte {offset:,} of "
                f"{operand.port.buffer.name}, but {verb} start at a multiple of {alignment:,} B "
                f"({max(alignment * 8 // bits, 1):,} elements); move or pad it to that boundary",
                None,
            )
            return


def _overruns(
    plan: Plan, index: int, operand: Operand, program: Program, gm: GlobalMemory
) -> Iterator[_Fault]:
    low, high = plan.extents[index]
    if low == high:
        return
    buffer, region, role = operand.port.buffer, operand.region, plan.roles[index]
    writes = any(footprint.operand == index for footprint in plan.writes)
    verb, preposition = ("writes", "into") if writes else ("reads", "from")
    hint = dict(plan.bounds_hints).get(index)
    cause = f": {hint}" if hint else ""
    if buffer is Buffer.GM:
        argument, offset = gm.argument_at(region.start), operand.address - (region.start & ~GM_OFFSET_MASK)
        if argument is None:
            yield GM_OUT_OF_BOUNDS, f"{plan.name}: {role} points into no GM array; check its offset", None
        elif offset + low < 0 or offset + high > argument.nbytes:
            excess = (
                f"{offset + high - argument.nbytes:,} B past its end"
                if offset + low >= 0
                else "before its start"
            )
            padded = round_up(argument.nbytes, BLOCK) + ARCHITECTURES[program.arch].malloc_padding
            is_harmless = gm.is_from_acl and not writes and offset + low >= 0 and offset + high <= padded
            yield (
                GM_PADDING_READ if is_harmless else GM_OUT_OF_BOUNDS,
                f"{plan.name} {verb} bytes {offset + low:,} to {offset + high - 1:,} of {argument.name}, which has "
                f"{argument.nbytes:,} B: {excess}{cause}; shorten the last tile or enlarge the array",
                None,
            )
        elif operand.address + high > region.end:
            yield (
                GM_DECLARED_SIZE,
                f"{plan.name} {verb} {operand.address + high - region.end:,} B past the "
                f"{region.end - region.start:,} B that {role} was given; correct the size in set_global_buffer",
                region.where,
            )
    elif buffer is Buffer.SSBUF:
        if operand.address < 0 or high > operand.nbytes:
            place = f"bytes {operand.address:,} to {operand.address + high - 1:,} of the SSBuffer"
            yield OUT_OF_BOUNDS, f"this {verb} {place}, which has {region.end:,} B", None
    elif low < 0 or operand.address < region.start:
        before = max(-low, region.start - operand.address - low)
        message = f"{plan.name} {verb} {before:,} B before its {buffer.name} tensor{cause}; start further in"
        yield OUT_OF_BOUNDS, message, region.where
    elif high > operand.nbytes:
        elements = -(-(operand.address + high - region.start) * 8 // operand.port.bits)
        neighbours = (
            f", in the tensor from {name_line(other.location)}"
            for other in program.declarations
            if other.buffer is buffer and region.end <= other.start < operand.address + high
        )
        article = "a" if buffer in (Buffer.UB, Buffer.BT) else "an"
        yield (
            OUT_OF_BOUNDS,
            f"{plan.name} {verb} {high:,} B {preposition} {article} {buffer.name} tensor of {operand.nbytes:,} B, "
            f"{operand.address + high - region.end:,} B past its end{next(neighbours, '')}{cause}; "
            f"allocate {elements:,} elements",
            region.where,
        )
