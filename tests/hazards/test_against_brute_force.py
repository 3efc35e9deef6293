"""Random small programs, judged a second time with a graph of events and sets of single bytes."""

import random
from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pytest

from npusim import hazards
from npusim.program.footprint import Footprint
from npusim.program.steps import Compute, Fill, Move
from npusim.runtime.kernel_type import KernelType
from tests.hazards.script import (
    FIX,
    GM,
    L1,
    MTE1,
    MTE2,
    MTE3,
    UB,
    Barrier,
    M,
    S,
    Signal,
    V,
    Wait,
    Work,
    findings,
    record,
)

CUBE_PIPES, VECTOR_PIPES = [S, M, MTE1, MTE2, FIX], [S, V, MTE2, MTE3]


def random_footprint(rng, operand, shape):
    strides = (rng.choice([0, 16, 24, 64]), rng.choice([4, 8, 16, -8]), 1)
    style = rng.random()
    if style < 0.1:
        return Footprint.scattered(
            operand, np.array(rng.sample(range(64), np.prod(shape))).reshape(shape), "u1"
        )
    mask = np.array(rng.choices([True, False], k=np.prod(shape))).reshape(shape) if style < 0.2 else None
    return Footprint(operand, 16, shape, strides, mask=mask)


def random_shape(rng):
    return rng.randint(1, 3), rng.randint(1, 3), rng.choice([1, 4, 4, 6])


def cell_addresses(footprint, address):
    """The address of each cell that is switched on, by its index."""
    return {
        cell: address + int(footprint.table[cell])
        if footprint.table is not None
        else address
        + footprint.offset
        + sum(i * stride for i, stride in zip(cell, footprint.strides, strict=True))
        for cell in product(*map(range, footprint.shape))
        if footprint.mask is None or footprint.mask[cell]
    }


def random_script(rng, cores):
    """Cores 0 and 3 are cube cores, and each has two vector cores after it."""
    script, reach, syncing = [], rng.choice([1, 64, 400]), rng.choice([0.1, 0.6, 0.85])
    shape = random_shape(rng)
    steps = [Move(random_footprint(rng, 0, shape), random_footprint(rng, 1, shape)) for _ in range(3)]

    def actor(core=None):
        core = rng.choice(cores) if core is None else core
        return rng.choice(VECTOR_PIPES if core % 3 else CUBE_PIPES), core

    for event in range(rng.randint(4, 60)):
        pipe, core = actor()
        if rng.random() > syncing:
            buffers = [rng.choice([UB, L1] if pipe is S else [UB, UB, L1, GM]) for _ in range(2)]
            atomic = buffers == [GM, UB] and rng.random() < 0.5
            traits = (("atomic", atomic), ("self_ordered", pipe is M and rng.random() < 0.5))
            operands = tuple((buffer, rng.randrange(reach)) for buffer in buffers)
            script.append(Work(pipe, (rng.choice(steps),), operands, core, traits))
        elif rng.random() < 0.25:
            script.append(Barrier(None if pipe is S else pipe, core))
        else:
            senders = {(pipe, core), *(actor() for _ in range(rng.choice([0, 0, 0, 2])))}
            script += [Signal(pipe, event, core) for pipe, core in sorted(senders)]
            for _ in range(rng.choice([1, 1, 3])):
                pipe, receiver = actor(core if rng.random() < 0.6 else None)
                early = rng.randint(1, 6) if pipe is not S and rng.random() < 0.15 else 0
                script.insert(max(len(script) - early, 0), Wait(pipe, event, receiver))
    return script


def happens_before(script, auto_sync):
    """A test of whether one instruction, by its place in the script, ends before another starts."""
    edges = defaultdict(list)
    for (i, a), (j, b) in combinations(enumerate(script), 2):
        if a.core != b.core:
            continue
        if a.pipe in (S, None):
            edges["end", i].append(("start", j))
        if b.pipe is None or (a.pipe is b.pipe and type(b) in (Signal, Barrier)):
            edges["end", i].append(("end", j))
        holds = type(a) in (Wait, Barrier) or (type(a) is Work and dict(a.traits)["self_ordered"])
        if a.pipe is b.pipe and (holds or (a.pipe is V and auto_sync)):
            edges["end", i].append(("start", j))
        if a.pipe is b.pipe and type(b) is Work and dict(b.traits)["self_ordered"]:
            edges["end", i] += [("start", k) for k, c in enumerate(script) if k > j and same_pipe(b, c)]
    for (i, a), (j, b) in product(enumerate(script), repeat=2):
        if type(a) is Signal and type(b) is Wait and a.event == b.event:
            edges["end", i].append(("end", j))
    for i in range(len(script)):
        edges["start", i].append(("end", i))

    def after(i):
        seen, todo = set(), [("end", i)]
        while todo:
            fresh = set(edges[todo.pop()]) - seen
            seen |= fresh
            todo += fresh
        return seen

    later = {i: after(i) for i, item in enumerate(script) if type(item) is Work}
    return lambda i, j: ("start", j) in later[i]


def same_pipe(a, b):
    return (a.core, a.pipe) == (b.core, b.pipe)


