"""Bandwidth that the transfers in flight share equally."""

from heapq import heappop, heappush
from math import inf

from msgspec import Struct
from simpy import Environment, Event, Timeout

_ROUNDING = 1e-4  # cycles


class Job(Struct, eq=False):
    """A transfer's claim on a channel. `end` is infinite until the channel has served it."""

    end: float = inf
    served: Event | None = None


class Channel:
    """Processor sharing in virtual time. It catches up when asked, and sets a timer only while someone waits."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._jobs: list[tuple[float, int, Job]] = []  # a heap, by the service at which each ends
        self._service = 0.0  # cycles of the whole channel that a job would have had since time 0
        self._updated = 0.0
        self._submitted = 0
        self._awaited = 0
        self._alarm = inf
        self.busy = 0.0

    def submit(self, now: float, cycles: float) -> Job:
        """Start a job that would take `cycles` with the channel to itself."""
        jobs = self._jobs
        if jobs:
            self.catch_up(now)
        self._updated = now
        job = Job()
        self._submitted += 1
        self.busy += cycles
        heappush(jobs, (self._service + cycles, self._submitted, job))
        if self._awaited and jobs[0][2] is job:
            self._set_alarm(now)
        return job

    def when_served(self, job: Job, now: float) -> Event:
        """The event of an unfinished job's end. The channel must have caught up with `now`."""
        if job.served is None:
            job.served = Event(self._env)
            self._awaited += 1
            self._set_alarm(now)
        return job.served

    def catch_up(self, now: float) -> None:
        """Serve the jobs up to `now`."""
        jobs, time, service = self._jobs, self._updated, self._service
        while jobs:
            target, sharers = jobs[0][0], len(jobs)
            end = time + (target - service) * sharers
            if end > now + _ROUNDING:
                service += (now - time) / sharers
                break
            job = heappop(jobs)[2]
            service = target
            time = job.end = end
            if job.served is not None:
                self._awaited -= 1
                job.served.succeed()
        self._service, self._updated = service, now

    def _set_alarm(self, now: float) -> None:
        delay = (self._jobs[0][0] - self._service) * len(self._jobs)
        if delay < 0.0:
            delay = 0.0
        if now + delay < self._alarm:
            self._alarm = now + delay
            Timeout(self._env, delay).callbacks.append(self._ring)

    def _ring(self, _: Event) -> None:
        now = self._env.now
        if now + _ROUNDING >= self._alarm:
            self._alarm = inf
            self.catch_up(now)
            if self._awaited:
                self._set_alarm(now)
