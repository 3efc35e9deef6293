"""The schedule worked out the slow way: every record is a SimPy event, and no pipe runs ahead.

It shares the prices and the memory system with the engine, and knows no unit flags or scalar GM accesses.
"""

from collections import Counter, defaultdict
from itertools import groupby

import simpy

from npusim.chip import CoreKind, Pipe
from npusim.program.records import OpKind
from npusim.timing import L2Start
from npusim.timing.banks import conflict_cycles
from npusim.timing.memory import Memory
from npusim.timing.rates import rates_of
from npusim.timing.steps import TRANSFER, VECTOR, price


class PlainEngine:
    def __init__(self, program, chip):
        self.program, self.rates, self.env = program, rates_of(chip), simpy.Environment()
        self.memory = Memory(self.env, program, chip, self.rates, L2Start(), False)
        self.issues = [price(op, self.rates, program.auto_sync) for op in program.ops]
        self.events, self.signals = defaultdict(self.env.event), Counter()
        self.ends = [None] * len(program.traces)
        blocks = [list(traces) for _, traces in groupby(program.traces, lambda trace: trace.block)]
        room = chip.vector_cores if blocks[0][0].kind is CoreKind.VECTOR else chip.cube_cores
        places = simpy.Resource(self.env, room)
        for number, traces in enumerate(blocks, 1):
            self.env.process(self.block(traces, number, places))
        self.env.run()

    def until(self, time):
        return self.env.timeout(max(time - self.env.now, 0))

    def block(self, traces, number, places):
        rates = self.rates
        with places.request() as place:
            yield place
            yield self.until(rates.launch + number * rates.launch_per_block)
            cold = {CoreKind.CUBE: rates.cube_start} if number <= places.capacity else {}
            cores = [self.scalar(trace, rates.block_start + cold.get(trace.kind, 0)) for trace in traces]
            yield self.env.all_of(map(self.env.process, cores))

    def scalar(self, trace, delay):
        yield self.env.timeout(delay)
        env, depth, position = self.env, self.rates.queue_slots, 0
        queues, slots = [simpy.Store(env) for _ in Pipe], [simpy.Container(env, depth, depth) for _ in Pipe]
        for pipe in Pipe:
            env.process(self.pipe(trace.index, queues[pipe], slots[pipe]))
        for index in trace.ops:
            pipe, cycles, arity, step = self.issues[index]
            arguments, position = trace.args[position : position + arity], position + arity
            if pipe != Pipe.S:
                yield slots[pipe].get(1)
            yield env.timeout(cycles)
            if pipe != Pipe.S:
                yield queues[pipe].put((step, arguments))
            elif step.op.kind is OpKind.AWAIT:
                yield from self.wait(arguments[0], step.latency)
            elif step.op.kind is OpKind.SIGNAL:
                env.process(self.signal(arguments[0], env.now))
            else:
                if step.op.kind is OpKind.BARRIER:
                    yield self.drained(queues)
                yield env.timeout(step.occupancy)
        yield self.drained(queues)
        self.ends[trace.index] = env.now

    def drained(self, queues):
        replies = [self.env.event() for _ in queues]
        for queue, reply in zip(queues, replies, strict=True):
            queue.put((None, reply))
        return self.env.all_of(replies)

    def pipe(self, core, queue, slots):
        env, done = self.env, 0
        while True:
            step, arguments = yield queue.get()
            if step is None:
                yield self.until(done)
                arguments.succeed()
            elif step.op.kind is OpKind.WORK:
                slots.put(1)
                arrival = yield from self.work(core, step, arguments)
                done = max(done, arrival)
            else:
                if step.op.kind is OpKind.AWAIT:
                    yield from self.wait(arguments[0], step.latency)
                elif step.op.kind is OpKind.SIGNAL:
                    env.process(self.signal(arguments[0], done))
                else:
                    yield self.until(max(done, env.now) + step.occupancy)
                slots.put(1)

    def work(self, core, step, addresses):
        """Takes as long as the pipe is occupied, and gives the time of the result."""
        env = self.env
        if step.action == TRANSFER:
            address = addresses[step.detail.operand]
            free, arrival = yield from self.memory.move(core, step.op.index, step.detail, address, env.now)
        elif step.action == VECTOR:
            arrival = env.now + step.occupancy + conflict_cycles(step.op.plan.work, addresses, self.rates)
            free = arrival + step.latency
        else:
            free = env.now + step.occupancy
            arrival = free + step.latency
        yield self.until(free)
        return arrival

    def wait(self, event, latency):
        fired = yield self.events[event]
        yield self.until(fired + latency)

    def signal(self, event, time):
        yield self.until(time)
        self.signals[event] += 1
        if self.signals[event] == self.program.quorum.get(event, 1):
            self.events[event].succeed(self.env.now)
