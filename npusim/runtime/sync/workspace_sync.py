"""The vendor's software synchronisation through a GM workspace, as the signals that it amounts to."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence

from npusim.chip import CoreKind, Pipe
from npusim.program.findings import Location, rule
from npusim.program.operands import GM_OFFSET_MASK, GM_SHIFT, Operand
from npusim.program.records import Link
from npusim.runtime.core import Blame, Core
from npusim.runtime.machine import Machine
from npusim.runtime.memory.peek_poke import read_bytes
from npusim.runtime.sync.cross_core import BAD_ARGUMENT, CrossCoreFlags, Rounds

TOO_SMALL = rule(
    "sync-workspace-size", "bounds", "error", "A workspace has less than the 32 B a core that its call needs."
)
NOT_ZEROED = rule(
    "sync-workspace-dirty", "uninitialised", "error", "The GM workspace of a software barrier is not zeroed."
)

_SLOT = 32


class Workspaces:
    """The state that a run's workspaces would hold."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.vector_cores = machine.part(CrossCoreFlags).cores_of_kind(machine.block_cores[-1])
        self.checked: set[tuple[int, int]] = set()
        self.prepared: set[int] = set()  # addresses of those that need no zeros
        self.turns: Counter[Hashable] = Counter()
        self.raised: defaultdict[int, deque[int]] = defaultdict(deque)  # by slot: the event of its ib_set
        self.lowered: dict[int, int] = {}  # by slot: the event of its last ib_wait
        self.meetings: dict[tuple[int, int], int] = {}  # by a GroupBarrier's address and round: its event
        self._rounds: dict[Hashable, Rounds] = {}

    def rounds(self, key: Hashable, senders: Sequence[int], receivers: Sequence[int]) -> Rounds:
        if key not in self._rounds:
            self._rounds[key] = Rounds(self._machine, senders, receivers, Link.MEMORY)
        return self._rounds[key]


def sync_all(core: Core, where: Location, gm: Operand, ub: Operand, used_cores: int) -> None:
    """A barrier over the first `used_cores` vector cores, or over all if that is 0."""
    if core.kind is CoreKind.CUBE:
        return
    spaces = core.machine.part(Workspaces)
    cores = spaces.vector_cores
    if not 0 <= used_cores <= len(cores):
        message = f"used_cores is {used_cores}, but the launch has {len(cores)} vector cores; pass 0 for all"
        core.report(BAD_ARGUMENT, where, message)
    elif used_cores:
        cores = cores[:used_cores]
    _check(core, where, "sync_all", gm, 0, len(cores), ub, len(cores))
    rounds = spaces.rounds(("sync_all", gm.address, len(cores)), cores, cores)
    core.barrier(where, None)
    if core.trace.index <= cores[-1]:
        rounds.send(core, where, Pipe.MTE3, "sync_all")
    rounds.receive(core, where, Pipe.S, "sync_all")


def ib_set(core: Core, where: Location, gm: Operand, ub: Operand, block_idx: int, event_id: int) -> None:
    """Wait until the slot is down, then raise it."""
    if core.kind is CoreKind.CUBE:
        return
    spaces, slot = _slot(core, where, "ib_set", gm, ub, block_idx, event_id)
    label = f"ib_set of block {block_idx}, event {event_id}"
    stuck = Blame(None, "no core calls ib_wait for the slot's previous ib_set")
    core.park(lambda: not spaces.raised[slot], where, label, stuck_on=lambda: stuck)
    if slot in spaces.lowered:
        core.wait(where, Pipe.S, spaces.lowered.pop(slot), label, Link.MEMORY)
    spaces.raised[slot].append(_signal(core, where, label))


def ib_wait(core: Core, where: Location, gm: Operand, ub: Operand, block_idx: int, event_id: int) -> None:
    """Wait until the slot is up, then lower it."""
    if core.kind is CoreKind.CUBE:
        return
    spaces, slot = _slot(core, where, "ib_wait", gm, ub, block_idx, event_id)
    label = f"ib_wait of block {block_idx}, event {event_id}"
    stuck = Blame(None, "no core calls ib_set for it; both sides must pass the same block_idx and event_id")
    core.park(lambda: bool(spaces.raised[slot]), where, label, stuck_on=lambda: stuck)
    core.wait(where, Pipe.S, spaces.raised[slot].popleft(), label, Link.MEMORY)
    spaces.lowered[slot] = _signal(core, where, label)


def init_determine_compute_workspace(core: Core, where: Location, gm: Operand, ub: Operand) -> None:
    """Prepare a workspace for `wait_pre_block`, whatever it holds."""
    if core.kind is not CoreKind.CUBE:
        core.machine.part(Workspaces).prepared.add(gm.address)
        _ring(core, where, "init_determine_compute_workspace", gm, ub)


