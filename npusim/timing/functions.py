"""The cycles of a vector function: its instructions are dispatched in order, and may start out of order."""

from collections import Counter, defaultdict
from functools import lru_cache
from heapq import heappop, heappush

from npusim.program.work import RegisterCode, RegisterUnit
from npusim.timing.rates import Rates

# How many instructions each unit starts in a cycle, from the manual's table of single and dual issue.
_PORTS: dict[RegisterUnit, int] = {
    "load": 2,
    "store": 1,
    "simple": 2,
    "slow": 2,
    "shuffle": 1,
    "reduce": 1,
    "mask": 2,
    "barrier": 1,
}
_ARITHMETIC = ("simple", "slow", "shuffle", "reduce")  # these share the two ports that write registers


@lru_cache(maxsize=4096)
def function_cycles(code: RegisterCode, rates: Rates) -> tuple[float, float]:
    """All its cycles, and those that its busiest unit needs."""
    latencies: dict[RegisterUnit, float] = dict.fromkeys(_PORTS, rates.register_latency)
    latencies |= {"slow": rates.register_slow_latency, "reduce": rates.register_slow_latency, "mask": 1}
    taken: dict[RegisterUnit, dict[int, int]] = {unit: defaultdict(int) for unit in _PORTS}  # ports, by cycle
    beats: Counter[RegisterUnit] = Counter()
    done: list[float] = []
    waiting: list[float] = []  # when each instruction in the window starts
    dispatch = last = next_loop = 0.0
    for unit, length, after, enters_loop in code.steps:
        if enters_loop:
            dispatch = max(dispatch, next_loop)
            next_loop = dispatch + rates.register_loop
        if unit == "barrier":
            dispatch = max(dispatch, last)
            done.append(dispatch)
            continue
        if len(waiting) >= max(rates.register_window, 1):
            dispatch = max(dispatch, heappop(waiting))
        ready = max([dispatch, *(done[step] for step in after)])
        own, shared, ports = taken[unit], taken["simple" if unit in _ARITHMETIC else unit], _PORTS[unit]
        cycle = int(ready)
        while own[cycle] >= ports or shared[cycle] >= 2:
            cycle += 1
        shared[cycle] += shared is not own
        start = max(ready, cycle)
        for _ in range(length):
            while own[cycle] >= ports:
                cycle += 1
            own[cycle] += 1
            cycle += 1
        heappush(waiting, start)
        done.append(start + latencies[unit] + length - 1)
        last = max(last, done[-1])
        beats[unit] += length
    return rates.function_startup + last, max(
        (count / _PORTS[unit] for unit, count in beats.items()), default=0
    )
