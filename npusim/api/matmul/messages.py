"""How a call reaches the cube core: directly on that core, or as a message from one of its vector cores."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from npusim.api.matmul.callbacks import MatmulCallBackFunc
from npusim.api.matmul.cube import CALL_ORDER, Cube
from npusim.api.matmul.jobs import view
from npusim.api.matmul.slots import order
from npusim.chip import Buffer, Pipe
from npusim.isa.issuer import Planner
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand, Region
from npusim.program.records import Link
from npusim.runtime.core import Blame, Core

FLAG_TAKEN = rule(
    "matmul-flag-taken",
    "unbalanced",
    "warning",
    "A mixed kernel waits for a cross-core flag that the Matmul library uses for its replies.",
)

Action = Callable[[Cube], object]


class _Message(NamedTuple):
    where: Location
    name: str
    arrival: int  # an event
    action: Action | None


def block_of(core: Core) -> list[Core]:
    """The cores of its block, with the cube core first."""
    count = len(core.machine.block_cores)
    return core.machine.cores[core.trace.block * count :][:count]


class Server:
    """A cube core's rings of messages, one for each vector core of its block."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.rings: dict[Core, deque[_Message]] = {caller: deque() for caller in block_of(core)[1:]}
        self.callbacks: list[MatmulCallBackFunc] = []  # of its own objects, in their order
        self.gone: set[Core] = set()  # the callers that have quit
        self._turns = deque(self.rings)
        self._locked: Core | None = None

    def serve(self, where: Location) -> None:
        """Take the rings in turn, until every caller has quit or left the kernel."""
        core, cube = self._core, self._core.part(Cube)
        inserts_sync, core.inserts_sync = core.inserts_sync, False
        while True:
            label = "Matmul's next message"
            if self._locked is not None:
                label += f", from {self._locked.trace.name} alone until that calls end()"
            core.park(self._can_go_on, where, label, stuck_on=self._blame)
            caller = self._next_caller()
            if caller is None:
                core.inserts_sync, self.gone, self.callbacks = inserts_sync, set(), []
                return
            self._turns.remove(caller)
            self._turns.append(caller)
            message = self.rings[caller].popleft()
            core.wait(message.where, Pipe.S, message.arrival, f"Matmul message {message.name}", Link.MEMORY)
            if message.action is not None:
                message.action(cube)
            self._locked = caller if cube.is_held else None

    def _served(self) -> list[Core]:
        if self._locked is not None:
            return [self._locked]
        return [caller for caller in self._turns if caller not in self.gone]

    def _next_caller(self) -> Core | None:
        return next((caller for caller in self._served() if self.rings[caller]), None)

    def _can_go_on(self) -> bool:
        served = self._served()
        if any(self.rings[caller] for caller in served):
            return True
        return self._locked is None and all(caller.ending for caller in served)

    def _blame(self) -> Blame:
        return Blame([(caller.trace.index, Pipe.S) for caller in self._served() if not caller.ending])


class Direct:
    """The channel of a core that has the cube itself: a call runs at once, and there is nothing to wait for."""

    def __init__(self, core: Core) -> None:
        self.core = core

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        if action is not None:
            core = self.core
            inserts_sync, core.inserts_sync = core.inserts_sync, False  # the library brings its own flags
            action(core.part(Cube))
            core.inserts_sync = inserts_sync

    def request(self, where: Location, name: str, action: Action) -> int | None:
        """Like `post`; gives the event that tells when the results are written, if there is one."""
        self.post(where, name, action)
        return None

    def start(self, where: Location, name: str, action: Action) -> None:
        """Like `post`, for work that reads inputs which the block's other cores may have written."""
        self.post(where, name, action)

    def wait(self, where: Location, name: str, reply: int | None) -> None:
        if reply is not None:
            self.core.wait(where, Pipe.S, reply, f"Matmul {name}", Link.CROSS_CORE)

    def quit(self, where: Location) -> None:
        """Tell a cube core that serves this one that no more calls will come."""


class Idle(Direct):
    """The channel of a vector core in a launch whose cube cores make their own calls."""

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        """Like any instruction for the other kind of core, the call has no effect."""


class Client(Direct):
    """The channel of a vector core. A message leaves after the core's earlier copies to GM."""

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.cube_core = block_of(core)[0]
        self._server = self.cube_core.part(Server)
        self._last_line: Location | None = None
        self._objects = 0  # those registered since the last `quit`
        self._most_objects = 0
        core.on_exit.append(self._quit_at_exit)
        core.forward = self._forward
        if core.trace.index == 1:  # one caller speaks for all
            core.machine.on_completion.append(self._report_taken_flags)

    def add_object(self) -> int:
        """Gives its number, from 0."""
        self._objects += 1
        self._most_objects = max(self._most_objects, self._objects)
        return self._objects - 1

    def quit(self, where: Location) -> None:
        def dismiss(cube: Cube) -> None:
            cube.end_any()
            self._server.gone.add(self.core)

        self.post(where, "quit", dismiss)
        self._objects, self._last_line = 0, None

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        if not self._objects:
            message = (
                "the cube core has stopped serving, since the scope of register_matmul has ended; "
                "register the object in a scope that holds all its calls"
            )
            self.core.report(CALL_ORDER, where, message)
            self.core.leave()
        core, self._last_line = self.core, where
        core.barrier(where, Pipe.MTE3)
        arrival = core.machine.new_event(core, Pipe.MTE3)
        core.signal(where, Pipe.MTE3, arrival, f"Matmul message {name}", Link.MEMORY)
        self._server.rings[core].append(_Message(where, name, arrival, action))

    def request(self, where: Location, name: str, action: Action) -> int:
        reply = self.promise()

        def act_and_reply(cube: Cube) -> None:
            action(cube)
            self.reply(where, reply)

        self.post(where, name, act_and_reply)
        return reply

    def promise(self) -> int:
        """An event for an action to `reply` with."""
        return self.core.machine.promise(self.cube_core, Pipe.FIX)

    def reply(self, where: Location, event: int, after: Pipe = Pipe.FIX) -> None:
        self.cube_core.signal(where, after, event, "Matmul reply", Link.CROSS_CORE)

    def _forward(self, where: Location, planner: Planner, values: Any, operands: Sequence[Operand]) -> bool:
        """Hand a copy from GM to L1 to the cube core."""
        if not self._objects or [operand.port.buffer for operand in operands] != [Buffer.L1, Buffer.GM]:
            return False
        # By the time that the cube core gets to it, the queue may have taken the tensor back.
        dst, src = operands
        region = Region(Buffer.L1, dst.region.start, dst.region.end, dst.region.end, dst.region.where)
        dst, src = Operand(dst.port, dst.address, region), view(src)

        def copy(cube: Cube) -> None:
            order(cube.core, where, Pipe.MTE1, Pipe.MTE2)
            cube.core.barrier(where, Pipe.MTE2)
            cube.core.issue(where, planner, values, dst, src)
            order(cube.core, where, Pipe.MTE2, Pipe.MTE1)

        self.post(where, "data_copy", copy)
        return True

    def _report_taken_flags(self) -> None:
        taken = 2 * self._most_objects
        for op in self.core.machine.program.ops:
            if op.counter is not None and op.counter < taken:
                message = (
                    f"on the chip the Matmul library uses cross-core flags 0 to {taken - 1}, so this wait for flag "
                    f"{op.counter} may take one of its replies; use an id from {taken} up"
                )
                self.core.report(FLAG_TAKEN, op.location, message)

    def _quit_at_exit(self) -> None:
        if self._last_line is not None:
            self.quit(self._last_line)
