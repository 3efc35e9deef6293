"""One core: it checks and records each instruction, and holds back those of a blocked pipe."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.isa.issuer import Planner
from npusim.program.findings import Location, Rule, rule
from npusim.program.operands import ALWAYS_CHECK, GM_SHIFT, Operand, Region
from npusim.program.plan import Plan, Port, Target
from npusim.program.records import Link, Op, OpKind, Segment, Trace
from npusim.runtime import checks
from npusim.runtime.memory import regions
from npusim.runtime.sync.auto_sync import Dependencies
from npusim.runtime.sync.flags import Flags
from npusim.runtime.sync.unit_flags import UnitFlags

if TYPE_CHECKING:
    from npusim.runtime.machine import Machine

WRONG_CORE = rule(
    "wrong-core",
    "route",
    "error",
    "The instruction needs a kind of core that this kernel type does not launch.",
)
Part = TypeVar("Part")
_WORK, _SIGNAL, _AWAIT = OpKind.WORK, OpKind.SIGNAL, OpKind.AWAIT
_CHECKPOINT = 1 << 15  # records between looks at the instruction limit and the progress bar
_LARGEST_FLAG = 512  # bytes


class Site(NamedTuple):
    """A plan at a source line, with all that issuing it again needs."""

    op: Op
    plan: Plan
    gates: tuple[tuple[int, int], ...]
    faulty: bool
    runs_here: bool
    gm_stores: tuple[int, ...]  # operands in GM that it writes


class Held(NamedTuple):
    """A record that waits in a blocked pipe."""

    op: Op
    args: Sequence[int]
    segment: Segment


class Blame(NamedTuple):
    """Who must signal to end a wait, as (trace index, pipe); or None for anyone, and what none has done."""

    senders: Sequence[tuple[int, Pipe]] | None
    omission: str = ""


class Parked(NamedTuple):
    """Why the scalar pipe stands still."""

    until: Callable[[], bool]
    where: Location
    label: str
    event: int | None
    stuck_on: Callable[[], "Blame"] | None  # explains a wait that has no event
    impatient: bool  # it goes on, though `until` does not hold, when no core can move


class Core:
    def __init__(self, machine: "Machine", trace: Trace) -> None:
        self.machine = machine
        self.trace = trace
        self.kind = trace.kind
        self.where: Location | None = None  # of the current call, if the front end keeps it here
        self.locate = machine.frontend.locate
        self.target = Target(machine.chip.arch, trace.kind)
        self.registers: dict[str, Any] = {}  # the hardware's; other state is a `part`
        self.inserts_sync = (
            machine.insert_sync
        )  # flags come from the runtime, and the kernel's own are ignored
        self.flags = Flags(self)
        self.on_exit: list[Callable[[], None]] = []  # run, last first, when the body returns
        self.blocked: dict[Pipe, deque[Held]] = {}  # the head of each is the await that blocks it
        self.parked: Parked | None = None
        self.ending = False  # the body has returned
        self.finished = False
        self.attention = 0  # records from this number on must take the general path
        self._unit_flags = UnitFlags(self)
        self._ops, self._args = trace.ops, trace.args
        self._sites, self._pairs = machine.sites[trace.kind], machine.plain_pairs[trace.kind]
        self._cut = (0, 0)
        self._parts: dict[Hashable, Any] = {}
        self._turns = 0
        self._regions: dict[tuple[Buffer, int, int], Region] = {}  # the latest last
        self._gave_way: set[Op] = set()

    def part(self, kind: "Callable[[Core], Part]") -> Part:
        """This core's one `kind(core)`, made on first use."""
        part: Part | None = self._parts.get(kind)
        if part is None:
            part = self._parts[kind] = kind(self)
        return part

    def tick(self, where: Location) -> None:
        """Count one turn of a `while` loop, so that a loop with no instruction in it cannot run for ever."""
        self._turns += 1
        if self._turns > self.machine.options.instruction_limit:
            self.machine.stop_runaway(self, where)

    def issue(
        self, where: Location, planner: Planner, values: tuple[Hashable, ...], *operands: Operand
    ) -> None:
        """Check, record and carry out one instruction."""
        if len(operands) == 2:
            # The fast path: a known, faultless call that has nothing to do but be recorded.
            dst, src = operands
            key: tuple[Any, ...] = (where, planner, values, dst.port, src.port)
            pair = self._pairs.get(key)
            if pair is not None:
                index, dst_need, dst_mask, src_need, src_mask, stores = pair
                to, origin = dst.address, src.address
                if (
                    to + dst_need <= dst.region.limit
                    and origin + src_need <= src.region.limit
                    and not (to & dst_mask or origin & src_mask)
                    and len(self._ops) < self.attention
                ):
                    self._ops.append(index)
                    self._args.append(to)
                    self._args.append(origin)
                    if stores:
                        self.machine.contents.stored.add(to >> GM_SHIFT)
                    return
        elif len(operands) == 3:  # spelt out, which is faster than the general form
            key = (where, planner, values, operands[0].port, operands[1].port, operands[2].port)
        else:
            key = (where, planner, values, *[operand.port for operand in operands])
        op, plan, gates, faulty, runs_here, gm_stores = self._sites.get(key) or self._new_site(key)
        addresses = []
        for operand, (need, mask) in zip(operands, gates):  # noqa: B905 - strict= doubles the cost
            address = operand.address
            addresses.append(address)
            if address + need > operand.region.limit or address & mask:
                faulty = True
        machine = self.machine
        if faulty:
            checks.diagnose(plan, operands, where, machine.program, machine.gm, machine.log)
        if not runs_here:
            self._misrouted(plan, where)
            return
        for index in gm_stores:
            if op in machine.flag_writes and op not in self._gave_way:
                self._gave_way.add(op)
                self.give_way(where, machine.flag_writes[op])
            machine.contents.stored.add(addresses[index] >> GM_SHIFT)
        if self.inserts_sync:
            self.part(Dependencies).before_any(where, plan, addresses)
        if plan.unit_flag:
            self._unit_flags.record_between_flags(op, plan, addresses)
        else:
            self.record_work(op, addresses)

    def record_work(self, op: Op, addresses: list[int]) -> None:
        """`record`, with a short cut for when there is nothing else to do."""
        if len(self._ops) < self.attention:
            self._ops.append(op.index)
            self._args.fromlist(addresses)
        else:
            self.record(op, addresses)

    def report(self, rule: Rule, where: Location, message: str, related: Location | None = None) -> None:
        self.machine.log.add(rule, where, message, related)

    def declare(self, where: Location, buffer: Buffer, start: int, nbytes: int) -> Region:
        machine = self.machine
        region = regions.declare(machine.program, machine.chip, machine.log, where, buffer, start, nbytes)
        self._regions.pop((buffer, start, nbytes), None)
        self._regions[buffer, start, nbytes] = region
        return region

    def region_at(self, where: Location, buffer: Buffer, address: int) -> Region:
        """The latest tensor that this core has declared over an on-chip address, or else the whole buffer."""
        for region in reversed(self._regions.values()):
            if region.start <= address < region.end and region.buffer is buffer:
                return region
        capacity = self.machine.program.capacities[buffer]
        return Region(buffer, 0, capacity, capacity if address >= 0 else ALWAYS_CHECK, where)

    def leave(self) -> NoReturn:
        """End the kernel's body on this core, as a return from it would."""
        self.machine.frontend.unwind(self)

    def give_way(self, where: Location, lulls: int = 1) -> None:
        """Let the other cores run as far as they can, so many times over."""
        machine, until = self.machine, self.machine.lulls + lulls
        machine.last_awaited_lull = max(machine.last_awaited_lull, until)
        self.park(lambda: machine.lulls >= until, where, "its turn")

    def signal(
        self, where: Location, pipe: Pipe, event: int, label: str, link: Link, implied: bool = False
    ) -> None:
        """Fire `event` once the earlier work of `pipe` is done."""
        self.record(self.machine.sync_op(_SIGNAL, pipe, where, label, link, implied), (event,))

    def wait(
        self, where: Location, pipe: Pipe, event: int, label: str, link: Link, implied: bool = False
    ) -> None:
        """Block `pipe` until `event` happens; on the scalar pipe, this call returns only then."""
        self.record(self.machine.sync_op(_AWAIT, pipe, where, label, link, implied), (event,))

    def barrier(self, where: Location, pipe: Pipe | None) -> None:
        """Finish a pipe's earlier work before its later work; None drains every pipe."""
        if pipe is None:
            self.park(lambda: not self.blocked, where, "pipe_barrier PIPE_ALL")
            self.record(self.machine.sync_op(OpKind.BARRIER, Pipe.S, where, "pipe_barrier PIPE_ALL"), ())
        elif pipe in self.flags.pipes:
            self.record(
                self.machine.sync_op(OpKind.BARRIER, pipe, where, f"pipe_barrier PIPE_{pipe.name}"), ()
            )

    def park(
        self,
        until: Callable[[], bool],
        where: Location,
        label: str,
        event: int | None = None,
        *,
        stuck_on: Callable[[], Blame] | None = None,
        impatient: bool = False,
    ) -> None:
        """Let the other cores run until the condition holds. If it never does, that is a deadlock."""
        if not until():
            self.parked = Parked(until, where, label, event, stuck_on, impatient)
            self.machine.suspend()
            self.parked = None

    def record(self, op: Op, args: Sequence[int]) -> None:
        """Append a record, and carry it out now unless its pipe is blocked."""
        ops, machine = self._ops, self.machine
        kind = op.kind
        waits = kind is _AWAIT and args[0] in machine.pending
        if waits or len(ops) >= self.attention:
            self._checkpoint(op.location)
            if waits and op.pipe is Pipe.S:
                self.park(lambda: args[0] not in machine.pending, op.location, op.label, args[0])
            elif waits or op.pipe in self.blocked:
                self._hold(op, args)
                return
        ops.append(op.index)
        self._args.extend(args)
        if kind is _SIGNAL:
            if args[0] in machine.pending:
                machine.fire(args[0], self)
        elif kind is _WORK and machine.contents.current and op.plan is not None:
            machine.contents.apply(self.trace, op.plan, args)

    def release(self, pipe: Pipe) -> None:
        """Carry out what a pipe held back, up to its next await that must still wait."""
        machine, queue = self.machine, self.blocked[pipe]
        while queue:
            op, args, segment = queue[0]
            if op.kind is _AWAIT and args[0] in machine.pending:
                machine.pending[args[0]].waiters.append((self, pipe))
                return
            queue.popleft()
            machine.program.order.append(segment)
            if op.kind is _SIGNAL and args[0] in machine.pending:
                machine.fire(args[0], self)
            elif op.kind is _WORK and machine.contents.current and op.plan is not None:
                machine.contents.apply(self.trace, op.plan, args)
        del self.blocked[pipe]

    def cut(self) -> None:
        """Enter the records since the last cut in the Program's order."""
        (start, first_arg), stop = self._cut, len(self._ops)
        if stop > start:
            self.machine.program.order.append(Segment(self.trace.index, start, stop, first_arg))
            self._cut = (stop, len(self._args))

    def _hold(self, op: Op, args: Sequence[int]) -> None:
        self.cut()
        start, first_arg = self._cut
        self._ops.append(op.index)
        self._args.extend(args)
        self._cut = (start + 1, len(self._args))
        if op.pipe not in self.blocked:
            self.blocked[op.pipe] = deque()
            self.machine.pending[args[0]].waiters.append((self, op.pipe))
            self.attention = 0
        self.blocked[op.pipe].append(Held(op, args, Segment(self.trace.index, start, start + 1, first_arg)))

    def _checkpoint(self, where: Location) -> None:
        count, machine = len(self._ops), self.machine
        limit = machine.options.instruction_limit
        if count >= limit:
            machine.stop_runaway(self, where)
        if count % _CHECKPOINT == 0 and count:
            machine.report_progress()
        plain = not (self.blocked or machine.contents.current or self.inserts_sync)
        self.attention = min(count - count % _CHECKPOINT + _CHECKPOINT, limit) if plain else 0

    def _new_site(self, key: tuple[Any, ...]) -> Site:
        where, planner, values, *ports = key
        plan = _plan(planner, self.target, tuple(ports), _builtin_numbers(values))
        if plan.problems and not self.machine.options.portability:
            # A finding that would be dropped must not cost the call its fast path.
            shown = tuple(problem for problem in plan.problems if problem.rule.kind != "portability")
            plan = plan if shown == plan.problems else replace(plan, problems=shown)
        op = self.machine.new_op(_WORK, plan.pipe, where, plan.name, len(ports), plan)
        runs_here = self.kind is CoreKind.FUSED or plan.runs_on in (None, self.kind)
        stores = tuple(
            {written.operand for written in plan.writes if ports[written.operand].buffer is Buffer.GM}
        )
        site = self._sites[key] = Site(
            op, plan, checks.gates(plan), checks.is_always_faulty(plan), runs_here, stores
        )
        if stores and self.machine.readers_go_first and (lulls := _delay_of_flag(plan, stores[0])):
            self.machine.flag_writes[op] = lulls
        elif len(ports) == 2 and runs_here and not (site.faulty or 1 in stores or plan.unit_flag):
            self._pairs[key] = (op.index, *site.gates[0], *site.gates[1], bool(stores))
        return site

    def _misrouted(self, plan: Plan, where: Location) -> None:
        if len(self.machine.block_cores) == 1 and plan.work is not None:
            needed, kernel_type = (
                ("cube", "AIC_ONLY") if plan.runs_on is CoreKind.CUBE else ("vector", "AIV_ONLY")
            )
            self.report(
                WRONG_CORE,
                where,
                f"{plan.name} runs on a {needed} core, and this launch has none, so it does nothing; "
                f"use kernel_type=asc.KernelType.{kernel_type}, or MIX_AIC_1_2 for both kinds",
            )


def _delay_of_flag(plan: Plan, operand: int) -> int:
    """For how many lulls a write to GM is put off, in case it raises a flag that another core polls.

    A poll that succeeds at once looks like a plain read, so its reader must get there first. Flags are small,
    and nearly always integers. Sums of floats keep their order, which decides how they round.
    """
    low, high = plan.extents[operand]
    if high - low > _LARGEST_FLAG or plan.pipe not in (Pipe.S, Pipe.MTE3):
        return 0
    return int(not plan.atomic) if plan.ports[operand].dtype.is_float else 8


@lru_cache(maxsize=2048)
def _plan(planner: Planner, target: Target, ports: tuple[Port, ...], values: tuple[Any, ...]) -> Plan:
    return planner(target, ports, *values)


def _builtin_numbers(value: Any) -> Any:
    """numpy's integers would overflow in a planner's arithmetic, and 2.0 must share a plan with 2."""
    if type(value) is tuple:
        return tuple(map(_builtin_numbers, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else value
