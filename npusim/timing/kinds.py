"""Pipes by kind of core. In a mixed launch, a mean over both kinds would hide the busy one."""

from collections.abc import Mapping

from npusim.chip import CoreKind

ByKind = Mapping[str, Mapping[str, float]]

# A fused core is of both kinds.
KINDS = {"cube": (CoreKind.CUBE, CoreKind.FUSED), "vector": (CoreKind.VECTOR, CoreKind.FUSED)}
_ON_BOTH = ("mte2", "mte3", "scalar")


def pipe_name(kind: str, pipe: str) -> str:
    """Such as "cube mte2". The kind is left out if it is empty, or if only one kind has the pipe."""
    return f"{kind} {pipe}" if kind and pipe in _ON_BOTH else pipe


def is_mixed(by_kind: ByKind) -> bool:
    """Whether both kinds of core worked."""
    cube, vector = (by_kind.get(kind, {}) for kind in KINDS)
    return cube != vector and any(cube.values()) and any(vector.values())


def named_pipes(by_kind: ByKind, mixed: bool | None = None) -> dict[str, float]:
    """The busy time of each pipe that worked. Runs that are set side by side must agree on `mixed`."""
    mixed = is_mixed(by_kind) if mixed is None else mixed
    return {
        pipe_name(kind * mixed, pipe): busy
        for kind, pipes in by_kind.items()
        for pipe, busy in pipes.items()
        if busy
    }
