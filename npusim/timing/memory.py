"""The memory system that all cores share: L2's contents, and the bandwidth of L2 and HBM."""

from array import array
from collections.abc import Generator
from math import inf

from msgspec import Struct
from simpy import Environment, Event, Timeout

from npusim.chip import Chip
from npusim.program.records import Program
from npusim.timing.cache import LINE, Cache
from npusim.timing.channel import Channel, Job
from npusim.timing.l2_state import L2Start
from npusim.timing.rates import Rates
from npusim.timing.transfer import GmTransfer, Limit

_CORE, _HBM, _L2, _SAME_ADDRESS = map(int, Limit)
LOGGED = ("op", "start", "end", "limit", "own", "hbm_bytes", "l2_bytes", "missing", "misaligned")


class _Read(Struct):
    """A read in flight. Cores that start in the same line meanwhile join it, and wait for its misses."""

    fetch: Job | None
    missing: float
    sharers: int = 1


class Memory:
    def __init__(
        self, env: Environment, program: Program, chip: Chip, rates: Rates, start: L2Start, logs: bool
    ) -> None:
        self._env = env
        self.cache = Cache(program.arguments, chip.l2_bytes, start)
        self.hbm, self.l2 = Channel(env), Channel(env)
        self._write_back = LINE * rates.hbm_write_cost / rates.hbm_rate
        self._fill_overlap = rates.fill_overlap
        self._reads: dict[int, _Read] = {}
        self.read_bytes = 0
        self.missed_bytes = 0.0
        self.fetched_bytes = 0.0  # from HBM
        self.written_bytes = 0.0
        self.limited = [0.0] * len(Limit)  # cycles of transfers, by what set their pace
        self.log = array("d") if logs else None  # the LOGGED fields of each transfer

    def move(
        self, op: int, transfer: GmTransfer, address: int, start: float
    ) -> Generator[Event, None, tuple[float, float]]:
        """Carry out a transfer. Gives when its pipe is free again, and when the last byte has arrived."""
        env, hbm, l2 = self._env, self.hbm, self.l2
        now = env.now
        if start > now:
            yield Timeout(env, start - now)
            now = start
        address += transfer.low
        line, phase = divmod(address, LINE)
        lines, needed, on_hit, on_miss, l2_cycles, per_line, wasted, per_sharer, misaligned, sector_bytes = (
            transfer.demands.get(phase) or transfer.demand(phase)
        )
        writes, bypass = transfer.writes, transfer.bypass
        if bypass:
            missed, written, moved = lines[0], 0.0, sector_bytes
        else:
            missed, written = self.cache.touch(address, lines, writes)
            moved = 0 if writes else missed * LINE
        missing = missed / needed if missed < needed else 1.0
        hbm_cycles = missed * per_line + missing * wasted + written * self._write_back
        # The end of the lines' unasked bytes arrives while the pipe goes on.
        trailing = 0.0
        if moved > sector_bytes:
            trailing = min(moved - sector_bytes, self._fill_overlap) / LINE * per_line
            hbm_cycles -= trailing
        fetch = hbm.submit(now, hbm_cycles) if hbm_cycles else None
        passage = l2.submit(now, l2_cycles)
        read = joined = None
        self.written_bytes += written * LINE
        if writes:
            self.written_bytes += moved
        else:
            self.fetched_bytes += moved
            self.read_bytes += transfer.nbytes
            self.missed_bytes += transfer.nbytes * missing
            read = joined = self._reads.get(line)
            if read is None:
                read = self._reads[line] = _Read(fetch, missing)
            else:
                read.sharers += 1
                if fetch is None:
                    fetch, missing = read.fetch, read.missing

        start, limit = now, _CORE
        own = on_hit + missing * (on_miss - on_hit)
        end = start + own
        # Sleeping through the core's own time is one event, and mostly the channels are done by then.
        if hbm_cycles * hbm.crowding() < own:
            yield Timeout(env, end - now)
            now = end
        for channel, job, cause in ((hbm, fetch, _HBM), (l2, passage, _L2)):
            if job is not None:
                if job.end == inf:
                    channel.catch_up(now)
                    if job.end == inf:
                        yield channel.when_served(job, now)
                        now = env.now
                if job.end > end:
                    end, limit = job.end, cause
        if now < start + own:
            yield Timeout(env, start + own - now)
            now = start + own
        if trailing:
            hbm.submit(now, trailing)
        if read is not None:
            if joined is None:
                del self._reads[line]
            if read.sharers > 1 and start + read.sharers * per_sharer > end:
                end, limit = start + read.sharers * per_sharer, _SAME_ADDRESS

        self.limited[limit] += end - start
        if self.log is not None:
            in_hbm, cached = moved + written * LINE, 0 if bypass else sector_bytes
            self.log.extend((op, start, end, limit, own, in_hbm, cached, missing, misaligned))
        arrival = end + transfer.hit_latency
        # Whatever slows a miss down, its requests were already under way, so the delay hides HBM's latency.
        if missing and start + on_hit + transfer.miss_latency > arrival:
            arrival = start + on_hit + transfer.miss_latency
        return end, arrival
