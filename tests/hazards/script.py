"""Runs a list of made-up instructions on the real runtime. Instruction number n is on line n, from 1."""

from typing import NamedTuple

import npusim
from npusim import hazards
from npusim.chip import Buffer, Pipe, load_chip
from npusim.program.findings import Location
from npusim.program.footprint import Footprint
from npusim.program.operands import GM_SHIFT
from npusim.program.plan import Plan, port
from npusim.program.records import Link, OpKind
from npusim.program.steps import Flush, Move, Read, Write
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.machine import Machine, current_core
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.options import Options
from npusim.tensors import DataType

GM, UB, L1 = Buffer.GM, Buffer.UB, Buffer.L1
S, V, M, MTE1, MTE2, MTE3, FIX = Pipe
GM_BYTES = 1 << 20


class Work(NamedTuple):
    pipe: Pipe
    steps: tuple
    operands: tuple  # (buffer, offset) each; GM offsets are into the argument "x"
    core: int = 0
    traits: tuple = ()
    kind: OpKind = OpKind.WORK


class Signal(NamedTuple):
    pipe: Pipe
    event: object
    core: int = 0
    link: Link = Link.FLAG


class Wait(NamedTuple):
    pipe: Pipe
    event: object
    core: int = 0


class Barrier(NamedTuple):
    pipe: Pipe | None
    core: int = 0


def read(pipe, buffer, at, length, *dims, core=0):
    return Work(pipe, (Read(Footprint.bursts(0, 0, length, *dims)),), ((buffer, at),), core)


def write(pipe, buffer, at, length, *dims, core=0, **traits):
    step = Write(Footprint.bursts(0, 0, length, *dims))
    return Work(pipe, (step,), ((buffer, at),), core, tuple(traits.items()))


def move(pipe, dst, src, length, core=0, **traits):
    step = Move(Footprint.bursts(0, 0, length), Footprint.bursts(1, 0, length))
    return Work(pipe, (step,), (dst, src), core, tuple(traits.items()))


def flush(at=None, core=0):
    return Work(S, (Flush(whole_cache=at is None),), ((GM, at or 0),), core)


def flag(source, target, source_core=0, target_core=0):
    event = object()
    return [Signal(source, event, source_core), Wait(target, event, target_core)]


def record(script, kernel_type=KernelType.AIV_ONLY, blocks=1, auto_sync=True):
    """The machine after it has run the script."""
    chip = load_chip("910B1")
    gm = GlobalMemory(chip)
    gm.add("x", npusim.empty((GM_BYTES // 256, 256), "uint8"))
    machine = Machine(chip, gm, kernel_type, blocks, Options(), auto_sync=auto_sync, protect_arguments=True)
    events = {}

    def event(name):
        if name not in events:
            senders = [
                (machine.cores[i.core], i.pipe) for i in script if type(i) is Signal and i.event == name
            ]
            events[name] = machine.promise(*senders[0], *senders[1:])
        return events[name]

    def body():
        core = current_core()
        for line, item in enumerate(script, 1):
            where = Location("script", line)
            if item.core != core.trace.index:
                continue
            if type(item) is Signal:
                core.signal(where, item.pipe, event(item.event), "set", item.link)
            elif type(item) is Wait:
                core.wait(where, item.pipe, event(item.event), "wait", Link.FLAG)
            elif type(item) is Barrier:
                core.barrier(where, item.pipe)
            else:
                ports = tuple(port(buffer, DataType.UINT8) for buffer, _ in item.operands)
                plan = Plan("work", item.pipe, ports, (), (), item.steps, **dict(item.traits))
                op = machine.new_op(item.kind, item.pipe, where, "work", len(ports), plan)
                core.record(op, [at + ((buffer is GM) << GM_SHIFT) for buffer, at in item.operands])

    machine.run(body)
    return machine


def findings(script, kind=None, **settings):
    machine = record(script, **settings)
    assert machine.completed
    hazards.analyse(machine.program, machine.log)
    return [finding for finding in machine.log if kind in (None, finding.kind)]


def verdicts(script, **settings):
    """(rule, line, related line) of each finding."""
    return [(f.rule, f.location.line, f.related and f.related.line) for f in findings(script, **settings)]
