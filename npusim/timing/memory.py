"""The memory system that all cores share: L2's contents, and the bandwidth of L2 and HBM."""

from array import array
from collections.abc import Generator
from math import inf

from simpy import Environment, Event, Timeout

from npusim.chip import Chip
from npusim.program.records import Program
from npusim.timing.cache import SECTOR, Cache
from npusim.timing.channel import Channel, Job
from npusim.timing.rates import Rates
from npusim.timing.transfer import GmTransfer, Limit

_CORE, _HBM, _L2, _SAME_ADDRESS = map(int, Limit)
LOGGED = ("op", "start", "end", "limit", "own", "hbm_bytes", "l2_bytes", "missing", "misaligned")


class _Read:
    """A read in flight. Cores that ask for the same address meanwhile join it, and wait for its misses."""

    __slots__ = ("fetch", "missing", "sharers")

    def __init__(self, fetch: Job | None, missing: float) -> None:
        self.fetch, self.missing, self.sharers = fetch, missing, 1


class Memory:
    def __init__(
        self, env: Environment, program: Program, chip: Chip, rates: Rates, warm_l2: bool, logs: bool
    ) -> None:
        self._env = env
        self._cache = Cache(program.arguments, chip.l2_bytes)
        if warm_l2:
            self._cache.preload()
        self.hbm, self.l2 = Channel(env), Channel(env)
        self._write_back = SECTOR * rates.hbm_write_cost / rates.hbm_rate
        self._reads: dict[int, _Read] = {}
        self.read_bytes = 0
        self.missed_bytes = 0.0
        self.fetched_sectors = 0
        self.written_sectors = 0.0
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
        demand = transfer.demands.get(address % SECTOR) or transfer.demand(address % SECTOR)
        sectors, on_hit, on_miss, l2_cycles, hbm_cycles, per_sharer, misaligned = demand
        writes, bypass = transfer.writes, transfer.bypass
        missed, evicted = (sectors[0], 0) if bypass else self._cache.touch(address, sectors, writes)
        missing = missed / sectors[0]
        hbm_cycles = missing * hbm_cycles + evicted * self._write_back
        fetch = hbm.submit(now, hbm_cycles) if hbm_cycles else None
        passage = l2.submit(now, l2_cycles)
        read = joined = None
        if writes:
            moved = evicted + missed * bypass
            self.written_sectors += moved
        else:
            moved = evicted + missed
            self.written_sectors += evicted
            self.fetched_sectors += missed
            self.read_bytes += transfer.nbytes
            self.missed_bytes += transfer.nbytes * missing
            read = joined = self._reads.get(address)
            if read is None:
                read = self._reads[address] = _Read(fetch, missing)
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
        if read is not None:
            if joined is None:
                del self._reads[address]
            if read.sharers > 1 and start + read.sharers * per_sharer > end:
                end, limit = start + read.sharers * per_sharer, _SAME_ADDRESS

        self.limited[limit] += end - start
        if self.log is not None:
            cached = 0 if bypass else sectors[0] * SECTOR
            self.log.extend((op, start, end, limit, own, moved * SECTOR, cached, missing, misaligned))
        arrival = end + transfer.hit_latency
        # Whatever slows a miss down, its requests were already under way, so the delay hides HBM's latency.
        if missing and start + on_hit + transfer.miss_latency > arrival:
            arrival = start + on_hit + transfer.miss_latency
        return end, arrival
