"""Channels on which the cores of a block make each call together, and one product serves them all."""

from npusim.api.matmul.cube import Cube
from npusim.api.matmul.messages import Action, Client, Direct, Server, block_of
from npusim.chip import Pipe
from npusim.program.findings import Location
from npusim.program.records import Link
from npusim.runtime.core import Core


class _Meetings:
    """For each joint call of a block, the event of all followers' arrival and that of the reply."""

    def __init__(self, cube_core: Core) -> None:
        self._core, self._next = cube_core, dict.fromkeys(block_of(cube_core), 0)
        self._events: list[tuple[int, int]] = []

    def attend(self, core: Core, followers: list[Core]) -> tuple[int, int]:
        number, machine = self._next[core], core.machine
        self._next[core] += 1
        if number == len(self._events):
            first, *others = ((follower, Pipe.MTE3) for follower in followers)
            self._events.append((machine.promise(*first, *others), machine.promise(self._core, Pipe.FIX)))
        return self._events[number]


def _attend(core: Core, first_follower: int) -> tuple[int, int]:
    cores = block_of(core)
    return cores[0].part(_Meetings).attend(core, cores[first_follower:])


def _jointly(where: Location, name: str, action: Action, events: tuple[int, int]) -> Action:
    def act(cube: Cube) -> None:
        cube.core.wait(where, Pipe.S, events[0], f"Matmul {name} of the other cores", Link.CROSS_CORE)
        action(cube)
        cube.core.signal(where, Pipe.FIX, events[1], "Matmul reply", Link.CROSS_CORE)

    return act


class Leader(Client):
    """The first vector core, when both A and B are shared. Only its messages count."""

    def request(self, where: Location, name: str, action: Action) -> int:
        events = _attend(self.core, 2)
        self.post(where, name, _jointly(where, name, action, events))
        return events[1]

    def start(self, where: Location, name: str, action: Action) -> None:
        self.request(where, name, action)


class Follower(Direct):
    """The second vector core, when both A and B are shared. It only says that it has come."""

    first_follower = 2  # its place in the block

    def post(self, where: Location, name: str, action: Action | None = None) -> None:
        """The leader makes the same call."""

    def request(self, where: Location, name: str, action: Action) -> int:
        arrival, reply = _attend(self.core, self.first_follower)
        self.core.signal(where, Pipe.MTE3, arrival, f"Matmul {name}", Link.CROSS_CORE)
        return reply

    def start(self, where: Location, name: str, action: Action) -> None:
        self.request(where, name, action)

    def quit(self, where: Location) -> None:
        block_of(self.core)[0].part(Server).gone.add(self.core)


class Master(Direct):
    """A cube core in dual master mode: it runs the kernel's code itself, in step with its vector cores."""

    def request(self, where: Location, name: str, action: Action) -> None:
        self.post(where, name, _jointly(where, name, action, _attend(self.core, 1)))
        self.post(where, "end", Cube.end_any)


class Companion(Follower):
    """A vector core in dual master mode."""

    first_follower = 1
