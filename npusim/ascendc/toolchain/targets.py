"""The architectures that C++ can be built for, and the macros of each pass of the compiler."""

from typing import NamedTuple

from npusim.errors import InputError

SOURCE_SUFFIXES = (".asc", ".cpp", ".cc", ".cxx", ".cce")
DEFAULT_ARCH = 2201
HOST, CUBE, VECTOR, FUSED = "host", "cube", "vector", "fused"


class Target(NamedTuple):
    chip: str  # the part that a program runs on if none is named
    core_version: int
    passes: dict[str, tuple[str, ...]]


def _split(family: str, *more: str) -> dict[str, tuple[str, ...]]:
    return {
        VECTOR: (f"__DAV_{family}_VEC__", "__DAV_VEC__", *more),
        CUBE: (f"__DAV_{family}_CUBE__", "__DAV_CUBE__", *more),
    }


TARGETS = {
    1001: Target("910A", 100, {FUSED: ("__DAV_C100__",)}),
    2002: Target("310P3", 200, {FUSED: ("__DAV_M200__",)}),
    2201: Target("910B1", 220, _split("C220")),
    3002: Target("310B1", 300, {FUSED: ("__DAV_M300__",)}),
    3510: Target("950PR_9589", 310, _split("C310", "__DAV_C310__")),
}


def target_of(arch: int) -> Target:
    if arch not in TARGETS:
        raise InputError(f"C++ runs on architectures {', '.join(map(str, TARGETS))}, not on {arch}")
    return TARGETS[arch]


def macros(arch: int, name: str) -> list[str]:
    """The `-D` options of one pass."""
    target = target_of(arch)
    defined = [f"NPUSIM_ARCH={arch}", f"NPUSIM_{name.upper()}_PASS", "__CCE__"]
    if name == HOST:
        defined += ["__NPU_HOST__", "__ASC_NPU_HOST__"]
    else:
        defined += [f"__NPU_ARCH__={arch}", f"__CCE_AICORE__={target.core_version}", "__NPU_DEVICE__"]
        defined += ["__CCE_IS_AICORE__", *target.passes[name]]
    return [f"-D{macro}" for macro in defined]
