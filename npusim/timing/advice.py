"""What to try next. Each piece needs evidence: it must concern a tenth of the task's time or more."""

from collections import defaultdict
from collections.abc import Iterator

from npusim.chip import CoreKind, Pipe
from npusim.program.findings import Location
from npusim.program.records import Op
from npusim.program.work import CubeWork, TransferWork, VectorWork
from npusim.timing.explanation import Advice
from npusim.timing.onchip import pipe_cost
from npusim.timing.profile import Profile
from npusim.timing.roofline import least_cycles
from npusim.timing.summary import LAUNCH, PIPE_KEYS, SHARED_LIMITS, Timing
from npusim.timing.transfer import GmTransfer, Limit

_WORTH_SAYING = 0.1
_HBM = SHARED_LIMITS[Limit.HBM]

Lead = tuple[float, Advice]  # with the share of the task that following it might save


def advise(profile: Profile, timing: Timing) -> list[Advice]:
    by_line: dict[tuple[Location, str], list[Op]] = defaultdict(list)
    for op in profile.engine.program.ops:
        if op.plan is not None and profile.busy[op.index]:
            by_line[op.location, op.label].append(op)
    leads = [*_on_cores(profile, timing), *_on_overlap(profile, timing), *_on_l2(profile, timing)]
    for ops in by_line.values():
        # A line has an op for each set of parameters. The costliest speaks for it.
        op = max(ops, key=lambda op: profile.busy[op.index])
        share = sum(profile.critical_share(other.index) for other in ops)
        leads += [(share * wasted, Advice(op.location, text)) for wasted, text in _on_op(profile, op)]
    return [advice for gain, advice in sorted(leads, key=lambda lead: -lead[0]) if gain >= _WORTH_SAYING]


def _on_op(profile: Profile, op: Op) -> Iterator[tuple[float, str]]:
    """Each with the part of the op's time that it wastes."""
    work, step = op.plan.work if op.plan else None, profile.engine.issues[op.index].step
    line, busy, count = f"line {op.location.line}", profile.busy[op.index], profile.counts[op.index]
    ideal = count * pipe_cost(work, profile.engine.rates).ideal
    if isinstance(step.detail, GmTransfer):
        yield from _on_transfer(profile, op, step.detail)
    elif isinstance(work, VectorWork):
        conflicts, startup = 1 - count * step.occupancy / busy, (count * step.occupancy - ideal) / busy
        fix = "shift an operand by 256 B, or make a block stride odd"
        yield conflicts, f"UB bank conflicts take {conflicts:.0%} of the time of {line}; {fix}"
        yield startup, f"start-up takes {startup:.0%} of the time of {line}; give each call more elements"
    elif isinstance(work, CubeWork):
        size, fix = f"{work.m} x {work.n} x {work.k}", "use larger blocks, in multiples of 16"
        if ideal < busy * 0.7:
            yield (
                1 - ideal / busy,
                f"blocks of {size}: {line} reaches {ideal / busy:.0%} of the cube's peak; {fix}",
            )
    elif isinstance(work, TransferWork) and work.style == "img2col" and work.window_stride > 1:
        reached = f"{line} reaches {ideal / busy:.0%} of the path's bandwidth"
        yield 1 - ideal / busy, f"img2col with stride {work.window_stride}: {reached}"


def _on_transfer(profile: Profile, op: Op, transfer: GmTransfer) -> Iterator[tuple[float, str]]:
    work, busy, count = transfer.work, profile.busy[op.index], profile.counts[op.index]
    share = min(least_cycles(profile, op, work) / busy, 1)
    reached = f"line {op.location.line} reaches {share:.0%} of the path's bandwidth"
    streaming = profile.own[op.index] + sum(delay[op.index] for delay in profile.delayed.values())
    row = work.nbytes // max(work.bursts, 1)
    if profile.delayed[Limit.SAME_ADDRESS][op.index] > busy * _WORTH_SAYING:
        fix = "let each core start at a different tile"
        yield 1 - share, f"several cores read the same addresses at once: {reached}; {fix}"
    elif profile.misaligned[op.index] >= count * work.bursts / 4:
        fix = "pad the rows in GM to a multiple of 128 B, or better 512 B"
        yield 1 - share, f"rows of {row:,} B that start off a 128 B boundary: {reached}; {fix}"
    elif work.bursts > 1 and row < 512 and streaming > busy / 2:
        yield 1 - share, f"rows of {row:,} B: {reached}; make the tile wider, to 512 B or more"
    elif work.nbytes < 16384:
        yield 1 - share, f"transfers of {work.nbytes:,} B: {reached}; move 16 KiB or more at a time"


