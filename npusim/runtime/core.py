"""One core: it plans and checks each instruction, and then records it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from npusim.chip import Buffer, CoreKind, Pipe
from npusim.chip.architectures import ARCHITECTURES
from npusim.isa.issuer import Planner
from npusim.isa.registers import NOT_RESET, Registers
from npusim.program.findings import Location, rule
from npusim.program.operands import ALWAYS_CHECK, GM_SHIFT, Operand, Region
from npusim.program.plan import Plan, Port, Saturation, Target
from npusim.program.records import Op, OpKind, Trace
from npusim.program.saturation import saturated
from npusim.program.unknown import holds_unknown
from npusim.runtime import checks
from npusim.runtime.memory import regions
from npusim.runtime.recorder import Blame as Blame
from npusim.runtime.recorder import Part, Recorder, RunState
from npusim.runtime.sync.auto_sync import Dependencies
from npusim.runtime.sync.flags import Flags
from npusim.runtime.sync.unit_flags import UnitFlags

WRONG_CORE = rule(
    "wrong-core",
    "route",
    "error",
    "The instruction needs a kind of core that this kernel type does not launch.",
)
_LARGEST_FLAG = 512  # bytes
_FLAG_LULLS = 8


class Site(NamedTuple):
    """A plan at a source line, with all that issuing it again needs."""

    op: Op
    plan: Plan
    gates: tuple[tuple[int, int], ...]
    faulty: bool
    runs_here: bool
    gm_stores: tuple[int, ...]  # operands in GM that it writes


class Core(Recorder):
    def __init__(self, machine: RunState, trace: Trace) -> None:
        super().__init__(machine, trace)
        self.where: Location | None = None  # of the current call, if the front end keeps it here
        self.locate = machine.frontend.locate
        self.saturate(Saturation(floats=ARCHITECTURES[machine.chip.arch].saturates))
        self.registers = Registers(self.target)  # the hardware's; other state is a `part`
        self.flags = Flags(self)
        self.on_exit: list[Callable[[], None]] = []  # run, last first, when the body returns
        # Is offered each instruction for the other kind of core, and tells whether it has sent it there.
        self.forward: Callable[[Location, Planner, Any, Sequence[Operand]], bool] | None = None
        self.ending = False  # the body has returned
        self.finished = False
        self.unit_flags = UnitFlags(self)
        self._parts: dict[Hashable, Any] = {}
        self.turns = 0
        self._regions: dict[tuple[Buffer, int, int], Region] = {}  # the latest last
        # A semaphore that it has just taken in vain. If it stood back before undoing that, nobody could take it.
        self.overdrawn: int | None = None
        self._gave_way: set[Location] = set()

    def part(self, kind: "Callable[[Core], Part]") -> Part:
        """This core's one `kind(core)`, made on first use."""
        part: Part | None = self._parts.get(kind)
        if part is None:
            part = self._parts[kind] = kind(self)
        return part

    def saturate(self, saturation: Saturation) -> None:
        """Choose what later results do when they overflow. Each choice has plans of its own."""
        self.target = Target(self.machine.chip.arch, self.kind, saturation)
        self._sites: dict[Hashable, Site] = self.machine.sites[self.target]
        self._pairs = self.machine.plain_pairs[self.target]
        self.repeats = self.machine.repeats[self.target]

    def initialise(self) -> None:
        """InitSocState, which a TPipe calls too."""
        self.registers.initialise(self.target)
        if self.target.features.control_register:
            self.saturate(Saturation(floats=self.target.saturation.floats))

    def report_left_on(self) -> None:
        self.flags.report_left_set()
        self.unit_flags.report_left_set()
        for where, message in self.registers.left_on(self.kind):
            self.report(NOT_RESET, where, message)

    def tick(self, where: Location) -> None:
        """Count one turn of a loop, so that one with no instruction in it cannot run for ever."""
        self.turns += 1
        if self.turns > self.machine.options.instruction_limit:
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
            checks.diagnose(plan, operands, where, machine.program, machine.gm, machine.log, self.registers)
            addresses = [operand.confined for operand in operands]
        if not runs_here:
            if self.forward is None or not self.forward(where, planner, values, operands):
                self._misrouted(plan, where)
            return
        for index in gm_stores:
            if op in machine.flag_writes:
                self.let_readers_go_first(where, addresses[index], machine.flag_writes[op])
            machine.contents.stored.add(addresses[index] >> GM_SHIFT)
        if self.inserts_sync:
            self.part(Dependencies).before_any(where, plan, addresses)
        if plan.unit_flag:
            self.unit_flags.record_between_flags(op, plan, addresses)
        else:
            self.record_work(op, addresses)

    def let_readers_go_first(self, where: Location, address: int, lulls: int = _FLAG_LULLS) -> None:
        """Call before a write that may raise a flag, so that a poll which can pass on the old value does."""
        machine, allocation = self.machine, address >> GM_SHIFT
        is_first = where not in self._gave_way
        if not (is_first or allocation in machine.polled) or address == self.overdrawn:
            return
        self._gave_way.add(where)
        machine.raisers[allocation] += 1
        self.give_way(where, lulls if is_first else 1)
        machine.raisers[allocation] -= 1
        # The last of several stands back again, for a poll that waits for too few of them.
        is_last = not machine.raisers[allocation] and machine.raised_at.get(allocation) == machine.lulls
        if is_last and allocation in machine.polled:
            self.give_way(where)
        machine.raised_at[allocation] = machine.lulls

    def allow_repeats(self, key: Hashable, unset: list[str], site: tuple[Any, ...]) -> None:
        """Let a front end's `key` stand for a site of `issue`'s fast path, while the registers `unset` are so."""
        if site in self._pairs:
            self.repeats[key] = (unset, *self._pairs[site])

    def repeat(self, key: Hashable, dst: Operand, dst_offset: int, src: Operand, src_offset: int) -> bool:
        """The fast path of `issue`, on views so many bytes into the operands. Tells whether it could be taken."""
        known = self.repeats.get(key)
        if known is None or dst_offset < 0 or src_offset < 0:
            return False
        unset, index, dst_need, dst_mask, src_need, src_mask, stores = known
        to, origin = dst.address + dst_offset, src.address + src_offset
        if (
            to + dst_need > dst.region.limit
            or origin + src_need > src.region.limit
            or to & dst_mask
            or origin & src_mask
            or len(self._ops) >= self.attention
            or (unset and not self.registers.keys().isdisjoint(unset))
        ):
            return False
        self._ops.append(index)
        self._args.append(to)
        self._args.append(origin)
        if stores:
            self.machine.contents.stored.add(to >> GM_SHIFT)
        return True

    def declare(self, where: Location, buffer: Buffer, start: int, nbytes: int) -> Region:
        machine = self.machine
        region = regions.declare(machine.program, machine.chip, machine.log, where, buffer, start, nbytes)
        self._regions.pop((buffer, start, nbytes), None)
        self._regions[buffer, start, nbytes] = region
        return region

    def region_at(self, where: Location, buffer: Buffer, address: int, furthest: bool = False) -> Region:
        """The latest tensor that this core has declared over an on-chip address, or else the whole buffer.

        With `furthest`, one that ends later goes before one that was declared later.
        """
        latest_first = reversed(self._regions.values())
        around = (it for it in latest_first if it.start <= address < it.end and it.buffer is buffer)
        if region := max(around, key=lambda it: it.end, default=None) if furthest else next(around, None):
            return region
        capacity = self.machine.program.capacities[buffer]
        return Region(buffer, 0, capacity, capacity if address >= 0 else ALWAYS_CHECK, where)

    def _new_site(self, key: tuple[Any, ...]) -> Site:
        where, planner, values, *ports = key
        plan = _plan(planner, self.target, tuple(ports), _builtin_numbers(values))
        if holds_unknown(values):
            plan = replace(plan, uses_unknown=True)
        if plan.problems and not self.machine.options.portability:
            # A finding that would be dropped must not cost the call its fast path.
            shown = tuple(problem for problem in plan.problems if problem.rule.kind != "portability")
            plan = plan if shown == plan.problems else replace(plan, problems=shown)
        op = self.machine.new_op(OpKind.WORK, plan.pipe, where, plan.name, len(ports), plan)
        if plan.atomic:
            op.cause = self.registers.line_of("atomic")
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
    if plan.pipe is Pipe.S and plan.atomic:  # it has waited already, before it knew whether it would write
        return 0
    return int(not plan.atomic) if plan.ports[operand].dtype.is_float else _FLAG_LULLS


@lru_cache(maxsize=2048)
def _plan(planner: Planner, target: Target, ports: tuple[Port, ...], values: tuple[Any, ...]) -> Plan:
    plan = planner(target, ports, *values)
    return saturated(plan) if target.saturation.floats and not target.saturation.per_call else plan


def _builtin_numbers(value: Any) -> Any:
    """numpy's integers would overflow in a planner's arithmetic, and 2.0 must share a plan with 2."""
    if type(value) is tuple:
        return tuple(map(_builtin_numbers, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if hasattr(value, "scalar_type"):
        return float(value) if isinstance(value, float) else int(value)
    return value.item() if isinstance(value, np.integer | np.bool_) else value