def wait_pre_block(core: Core, where: Location, gm: Operand, ub: Operand) -> None:
    """Wait for the previous vector core's `notify_next_block`; after one round, the first waits for the last."""
    if core.kind is CoreKind.CUBE:
        return
    spaces, me = _ring(core, where, "wait_pre_block", gm, ub)
    spaces.turns[gm.address, me] += 1
    if me or spaces.turns[gm.address, me] > 1:
        _link(spaces, gm, me).receive(core, where, Pipe.S, "wait_pre_block")


def notify_next_block(core: Core, where: Location, gm: Operand, ub: Operand) -> None:
    if core.kind is CoreKind.CUBE:
        return
    spaces, me = _ring(core, where, "notify_next_block", gm, ub)
    _link(spaces, gm, (me + 1) % len(spaces.vector_cores)).send(core, where, Pipe.MTE3, "notify_next_block")


def meet_group(core: Core, where: Location, gm: Operand, arrivers: int, arrives: bool) -> None:
    """A GroupBarrier: each core that waits does so for the stores of all that arrive."""
    if core.kind is CoreKind.CUBE:
        return
    spaces, turn = core.machine.part(Workspaces), (gm.address, arrives, core.trace.index)
    spaces.turns[turn] += 1
    meeting = gm.address, spaces.turns[turn]
    if meeting not in spaces.meetings:
        spaces.meetings[meeting] = core.machine.expect(arrivers, ((it, Pipe.S) for it in spaces.vector_cores))
    if arrives:
        core.signal(where, Pipe.MTE3, spaces.meetings[meeting], "GroupBarrier::Arrive", Link.MEMORY)
    else:
        core.wait(where, Pipe.S, spaces.meetings[meeting], "GroupBarrier::Wait", Link.MEMORY)


def _ring(core: Core, where: Location, call: str, gm: Operand, ub: Operand) -> tuple[Workspaces, int]:
    spaces, trace = core.machine.part(Workspaces), core.trace
    _check(core, where, call, gm, 0, len(spaces.vector_cores), ub, len(spaces.vector_cores) + 1)
    core.barrier(where, None)
    return spaces, trace.block if trace.sub_block < 0 else 2 * trace.block + trace.sub_block


def _link(spaces: Workspaces, gm: Operand, receiver: int) -> Rounds:
    cores = spaces.vector_cores
    return spaces.rounds(("ring", gm.address, receiver), [cores[receiver - 1]], [cores[receiver]])


def _slot(
    core: Core, where: Location, call: str, gm: Operand, ub: Operand, block_idx: int, event_id: int
) -> tuple[Workspaces, int]:
    spaces = core.machine.part(Workspaces)
    cores = len(spaces.vector_cores)
    if not 0 <= block_idx < cores or event_id < 0:
        message = (
            f"{call} takes a block_idx from 0 to {cores - 1} and an event_id from 0, "
            f"not {block_idx} and {event_id}"
        )
        core.report(BAD_ARGUMENT, where, message)
    number = cores * event_id + block_idx
    _check(core, where, call, gm, number, number + 1, ub, 1)
    core.barrier(where, None)
    return spaces, gm.address + number * _SLOT


def _signal(core: Core, where: Location, label: str) -> int:
    event = core.machine.new_event(core, Pipe.MTE3)
    core.signal(where, Pipe.MTE3, event, label, Link.MEMORY)
    return event


def _check(
    core: Core, where: Location, call: str, gm: Operand, first: int, stop: int, ub: Operand, ub_slots: int
) -> None:
    """Check that the workspaces are large enough, and that GM slots `first` to `stop` start as zeros."""
    for name, operand, needed in (("gm_workspace", gm, stop * _SLOT), ("ub_workspace", ub, ub_slots * _SLOT)):
        if operand.nbytes < needed:
            message = f"{call} needs {needed:,} B of {name}, which has {operand.nbytes:,} B; enlarge it"
            core.report(TOO_SMALL, where, message)
    machine, start = core.machine, gm.address + first * _SLOT
    checked, allocation = machine.part(Workspaces).checked, gm.region.start >> GM_SHIFT
    if (start, stop) in checked or not 0 <= first * _SLOT < stop * _SLOT <= gm.nbytes:
        return
    checked.add((start, stop))
    if gm.address in machine.part(Workspaces).prepared:
        return
    # A kernel that writes the array may be zeroing it, on a core that has not had its turn yet.
    if allocation in machine.contents.stored:
        return
    written, nbytes = machine.gm.arguments[allocation - 1].written, (stop - first) * _SLOT
    if written is not None and not written[start & GM_OFFSET_MASK :][:nbytes:_SLOT].all():
        message = f"{call} needs a gm_workspace of zeros, but nothing wrote it; clear it before the launch"
        core.report(NOT_ZEROED, where, message)
    elif (
        machine.gm.contents[allocation - 1] is not None
        and read_bytes(core, Operand(gm.port, start, gm.region), nbytes).reshape(-1, _SLOT)[:, :4].any()
    ):
        core.report(NOT_ZEROED, where, f"{call} needs a gm_workspace of zeros; clear it before the launch")
