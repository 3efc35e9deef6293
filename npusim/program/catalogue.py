"""Every rule, wherever it is defined."""

from importlib import import_module
from pkgutil import walk_packages

from npusim.program.findings import RULES, Rule

# A rule stands beside the code that checks it, so it is known only once that code is loaded.
_CHECKING_PACKAGES = tuple(
    f"npusim.{name}" for name in ("api", "asc", "ascendc", "hazards", "isa", "runtime", "timing")
)


def all_rules() -> dict[str, Rule]:
    for name in _CHECKING_PACKAGES:
        for module in walk_packages(import_module(name).__path__, f"{name}."):
            import_module(module.name)
    return RULES
