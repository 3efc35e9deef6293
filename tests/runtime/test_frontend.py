"""The runtime under a front end that has no Python source to inspect."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest

import npusim
import npusim.asc as asc
from npusim.chip import Buffer, load_chip
from npusim.program.findings import Location
from npusim.runtime.frontend import Frontend
from npusim.runtime.launch import Prepared
from npusim.runtime.machine import current_core
from npusim.runtime.memory.arguments import GlobalMemory
from tests.runtime import test_polling as polls
from tests.runtime.sync_kit import PIPE, copy_block, gm, only, ramp, rules, ub, zeros


class Foreign(Frontend):
    """Stands in for a compiled language: it gives lines and the values of integers, and never any text."""

    def __init__(self, shows_state=True, names=None):
        super().__init__(names)
        self.shows_state, self.unwound = shows_state, []

    def frames(self):
        frame = sys._getframe(2)
        while frame is not None:
            if frame.f_globals["__name__"].startswith("tests.") and frame.f_locals.get("self") is not self:
                yield frame
            frame = frame.f_back

    def locate(self):
        first, *callers = (Location("kernel.cpp", frame.f_lineno) for frame in self.frames())
        return Location(first.file, first.line, tuple(callers))

    def state(self, core):
        values = (value for frame in self.frames() for value in frame.f_locals.values())
        return tuple(value for value in values if isinstance(value, int)) if self.shows_state else None

    def unwind(self, core):
        self.unwound.append(core.trace.index)
        super().unwind(core)


@dataclass
class Compiled:
    function: object
    frontend: Frontend

    def prepare(self, memory, args, kwargs):
        placed = [memory.add(f"argument {at}", tensor) for at, tensor in enumerate(args)]
        pointers = [asc.GlobalAddress(one.port, one.address, one.region) for one in placed]
        return Prepared(
            "k", lambda: self.function(*pointers), asc.KernelType.AIV_ONLY, frontend=self.frontend
        )


def hand(writer, announce, poll, frontend, flag=None):
    def kernel(x, middle, y, flag):
        polls.hand_over.fn(x, middle, y, flag, writer, announce, poll)

    y, flag = zeros(8), zeros(16) if flag is None else flag
    return npusim.simulate(Compiled(kernel, frontend), ramp(8), zeros(8), y, flag, blocks=2), y


@pytest.fixture(params=[True, False], ids=["with state", "without"])
def frontend(request):
    return Foreign(request.param)


@pytest.mark.parametrize("poll", polls.POLLS)
@pytest.mark.parametrize("announce", [polls.raise_by_scalar, polls.raise_by_copy])
@pytest.mark.parametrize("writer", [0, 1])
def test_a_poll_is_found_by_what_it_does(writer, announce, poll, frontend):
    run, y = hand(writer, announce, poll, frontend)
    assert rules(run) == []
    assert (y == ramp(8)).all()


def as_a_bound(flag):
    turn = 0
    while turn < 40 + flag.get_value(0):
        turn += 1


def between_other_work(flag):
    for _ in range(300):
        if flag.get_value(0) == 1:
            break
        asc.duplicate(ub(512), 1, count=8)


@pytest.mark.parametrize(
    "read",
    [polls.once, polls.fetch, polls.in_a_counting_loop, polls.searching, as_a_bound, between_other_work],
)
@pytest.mark.parametrize("writer", [0, 1])
def test_a_read_that_is_no_poll_stays_a_race(writer, read, frontend):
    assert "core-race" in rules(hand(writer, polls.raise_by_copy, read, frontend)[0])


@pytest.mark.parametrize("barrier", [polls.counter_barrier, polls.slot_barrier])
def test_barriers_made_of_polls(barrier, frontend):
    def rotate(rows, work):
        me = asc.get_block_idx()
        for turn in range(3):
            copy_block(gm(rows)[40 * (turn + 1) + 8 * me], gm(rows)[40 * turn + 8 * ((me + 1) % 5)])
            barrier(gm(work), turn + 1)

    rows = ramp(160)
    assert rules(npusim.simulate(Compiled(rotate, frontend), rows, zeros(), blocks=5)) == []
    assert (rows[120:].reshape(5, 8) == ramp(40).reshape(5, 8)[[3, 4, 0, 1, 2]]).all()


@pytest.mark.parametrize("poll", [polls.in_the_test, polls.primed, polls.through_a_helper])
def test_a_poll_that_cannot_succeed_is_a_deadlock_and_is_unwound(poll):
    frontend = Foreign()
    only(hand(0, lambda flag: polls.raise_by_copy(flag[8]), poll, frontend)[0], "deadlock")
    assert frontend.unwound == [1]


def test_a_trap_and_a_halt_end_through_the_front_end():
    def kernel():
        if asc.get_block_idx() == 0:
            asc.trap()
        while True:
            asc.pipe_barrier(PIPE.PIPE_V)

    frontend = Foreign()
    run = npusim.simulate(Compiled(kernel, frontend), blocks=3, options=npusim.Options(instruction_limit=50))
    assert len(run.errors) == 2
    assert frontend.unwound == [0, 1]


def test_the_front_end_spells_names():
    frontend = Foreign(names={"add": "Add", "set_flag": "SetFlag", "asc.KernelType.AIC_ONLY": "AIC_ONLY"})
    text = "add: add set_flag (in set_flag.cpp:3 or a/set_flag), not reset_flag; use asc.KernelType.AIC_ONLY."
    assert (
        frontend.spell(text)
        == "Add: add SetFlag (in set_flag.cpp:3 or a/set_flag), not reset_flag; use AIC_ONLY."
    )
    run = npusim.simulate(Compiled(lambda: asc.add(ub(0, 8), ub(512, 64), ub(512, 64), 64), frontend))
    assert only(run, "out-of-bounds").message.startswith("Add writes")
    assert [line.label for line in run.explain().lines] == ["Add"]


def test_raw_addresses_become_operands():
    memory = GlobalMemory(load_chip("910B1"))
    memory.add("x", zeros(8))
    y = memory.add("y", zeros(16))
    inside = memory.operand_at(y.address + 24)
    assert (inside.nbytes, inside.region.start) == (40, y.address)
    assert memory.operand_at(0).nbytes == 0

    def kernel():
        ub(0, 64), ub(64, 8)
        core = current_core()
        found.extend(core.region_at(Location("", 0), Buffer.UB, at) for at in (95, 96, 256))

    found = []
    npusim.simulate(Compiled(kernel, Frontend()))
    assert [(region.start, region.end) for region in found] == [(64, 96), (0, 256), (0, 192 << 10)]


def test_a_struct_is_read_back_from_its_bytes():
    class Inner(asc.Struct):
        scale = asc.Field(asc.float32)

    class Outer(asc.Struct):
        small = asc.Field(asc.int8)
        inner = asc.StructField(Inner, Inner(scale=0))
        large = asc.Field(asc.int64)

    data = np.array([(-3, 1.5, 1 << 40)], np.dtype("i1,f4,i8", align=True)).tobytes()
    found = Outer.unpack(data)
    assert (found.small, found.inner.scale, found.large) == (-3, 1.5, 1 << 40)
    with pytest.raises(npusim.InputError, match="takes 16 B, but only 15 B"):
        Outer.unpack(data[:-1])
