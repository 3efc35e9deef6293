"""The memory system that all cores share: L2's contents, and the bandwidth of L2 and HBM."""

from array import array
from collections.abc import Generator
from math import exp, inf

from msgspec import Struct
from simpy import Environment, Event, Timeout

from npusim.chip import Chip
from npusim.program.records import Program
from npusim.timing.cache import LINE, Cache
from npusim.timing.channel import Channel, Job
from npusim.timing.crowds import Crowds
from npusim.timing.l2_state import L2Start
from npusim.timing.rates import Rates
from npusim.timing.transfer import GmTransfer, Limit

_CORE, _HBM, _L2, _SAME_ADDRESS = map(int, Limit)
_LINE_BITS = LINE.bit_length() - 1
RECENT = 2048  # cycles over which the load is averaged
LOGGED = ("op", "start", "end", "limit", "own", "hbm_bytes", "l2_bytes", "missing", "misaligned")


class _Read(Struct):
    """A read in flight that misses. Cores that start in the same line meanwhile wait for it."""

    fetch: Job | None  # in L2's channel
    missing: float


class Memory:
    """L2's channel carries all that goes through L2, and is held while a miss or a write-back uses HBM's."""

    def __init__(
        self, env: Environment, program: Program, chip: Chip, rates: Rates, start: L2Start, logs: bool
    ) -> None:
        self._env = env
        self.cache = Cache(program.arguments, chip.l2_bytes, start)
        self.hbm, self.l2 = Channel(env), Channel(env)
        self._write_back = LINE * rates.hbm_write_cost / rates.hbm_rate
        self._behind_a_fetch = rates.store_queue / rates.hbm_rate  # for each byte stored
        self._fetching = 0.0  # reads in flight that miss in L2
        self._reads: dict[int, _Read] = {}
        self._crowds = Crowds(min(program.blocks, chip.vector_cores), rates.launch_per_block)
        self._load = self._loaded_at = 0.0  # the share of recent time for which HBM was asked for
        self.read_bytes = 0
        self.missed_bytes = 0.0
        self.fetched_bytes = 0.0  # from HBM
        self.written_bytes = 0.0
        self.limited = [0.0] * len(Limit)  # cycles of transfers, by what set their pace
        self.log = array("d") if logs else None  # the LOGGED fields of each transfer

    def move(
        self, core: int, op: int, transfer: GmTransfer, address: int, start: float
    ) -> Generator[Event, None, tuple[float, float]]:
        """Carry out a transfer. Gives when its pipe is free again, and when the last byte has arrived."""
        env, hbm, l2 = self._env, self.hbm, self.l2
        now = env.now
        if start > now:
            yield Timeout(env, start - now)
            now = start
        address += transfer.low
        line, phase = address >> _LINE_BITS, address & LINE - 1
        demand = transfer.demands.get(phase) or transfer.demand(phase)
        on_hit, on_miss, nbytes = demand.core_on_hit, demand.core_on_miss, demand.sector_bytes
        writes, bypass = transfer.writes, transfer.bypass
        if bypass:
            missed, written, moved = demand.lines.total, 0.0, nbytes
        else:
            missed, written = self.cache.touch(address, demand.lines, writes)
            moved = 0 if writes else missed * LINE
        missing = missed / demand.needed if missed < demand.needed else 1.0
        writing_back = written * self._write_back
        hbm_cycles = missed * demand.hbm_per_miss + writing_back
        waiting = missed * demand.l2_per_miss + writing_back
        fetch = hbm.submit(now, hbm_cycles) if hbm_cycles else None
        passage = None if bypass else l2.submit(now, demand.l2 + waiting)
        in_l2 = _HBM if hbm_cycles > demand.l2 else _L2
        fetching, followed = 0.0, None
        self.written_bytes += written * LINE
        if writes:
            self.written_bytes += moved
        else:
            self.fetched_bytes += moved
            self.read_bytes += transfer.nbytes
            self.missed_bytes += transfer.nbytes * missing
            crowd = self._crowds.join(core, op, address, now, on_hit, demand.per_sharer)
            if not missed:
                followed = self._reads.get(line)
                missing = followed.missing if followed else 0
                on_miss -= demand.filling
            elif not bypass:
                fetching, self._reads[line] = missing, _Read(passage, missing)
                self._fetching += fetching
        load = self._load
        if missing or hbm_cycles:
            load *= exp((self._loaded_at - now) / RECENT)
            self._load, self._loaded_at = load + hbm_cycles / RECENT, now

        start, limit = now, _CORE
        own = on_hit + missing * (on_miss - on_hit)
        end = start + own
        yield Timeout(env, own)
        now = end
        if writes:
            # Stores share their way with the reads that wait for HBM, and move at their pace.
            queued = start + self._fetching * nbytes * self._behind_a_fetch
            if queued > end:
                end, limit = queued, _HBM
        for channel, job, cause in (
            (l2, passage, in_l2),
            (hbm, fetch, _HBM),
            (l2, followed.fetch if followed else None, _HBM),
        ):
            if job is not None:
                if job.end == inf:
                    channel.catch_up(now)
                    if job.end == inf:
                        yield channel.when_served(job, now)
                        now = env.now
                if job.end > end:
                    end, limit = job.end, cause
        if fetching:
            self._fetching -= fetching
            self._reads.pop(line, None)
        if not writes:
            sharers = self._crowds.last.get(op, 1)
            if len(crowd) > sharers:
                sharers = len(crowd)
            if sharers > 1 and (shared := start + sharers * demand.per_sharer) > end:
                end, limit = shared, _SAME_ADDRESS

        self.limited[limit] += end - start
        if self.log is not None:
            in_hbm, cached = moved + written * LINE, 0 if bypass else nbytes
            self.log.extend((op, start, end, limit, own, in_hbm, cached, missing, demand.misaligned))
        arrival = end + transfer.hit_latency
        # Whatever slows a miss down, its requests were already under way, so the delay hides HBM's latency.
        if missing and (bypass or not writes):
            fetched = start + on_hit + transfer.latency_under(load)
            if fetched > arrival:
                arrival = fetched
        return end, arrival