def _on_cores(profile: Profile, timing: Timing) -> Iterator[Lead]:
    engine = profile.engine
    room, blocks = engine.room, engine.program.blocks
    if timing.bottleneck == LAUNCH:
        share = timing.launch_us / (timing.time_us or 1)
        fewer = "use fewer blocks, or " if blocks > 1 else ""
        yield (
            share,
            Advice(None, f"launching takes {share:.0%} of the time; {fewer}fuse it with another kernel"),
        )
        return
    if timing.bottleneck in SHARED_LIMITS.values():
        return
    working = engine.cycles - engine.launch
    # More blocks help only if the work outweighs what launching them costs.
    saved = working * (1 - blocks / room) - (room - blocks) * engine.rates.launch_per_block
    if blocks < room:
        kind = "vector cores" if engine.block_kinds == [CoreKind.VECTOR] else "cores"
        yield (
            saved / engine.cycles,
            Advice(None, f"only {blocks} of {room} {kind} have work; launch more blocks"),
        )
    used = sum(end - start for start, end in zip(engine.starts, engine.ends, strict=True))
    used += engine.rates.block_start * len(engine.starts)
    idle = 1 - used / (working * engine.resident * len(engine.block_kinds))
    if len(engine.block_kinds) == 1:
        fix = f"launch a multiple of {room} blocks" if blocks > room else "divide the work more evenly"
        yield idle, Advice(None, f"cores finish unevenly, and stand idle for {idle:.0%} of the time; {fix}")


def _on_overlap(profile: Profile, timing: Timing) -> Iterator[Lead]:
    """Pipes that take turns on the critical path, when none of them is busy throughout."""
    shares: dict[Pipe, float] = defaultdict(float)
    for (_, pipe), cycles in profile.critical.items():
        shares[pipe] += cycles / timing.cycles
    ranked = sorted(shares.keys() - {Pipe.S}, key=lambda pipe: (-shares[pipe], pipe))
    repeats = max((profile.counts[op] for op, _ in profile.critical), default=0) > len(timing.cores)
    if len(ranked) > 1 and repeats:
        busiest = max(busy for core in timing.cores for busy in core.busy.values())
        span = max(core.end - core.start for core in timing.cores)
        floor = max(profile.engine.memory.hbm.busy, profile.engine.memory.l2.busy) / timing.cycles
        first, second = (f"{PIPE_KEYS[pipe]} ({shares[pipe]:.0%} of the time)" for pipe in ranked[:2])
        message = f"{first} and {second} take turns; give them two buffers, so that they overlap"
        yield (
            min(1 - busiest / span, 1 - floor, sum(shares[pipe] for pipe in ranked[1:])),
            Advice(None, message),
        )


def _on_l2(profile: Profile, timing: Timing) -> Iterator[Lead]:
    if timing.bottleneck != _HBM:
        return
    engine = profile.engine
    transfers = [issue.step.detail for issue in engine.issues if isinstance(issue.step.detail, GmTransfer)]
    distinct = sum(argument.nbytes for argument in engine.program.arguments)
    l2 = f"L2 ({engine.chip.l2_bytes / 2**20:g} MiB)"
    if timing.hbm_read_bytes > distinct:
        bypassed = any(transfer.bypass and not transfer.writes for transfer in transfers)
        fix = "drop the cache bypass" if bypassed else f"finish with a slice that fits {l2} before the next"
        message = f"HBM delivers {timing.hbm_read_bytes / distinct:.1f} times the arguments' bytes; {fix}"
        yield 1 - distinct / timing.hbm_read_bytes, Advice(None, message)
    elif timing.hbm_read_bytes > 0.9 * (timing.l2_hit_bytes + timing.l2_miss_bytes) and not any(
        transfer.bypass for transfer in transfers
    ):
        share = timing.hbm_write_bytes * engine.rates.hbm_write_cost / engine.rates.hbm_rate / timing.cycles
        message = (
            f"inputs that are read once push results out of {l2}, and writing those back takes {share:.0%} "
            "of the time; set CACHE_MODE_DISABLE on the inputs"
        )
        stored = sum(
            issue.step.detail.nbytes * count
            for issue, count in zip(engine.issues, profile.counts.tolist(), strict=True)
            if isinstance(issue.step.detail, GmTransfer) and issue.step.detail.writes
        )
        if stored < engine.chip.l2_bytes + timing.hbm_write_bytes / 2:
            yield share, Advice(None, message)
