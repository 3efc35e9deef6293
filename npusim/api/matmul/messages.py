"""How a call reaches the cube core: directly on that core, or as a message from one of its vector cores."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from npusim.api.matmul.engine import Cube
from npusim.chip import Pipe
from npusim.program.findings import Location, rule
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


class Server:
    """A cube core's rings of messages, one for each vector core of its block."""

    def __init__(self, core: Core) -> None:
        first, count = core.trace.index, len(core.machine.block_cores)
        self._core = core
        self.rings: dict[Core, deque[_Message]] = {
            caller: deque() for caller in core.machine.cores[first + 1 : first + count]
        }
        self._turns = deque(self.rings)
        self._locked: Core | None = None

    def serve(self, where: Location) -> None:
        """Take the rings in turn, until every caller has left the kernel."""
        core, cube = self._core, self._core.part(Cube)
        core.inserts_sync = False
        while True:
            label = "Matmul's next message"
            if self._locked is not None:
                label += f", from {self._locked.trace.name} alone until that calls end()"
            core.park(self._can_go_on, where, label, stuck_on=self._blame)
            caller = self._next_caller()
            if caller is None:
                return
            self._turns.remove(caller)
            self._turns.append(caller)
            message = self.rings[caller].popleft()
            core.wait(message.where, Pipe.S, message.arrival, f"Matmul message {message.name}", Link.MEMORY)
            if message.action is not None:
                message.action(cube)
            self._locked = caller if cube.is_held else None

    def _served(self) -> list[Core]:
        return list(self._turns) if self._locked is None else [self._locked]

    def _next_caller(self) -> Core | None:
        return next((caller for caller in self._served() if self.rings[caller]), None)

    def _can_go_on(self) -> bool:
        if self._locked is not None:
            return bool(self.rings[self._locked])
        return any(self.rings.values()) or all(caller.ending for caller in self.rings)

    def _blame(self) -> Blame:
        return Blame([(caller.trace.index, Pipe.S) for caller in self._served() if not caller.ending])


class Direct:
    """The line of a core that has the cube itself: a call runs at once, and there is nothing to wait for."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.objects: set[object] = set()  # those registered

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

    def wait(self, where: Location, name: str, reply: int | None) -> None:
        if reply is not None:
            self.core.wait(where, Pipe.S, reply, f"Matmul {name}", Link.CROSS_CORE)


class Idle(Direct):
    """The line of a vector core in a launch whose cube cores make their own calls."""

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        """Like any instruction for the other kind of core, the call has no effect."""


class Client(Direct):
    """The line of a vector core. A message leaves after the core's earlier copies to GM."""

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.cube_core = core.machine.cores[core.trace.block * len(core.machine.block_cores)]
        self._ring = self.cube_core.part(Server).rings[core]
        self._last_line: Location | None = None
        core.on_exit.append(self._quit)
        if core.trace.index == 1:  # one caller speaks for all
            core.machine.on_completion.append(self._report_taken_flags)

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        core, self._last_line = self.core, where
        core.barrier(where, Pipe.MTE3)
        arrival = core.machine.new_event(core, Pipe.MTE3)
        core.signal(where, Pipe.MTE3, arrival, f"Matmul message {name}", Link.MEMORY)
        self._ring.append(_Message(where, name, arrival, action))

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

    def _report_taken_flags(self) -> None:
        taken = 2 * len(self.objects)
        for op in self.core.machine.program.ops:
            if op.counter is not None and op.counter < taken:
                message = (
                    f"on the chip the Matmul library uses cross-core flags 0 to {taken - 1}, so this wait for flag "
                    f"{op.counter} may take one of its replies; use an id from {taken} up"
                )
                self.core.report(FLAG_TAKEN, op.location, message)

    def _quit(self) -> None:
        if self._last_line is not None:
            self.post(self._last_line, "quit", Cube.end_any)
