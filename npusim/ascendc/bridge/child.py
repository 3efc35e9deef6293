"""A child process that runs compiled code, and the socket to it."""

import os
import signal
import socket
import struct
import subprocess
import weakref
from collections.abc import Sequence
from enum import IntEnum
from itertools import count
from pathlib import Path

from npusim.ascendc.bridge.forms import Form, Run, compile_form, read_forms
from npusim.ascendc.bridge.lines import Symbols
from npusim.ascendc.errors import Crash
from npusim.ascendc.toolchain.support import PROTOCOL
from npusim.errors import InputError

HOST = 0
_SENT, _RECEIVED = struct.Struct("3Q"), struct.Struct("4Q")


class Ending(IntEnum):
    """Why the child has sent a batch; as in runtime.h."""

    MORE, ASK, DONE, HELLO, REHEARSED = range(5)


class Order(IntEnum):
    RESUME, START, INVOKE, LOAD, DESCRIBE, HASH, REHEARSE, QUIT = range(8)


class Ended(Crash):
    """The child is no more."""

    def __init__(self, status: int) -> None:
        cause = (
            f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        )
        super().__init__(f"the program {cause}")
        self.status = status


class Child:
    """`window` is where its device pointers start, and `arch` what it was built for, or 0; both come with `greet`."""

    def __init__(self, program: Path, arguments: Sequence[str] = (), *, attached: bool = True) -> None:
        """One that is not `attached` to the terminal gets neither its input nor its Ctrl-C."""
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [program.absolute(), *arguments],
                env={**os.environ, "NPUSIM_CHANNEL": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=None if attached else subprocess.DEVNULL,
                process_group=None if attached else 0,
            )
        self._reader = self._socket.makefile("rb", 1 << 16)
        self.symbols = Symbols(str(program.absolute()))
        self.forms: list[Run] = []
        self.described: list[Form] = []  # what each was compiled from
        self.window = self.arch = 0
        self.fiber_numbers = count(1)
        self.in_step = False  # the child waits for an order; an interrupt may leave it otherwise
        self.is_copied = False  # a rehearsal's copy answers in its place; an interrupt may leave it so
        self.owner, self.process_id = os.getpid(), self._process.pid
        self.close = weakref.finalize(
            self, _close, self.owner, self._process, self.symbols, self._socket, self._reader
        )

    def greet(self) -> None:
        _, words, protocol = self._receive(HOST)
        if protocol != PROTOCOL.encode():
            raise InputError("this program was built against another version of npusim; build it again")
        self.window, self.arch = words

    def exchange(self, fiber: int, order: Order, payload: bytes) -> tuple[int, memoryview, memoryview]:
        """Let a fiber go on, up to its next batch: why that ended, its words and its longer arguments."""
        self.in_step = False
        try:
            self._socket.sendall(_SENT.pack(fiber, order, len(payload)) + payload)
        except ConnectionError:
            raise Ended(self._process.wait()) from None
        return self._receive(fiber)

    def hashes_of(self, fiber: int) -> list[int]:
        """For a core that waits for a reply: a hash of its variables, and its count of new comparisons.

        For the host: a hash of the kernels' static variables.
        """
        return self.exchange(fiber, Order.HASH, b"")[1].tolist()

    def _receive(self, fiber: int) -> tuple[int, memoryview, memoryview]:
        ending, forms, words, blobs = _RECEIVED.unpack(self._read(_RECEIVED.size))
        data = memoryview(self._read(forms + words + blobs))
        if forms:
            for form in read_forms(bytes(data[:forms])):
                # The host's lines are wanted only for a message.
                where = form.frames if fiber == HOST else self.symbols.locate(form.frames)
                self.forms.append(compile_form(form, where))
                self.described.append(form)
        self.in_step = True
        return ending, data[forms : forms + words].cast("q"), data[forms + words :]

    def _read(self, size: int) -> bytes:
        try:
            data = self._reader.read(size)
        except ConnectionError:
            data = b""
        if len(data) < size:
            raise Ended(self._process.wait())
        return data


def _close(owner: int, process: subprocess.Popen[bytes], *others: object) -> None:
    if os.getpid() == owner:  # a forked copy must leave the child to its parent
        process.kill()
        process.wait()
        for other in others:
            other.close()  # type: ignore[attr-defined]