def touched(item, footprint):
    buffer, address = item.operands[footprint.operand]
    owner = {GM: -1, L1: item.core // 3, UB: item.core if item.core % 3 else item.core + 1}[buffer]
    return {(buffer, owner, byte) for byte in cell_addresses(footprint, address).values()}


def racing_lines(script, auto_sync):
    ordered = happens_before(script, auto_sync)
    work = [
        (i, item, touched(item, item.steps[0].src), touched(item, item.steps[0].dst))
        for i, item in enumerate(script)
        if type(item) is Work
    ]
    pairs = set()
    for (i, a, a_reads, a_writes), (j, b, b_reads, b_writes) in combinations(work, 2):
        both_atomic = dict(a.traits)["atomic"] and dict(b.traits)["atomic"]
        clash = a_writes & b_reads or a_reads & b_writes or (a_writes & b_writes and not both_atomic)
        if clash and not (ordered(i, j) or ordered(j, i)):
            pairs.add((i + 1, j + 1))
    return pairs


@pytest.mark.parametrize("cores", [[1], [0], [0, 1, 2], [1, 4], [0, 1, 2, 3, 4, 5]], ids=str)
def test_races_are_those_of_a_byte_by_byte_check(cores):
    racy = clean = held = 0
    for seed in range(150):
        rng = random.Random(f"{cores} {seed}")
        script = random_script(rng, cores)
        # Without automatic sync a scalar write needs a flag even to be ordered; test_races.py has that.
        auto_sync = any(type(item) is Work and item.pipe is S for item in script) or rng.random() < 0.5
        machine = record(script, KernelType.MIX_AIC_1_2, blocks=2, auto_sync=auto_sync)
        if not machine.completed:
            continue
        program = machine.program
        hazards.analyse(program, machine.log)
        races = [finding for finding in machine.log if finding.kind == "race"]
        expected = racing_lines(script, auto_sync)

        assert {tuple(sorted((f.location.line, f.related.line))) for f in races} <= expected, seed
        replayed = [op.location.line for part in program.order for op, _ in program.records(part)]
        blamed = {
            j if script[i - 1].core == script[j - 1].core else max(i, j, key=replayed.index)
            for i, j in expected
        }
        # Two writes of one pipe are not reported where the later one also lacks a flag to another pipe.
        one_core = [(i, j) for i, j in expected if script[i - 1].core == script[j - 1].core]
        flagless = [(i, j) for i, j in one_core if script[i - 1].pipe is not script[j - 1].pipe]
        excused = {i for i, _ in flagless} - {j for _, j in flagless}
        on_core = [[line for line in replayed if script[line - 1].core == core] for core in cores]
        if all(lines == sorted(lines) for lines in on_core):
            assert blamed - excused <= {f.location.line for f in races} <= blamed, seed
        else:
            held += 1
            named = {line for f in races for line in (f.location.line, f.related.line)}
            assert all(named & set(pair) or pair[1] in excused for pair in expected), seed
        racy, clean = racy + bool(expected), clean + (not expected)
    assert min(racy, clean, held) >= 5


def random_flows(rng):
    """A loop body of steps on one pipe, run several times so that the memos are used."""
    body = []
    for _ in range(rng.randint(3, 25)):
        shape = random_shape(rng)
        dst, first, second = (random_footprint(rng, operand, shape) for operand in range(3))
        step, buffers = rng.choice(
            [
                (Move(dst, first), (UB, GM, UB)),
                (Move(dst, first), (UB, UB, UB)),
                (Move(dst, first), (GM, UB, UB)),
                (Compute(dst, (first, second), np.add), (UB, UB, UB)),
                (Fill(dst, None), (UB, UB, UB)),
                (Fill(Footprint.bursts(0, 0, rng.randint(20, 300)), np.uint8(0)), (UB, UB, UB)),
            ]
        )
        body.append(Work(V, (step,), tuple((buffer, rng.choice([0, 2, 32, 50])) for buffer in buffers)))
    return body * 3


def lines_that_leak(script):
    """For each store to GM of undefined bytes, the lines that first read those bytes."""
    blame = defaultdict(lambda: {None})  # by UB byte; None stands for the next line that reads it
    leaks = {}
    for line, item in enumerate(script, 1):
        (step,) = item.steps
        inputs = [
            cell_addresses(source, item.operands[source.operand][1])
            for source in step.sources
            if item.operands[source.operand][0] is UB
        ]
        results = []
        for cell, byte in cell_addresses(step.dst, item.operands[0][1]).items():
            lines = {first or line for cells in inputs if cell in cells for first in blame[cells[cell]]}
            results.append((byte, {None} if isinstance(step, Fill) and step.value is None else lines))
        if item.operands[0][0] is UB:
            blame.update(results)
        elif any(lines for _, lines in results):
            leaks[line] = set().union(*(lines for _, lines in results))
    return leaks


def test_undefined_bytes_are_those_of_a_byte_by_byte_check():
    leaky = 0
    for seed in range(150):
        script = random_flows(random.Random(seed))
        leaks = lines_that_leak(script)
        found = findings(script)
        named = {finding.location.line for finding in found}
        assert all((f.related or f.location).line in leaks for f in found), seed
        assert all(f.location.line in leaks[(f.related or f.location).line] for f in found), seed
        assert all(named & lines for lines in leaks.values()), seed
        leaky += bool(leaks)
    assert 20 <= leaky <= 130
