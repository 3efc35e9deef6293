"""The library's own synchronisation, with ids from the core's pools. `insert_sync` does not erase it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from npusim.chip import Buffer, Pipe
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.program.plan import port
from npusim.runtime.core import Core
from npusim.runtime.memory.allocation import pipe_of
from npusim.runtime.sync.flags import Flag
from npusim.tensors.dtypes import DataType


def order(core: Core, where: Location, first: Pipe, then: Pipe) -> None:
    """Make the later work of `then` wait for the earlier work of `first`."""
    core.flags.channel((first, then)).post(where).collect(where)


@contextmanager
def register_set(core: Core, name: str, value: object) -> Iterator[None]:
    """The library's instructions run with its own value in a register; None is the state after a reset."""
    registers = core.registers
    before = registers.pop(name, None)
    if value is not None:
        registers[name] = value
    yield
    registers.pop(name, None)
    if before is not None:
        registers[name] = before


class ReleaseFlag:
    """The flag by which a buffer goes back from the pipe that reads it to the pipe that fills it."""

    def __init__(self, core: Core, reader: Pipe, writer: Pipe) -> None:
        self._channel = core.flags.channel((reader, writer))
        self._flag: Flag | None = None
        self._in_use = False

    def claim(self, where: Location) -> None:
        """Hold the writer back until the old contents have been read."""
        self.settle(where)
        self._in_use = True

    def release(self, where: Location) -> None:
        """Every read of the contents has been issued."""
        if self._in_use:
            self._flag, self._in_use = self._channel.post(where), False

    def settle(self, where: Location) -> None:
        """Leave no flag set."""
        self.release(where)
        if self._flag is not None:
            self._flag.collect(where)
            self._flag = None


class Space:
    """The cube core's buffers above what its TPipe has handed out, for as long as one object uses them."""

    def __init__(self, core: Core, where: Location, lent: int = 0) -> None:
        """The first `lent` bytes of L1 hold inputs that a vector core has brought."""
        self.core = core
        self._where = where
        self._used = {buffer: pipe_of(core).used(buffer) for buffer in Buffer}
        self._used[Buffer.L1] += lent
        self.on_vacate: list[Callable[[Location], object]] = []

    def take(self, buffer: Buffer, dtype: DataType, nbytes: int) -> Operand:
        start = self._used[buffer]
        self._used[buffer] += nbytes
        return Operand(port(buffer, dtype), start, self.core.declare(self._where, buffer, start, nbytes))

    def used(self, buffer: Buffer) -> int:
        return self._used[buffer]

    def turn(self, reader: Pipe, writer: Pipe) -> ReleaseFlag:
        turn = ReleaseFlag(self.core, reader, writer)
        self.on_vacate.append(turn.settle)
        return turn

    def vacate(self, where: Location) -> None:
        """Whatever is written from now on waits for the last reads."""
        for finish in reversed(self.on_vacate):
            finish(where)
