"""Synchronisation between cores."""

from operator import index

from npusim.asc.site import here
from npusim.asc.sync import PipeID, pipe_named
from npusim.runtime import cross_core

__all__ = ["cross_core_set_flag", "cross_core_wait_flag", "sync_all"]


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Signal the receivers of a mode, once `pipe` has done its work so far."""
    core, where = here()
    cross_core.set_flag(core, where, index(mode_id), pipe_named(pipe), index(flag_id))


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Wait until the id's counter is above zero, and take one from it."""
    core, where = here()
    cross_core.wait_flag(core, where, index(mode_id), pipe_named(pipe), index(flag_id))


def sync_all(is_aiv_only: bool = True) -> None:
    core, where = here()
    cross_core.sync_all(core, where, is_aiv_only)
