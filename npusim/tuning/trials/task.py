"""What all the trials of a search share, and how one of them is run."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npusim.chip import Chip
from npusim.errors import InputError
from npusim.kernels.problem import Config
from npusim.runtime.host import hosting
from npusim.runtime.kernel_type import KernelType
from npusim.runtime.launch import Depth, launch
from npusim.runtime.memory.arguments import GlobalMemory, is_tensor
from npusim.runtime.options import Options
from npusim.runtime.run import Run, timing_of
from npusim.tuning.fingerprint import fingerprint, simulator_version
from npusim.tuning.goldens import Arguments, NumpyGoldens, UserGoldens
from npusim.tuning.purity import is_users, package
from npusim.tuning.results import Checks, Trial

# What rejects a tiling, besides the rules of findings.
EXCEPTION, WRONG_OUTPUT, WORKER_DIED = "exception", "wrong-output", "worker-died"

_DEPTHS = {"rules": Depth.SCREEN, "hazards": Depth.VERIFY, "outputs": Depth.SIMULATE}
_PROBES = 20


@dataclass(frozen=True)
class Task:
    kernel: Any
    arguments: Arguments
    chip: Chip
    options: Options
    blocks: int = 1
    kernel_type: KernelType | str | None = None
    goldens: UserGoldens | NumpyGoldens | None = None

    @property
    def full_checks(self) -> Checks:
        """What a tiling must pass to be recommended."""
        return "hazards" if self.goldens is None else "outputs"

    @property
    def objects(self) -> list[Any]:
        """The arguments other than tensors."""
        return [value for value in self.arguments.by_slot.values() if not is_tensor(value)]

    def digest(self) -> str | None:
        """Covers all that a trial's result depends on, except its tiling."""
        return fingerprint(simulator_version(), self)

    def code_digest(self) -> str | None:
        """Leaves out the tensors, which no trial changes, and so is cheap enough to take after every trial."""
        return fingerprint(simulator_version(), self.kernel, self.objects)

    def require_launchable(self, configs: Sequence[Config]) -> None:
        """Raise InputError for a mistake in the call, such as a misspelt key, that would fail every trial."""
        errors = []
        for config in configs[:_PROBES]:
            try:
                keywords = self._keywords(self.arguments, config)
                self.kernel.prepare(GlobalMemory(self.chip), self.arguments.positional, keywords)
            except InputError as error:
                errors.append(error)
            else:
                return
        if errors:
            raise errors[0]

    def trial(self, config: Config, checks: Checks) -> Trial:
        """Run one tiling. The result's `config` is left empty, as it may hold objects that cannot travel."""
        goldens = self.goldens if checks == "outputs" else None
        try:
            arguments = goldens.fresh(self.arguments) if goldens else self.arguments
            with hosting(observer=None, before_launch=None, options=self.options):
                run = launch(
                    self.kernel,
                    arguments.positional,
                    self._keywords(arguments, config),
                    _DEPTHS[checks],
                    self.chip,
                    config.get("blocks", self.blocks),
                    config.get("kernel_type", self.kernel_type),
                )
            if not run.ok:
                error = run.errors[0]
                return rejection(
                    error.rule, f"{error.message} ({error.location})", checks, findings=run.findings
                )
            if goldens and (mismatch := goldens.mismatch(arguments)):
                return rejection(WRONG_OUTPUT, mismatch, checks, findings=run.findings)
        except (Exception, SystemExit) as error:
            return rejection(EXCEPTION, _described(error), checks)
        return _figures(run, checks)

    @staticmethod
    def _keywords(arguments: Arguments, config: Config) -> dict[str, Any]:
        keywords = {**arguments.keywords, **config}
        return {name: value for name, value in keywords.items() if name not in ("blocks", "kernel_type")}


def rejection(rule: str, message: str, checks: Checks, **fields: Any) -> Trial:
    return Trial(config={}, rule=rule, reason=f"{rule}: {message}", checked=checks, **fields)


def _figures(run: Run, checks: Checks) -> Trial:
    timing = timing_of(run)
    assert timing is not None  # only an error stops a run
    return Trial(
        config={},
        time_us=float(timing.time_us),
        findings=run.findings,
        checked=checks,
        relative_error=timing.relative_error,
        hbm_read_bytes=int(timing.hbm_read_bytes),
        bottleneck=run.bottleneck,
        instructions=run.instructions,
        pipe_us={pipe: float(busy) for pipe, busy in run.pipe_us.items()},
        traffic={path: int(nbytes) for path, nbytes in run.traffic.items()},
        peak_bytes={buffer: int(nbytes) for buffer, nbytes in run.peak_bytes.items()},
        l2_miss_bytes=run.l2_miss_bytes,
        notes=run.notes,
    )


def _described(error: BaseException) -> str:
    """The exception, at the last line of the user's that it passed."""
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        module = frame.f_globals.get("__name__", "")
        if is_users(module) and package(module) != "npusim":
            where = f" ({frame.f_code.co_filename}:{line})"
    return f"{type(error).__name__}: {error}{where}"
