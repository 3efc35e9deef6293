"""Settings of a run that most users leave alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import get_args

from npusim.errors import InputError, did_you_mean
from npusim.program.catalogue import all_rules
from npusim.program.findings import RULES, Finding, Kind


@dataclass(frozen=True, kw_only=True)
class Options:
    """Pass as `options=` to `simulate`, `estimate` or `tune`."""

    ignore: Collection[str] = ()
    """Rules, or whole kinds, whose findings are dropped. A deadlock is always reported."""

    warnings_as_errors: bool = False

    portability: bool = False
    """Also warn where the real pyasc is known to refuse the kernel or to compute something else."""

    warm_l2: bool | Collection[str] = False
    """Start with the arguments in L2, as far as they fit, instead of with an empty L2; or only with those named."""

    dirty_l2: bool = False
    """Start as inside a running model: the rest of L2 is full of other tensors' lines, yet to be written back."""

    instruction_limit: int = 5_000_000
    """A core that issues more instructions than this, or loops as often without any, is a runaway."""

    progress: Callable[[int, int, int], None] | None = None
    """Called now and then with the cores finished, the cores in all, and the instructions so far."""

    def __post_init__(self) -> None:
        names = (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore)
        object.__setattr__(self, "ignore", names)
        for name in names:
            if name not in RULES and name not in (known := {*get_args(Kind), *all_rules()}):
                raise InputError(f"there is no rule or kind named {name!r}.{did_you_mean(name, known)}")
        warm = (self.warm_l2,) if isinstance(self.warm_l2, str) else self.warm_l2
        if isinstance(warm, Collection) and not all(isinstance(name, str) for name in warm):
            raise InputError("warm_l2 takes True, False or names of a kernel's parameters, such as ('x',)")
        object.__setattr__(self, "warm_l2", tuple(warm) if isinstance(warm, Collection) else bool(warm))
        if self.instruction_limit < 1:
            raise InputError(f"instruction_limit must be at least 1, not {self.instruction_limit}")

    def admits(self, finding: Finding, ignored: list[Finding] | None = None) -> bool:
        """Whether the finding is reported; promotes it to an error if so asked. `ignored` gains what `ignore` drops."""
        if self.warnings_as_errors:
            finding.severity = "error"
        if finding.kind == "portability" and not (self.portability or RULES[finding.rule].by_default):
            return False
        if finding.kind == "deadlock" or not (finding.rule in self.ignore or finding.kind in self.ignore):
            return True
        if ignored is not None:
            ignored.append(finding)
        return False
