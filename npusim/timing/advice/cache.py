"""Advice on what goes through L2."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from npusim.chip import Buffer
from npusim.chip.constants import Constants
from npusim.program.edits import replanned
from npusim.program.plan import port
from npusim.program.records import Op
from npusim.timing.advice.case import Case, Lead, Variant

_ONCE = 1.1  # times an argument's size


def leads(case: Case) -> Iterator[Lead]:
    timing, engine, arguments = case.timing, case.engine, case.program.arguments
    read, written = case.moved(False), case.moved(True)
    distinct = sum(min(nbytes, arguments[number].nbytes) for number, nbytes in read.items())
    refetched = timing.hbm_read_bytes > _ONCE * distinct > 0
    once = {number for number, nbytes in read.items() if nbytes <= _ONCE * arguments[number].nbytes}
    hope, l2 = case.share(case.transfers), f"L2 ({engine.chip.l2_bytes / 2**20:g} MiB)"

    streams = _loads(case, once - written.keys(), bypass=False)
    if streams and (timing.hbm_write_bytes or refetched):
        message = (
            f"inputs that are read once push other data out of {l2}; set CacheMode.CACHE_MODE_DISABLE on the inputs "
            f"({_names(case, streams)}) with set_l2_cache_hint"
        )
        yield Lead("bypass-l2", streams[0].location, message, hope, lambda: _hinted(case, streams, True))

    if reread := _loads(case, read.keys() - once, bypass=True):
        message = (
            f"what is read more than once ({_names(case, reread)}) goes past L2, and so comes from HBM each "
            "time; drop the cache bypass that set_l2_cache_hint sets"
        )
        yield Lead("use-l2", reread[0].location, message, hope, lambda: _hinted(case, reread, False))

    if refetched and (evicted := _loads(case, read.keys() - once, bypass=False)):
        figures = engine.chip.figures
        roomy = {
            **figures,
            "l2_mib": structs.replace(
                figures["l2_mib"], value=2 + sum(it.nbytes for it in arguments) // 2**19
            ),
        }
        saved = (timing.hbm_read_bytes - distinct) / engine.rates.hbm_rate
        message = (
            f"HBM delivers {timing.hbm_read_bytes / distinct:.1f} times the bytes that the kernel needs; finish "
            f"with a slice that fits {l2} before the next, in {_names(case, evicted)}"
        )
        variant = Variant(case.program, chip=replace(engine.chip, figures=Constants(roomy)))
        floor = min(engine.starts) + engine.memory.hbm.busy - saved
        yield Lead("l2-slices", evicted[0].location, message, hope, lambda: variant, floor, at_best=True)


def _loads(case: Case, numbers: Collection[int], bypass: bool) -> list[Op]:
    """Those that read only these arguments, the costliest first."""
    found = [
        op
        for op, transfer in case.transfers.items()
        if not transfer.writes and transfer.bypass == bypass and set() < case.traffic[op].keys() <= {*numbers}
    ]
    return [op for line in case.lines(found) for op in line]


def _names(case: Case, ops: Sequence[Op]) -> str:
    numbers = sorted({number for op in ops for number in case.traffic[op]})
    return ", ".join(case.program.arguments[number].name for number in numbers)


def _hinted(case: Case, ops: Sequence[Op], bypass: bool) -> Variant:
    plans = {
        op: replace(
            op.plan,
            ports=tuple(
                port(it.buffer, it.dtype, bypass) if it.buffer is Buffer.GM else it for it in op.plan.ports
            ),
        )
        for op in ops
        if op.plan
    }
    return Variant(replanned(case.program, plans))
