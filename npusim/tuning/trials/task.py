"""What all the trials of a search share, and how one of them is run."""

import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from npusim.chip import Chip
from npusim.errors import InputError
from npusim.kernels.problem import Config
from npusim.runtime.host import hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.l2 import require_warm_names
from npusim.runtime.launch import Depth, Kernel, launch
from npusim.runtime.memory.arguments import GlobalMemory
from npusim.runtime.options import Options
from npusim.runtime.run import Run, program_of, timing_of
from npusim.timing.roofline import roofline_us
from npusim.tuning.arguments import Arguments
from npusim.tuning.coverage import Coverage, Written, written_by_name
from npusim.tuning.goldens import NumpyGoldens, UserGoldens
from npusim.tuning.results import Checks, Trial
from npusim.tuning.trials.bounds import Bound, Limit, Lookout
from npusim.tuning.trials.digests import digest_of, simulator_version

# What rejects a tiling, besides the rules of findings.
EXCEPTION, WRONG_OUTPUT, WORKER_DIED = "exception", "wrong-output", "worker-died"

_DEPTHS = {"rules": Depth.SCREEN, "hazards": Depth.VERIFY, "outputs": Depth.SIMULATE}
_PROBES = 20
_LIBRARIES = sys.stdlib_module_names | {"npusim", "numpy", "torch"}


@dataclass(frozen=True)
class Task:
    kernel: Kernel
    arguments: Arguments
    chip: Chip
    options: Options
    blocks: int = 1
    kernel_type: KernelType | str | None = None
    goldens: UserGoldens | NumpyGoldens | None = None
    coverage: Coverage | None = None  # the baseline's
    judges_writes: bool = False  # by setting each tiling's against those of the others
    has_own_options: bool = False  # rather than those of a whole script

    @property
    def full_checks(self) -> Checks:
        """What a tiling must pass to be recommended."""
        return "hazards" if self.goldens is None else "outputs"

    def digest(self, on_trust: bool) -> str | None:
        """Covers all that a trial depends on, except its tiling. `on_trust` accepts a kernel's uncertain digest."""
        code = self.kernel.digest()
        if code is None or not (code.certain or on_trust):
            return None
        rest = (self.arguments, self.chip, self.options, self.blocks, self.kernel_type, self.goldens)
        return digest_of(self.chip, simulator_version(), code.text, *rest, self.coverage)

    def require_launchable(self, configs: Sequence[Config]) -> None:
        """Raise InputError for a mistake in the call, such as a misspelt key, that would fail every trial."""
        errors = []
        for config in configs[:_PROBES]:
            try:
                gm, keywords = GlobalMemory(self.chip), self._keywords(self.arguments, config)
                self.kernel.prepare(gm, self.arguments.positional, keywords)
                if self.has_own_options:
                    require_warm_names(self.kernel.name, gm, self.options)
            except InputError as error:
                errors.append(error)
            else:
                return
        if errors:
            raise errors[0]

    def trial(self, config: Config, checks: Checks) -> Trial:
        """Run one tiling. The result's `config` is left empty, as it may hold objects that cannot travel."""
        return cast(Trial, self._judge(config, checks, None))

    def within(self, config: Config, limit: Limit) -> Trial | Bound:
        return self._judge(config, "rules", Lookout(limit, self.chip))

    def launch(
        self, arguments: Arguments, config: Config, depth: Depth, lookout: Lookout | None = None
    ) -> Run:
        with hosting(observer=None, before_launch=None, l2=None, options=self.options):
            return launch(
                self.kernel,
                arguments.positional,
                self._keywords(arguments, config),
                depth,
                self.chip,
                config.get("blocks", self.blocks),
                config.get("kernel_type", self.kernel_type),
                lookout,
            )

    def _judge(self, config: Config, checks: Checks, lookout: Lookout | None) -> Trial | Bound:
        goldens = self.goldens if checks == "outputs" else None
        try:
            arguments = goldens.fresh(self.arguments) if goldens else self.arguments
            run = self.launch(arguments, config, _DEPTHS[checks], lookout)
            if not run.ok:
                error = run.errors[0]
                lines = ", called from ".join(map(str, error.location.chain))
                return rejection(error.rule, f"{error.message} ({lines})", checks, findings=run.findings)
            if lookout is not None and lookout.bound is not None:
                return lookout.bound
            written = written_by_name(program_of(run))
            mismatch = self.coverage.shortfall(written) if self.coverage else None
            if goldens and not mismatch:
                mismatch = goldens.mismatch(self.arguments, arguments, written)
            if mismatch:
                return rejection(WRONG_OUTPUT, mismatch, checks, findings=run.findings)
        except (Exception, SystemExit) as error:
            return rejection(EXCEPTION, _described(error), checks)
        return _figures(run, written, checks)

    @staticmethod
    def _keywords(arguments: Arguments, config: Config) -> dict[str, Any]:
        keywords = {**arguments.keywords, **config}
        return {name: value for name, value in keywords.items() if name not in ("blocks", "kernel_type")}


def rejection(rule: str, message: str, checks: Checks, **fields: Any) -> Trial:
    return Trial(rule=rule, reason=f"{rule}: {message}", checked=checks, **{"config": {}, **fields})


def _figures(run: Run, written: Written, checks: Checks) -> Trial:
    timing = timing_of(run)
    assert timing is not None  # only an error stops a run
    return Trial(
        config={},
        time_us=float(timing.time_us),
        findings=run.findings,
        checked=checks,
        relative_error=timing.relative_error,
        hbm_read_bytes=int(timing.hbm_read_bytes),
        roofline_us=roofline_us(program_of(run), run.chip, timing),
        unit_wait_us=float(timing.unit_wait_us),
        written_bytes={name: ranges.size for name, ranges in written.items() if ranges},
        ignored=list(dict.fromkeys(finding.rule for finding in run.ignored)),
        bottleneck=run.bottleneck,
        instructions=run.instructions,
        pipe_us={pipe: float(busy) for pipe, busy in run.pipe_us.items()},
        pipe_us_by_kind={
            kind: {pipe: float(busy) for pipe, busy in pipes.items()}
            for kind, pipes in run.pipe_us_by_kind.items()
        },
        traffic={path: int(nbytes) for path, nbytes in run.traffic.items()},
        peak_bytes={buffer: int(nbytes) for buffer, nbytes in run.peak_bytes.items()},
        l2_miss_bytes=run.l2_miss_bytes,
        notes=timing.notes if checks == "rules" else run.notes,  # which may time the run once more
    )


def _described(error: BaseException) -> str:
    """The exception, at the last line of the user's that it passed."""
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package == "__main__" or package not in _LIBRARIES:
            where = f" ({frame.f_code.co_filename}:{line})"
    return f"{type(error).__name__}: {error}{where}"
