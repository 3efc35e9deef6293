"""Synchronisation between cores."""

from operator import index

from msgspec import Struct

from npusim.api.declarations import cpp, cpp_struct, cpp_text
from npusim.api.site import here
from npusim.api.sync import PipeID, pipe_named
from npusim.api.tensor import GlobalTensor, LocalTensor
from npusim.errors import InputError
from npusim.runtime.sync import cross_core, workspace_sync

__all__ = [
    "SyncAllConfig",
    "cross_core_set_flag", "cross_core_wait_flag", "ib_set", "ib_wait", "init_determine_compute_workspace",
    "notify_next_block", "sync_all",
    "wait_pre_block",
]  # fmt: skip


class SyncAllConfig(Struct, frozen=True):
    """On arch 3510: the pipe whose work a barrier of the vector cores awaits, and the pipe that it holds up."""

    trigger_pipe: PipeID = PipeID.PIPE_ALL
    wait_pipe: PipeID = PipeID.PIPE_ALL


cpp_struct(SyncAllConfig, "pipe_t triggerPipe, waitPipe", "triggerPipe, waitPipe")
cpp_text("constexpr SyncAllConfig DEFAULT_SYNC_ALL_CONFIG = {PIPE_ALL, PIPE_ALL};")


@cpp("template <uint8_t modeId, pipe_t pipe> void CrossCoreSetFlag(uint16_t flag_id)")
def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Signal the receivers of a mode, once `pipe` has done its work so far."""
    core, where = here()
    cross_core.set_flag(core, where, index(mode_id), pipe_named(pipe), index(flag_id))


@cpp("template <uint8_t modeId = 0, pipe_t pipe = PIPE_S> void CrossCoreWaitFlag(uint16_t flag_id)")
def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Wait until the id's counter is above zero, and take one from it."""
    core, where = here()
    cross_core.wait_flag(core, where, index(mode_id), pipe_named(pipe), index(flag_id))


@cpp("""
    template <bool is_aiv_only = true, const SyncAllConfig& config = DEFAULT_SYNC_ALL_CONFIG> void SyncAll();
    template <bool is_aiv_only = true> void SyncAll(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace,
        int32_t used_cores = 0);
""")
def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
    config: SyncAllConfig | None = None,
) -> None:
    """A barrier over the cores: the hardware's, as `sync_all(is_aiv_only)`, or through two workspaces."""
    core, where = here()
    if isinstance(gm_workspace, GlobalTensor) and isinstance(ub_workspace, LocalTensor):
        workspace_sync.sync_all(core, where, gm_workspace, ub_workspace, index(used_cores))
    elif isinstance(gm_workspace, int | None) and ub_workspace is None:
        pipes = (
            (None, None)
            if config is None
            else (pipe_named(config.trigger_pipe), pipe_named(config.wait_pipe))
        )
        cross_core.sync_all(core, where, bool(is_aiv_only if gm_workspace is None else gm_workspace), *pipes)
    else:
        raise InputError("sync_all takes no workspace, or a GlobalTensor and then a LocalTensor")


@cpp("""
    template <bool is_aiv_only = true> void IBSet(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace, int32_t
        block_idx, int32_t event_id);
""")
def ib_set(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: int,
    event_id: int,
    is_aiv_only: bool = True,
) -> None:
    """Signal the core that calls `ib_wait` with the same `block_idx` and `event_id`."""
    core, where = here()
    workspace_sync.ib_set(core, where, gm_workspace, ub_workspace, index(block_idx), index(event_id))


@cpp("""
    template <bool is_aiv_only = true> void IBWait(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace,
        int32_t block_idx, int32_t event_id);
""")
def ib_wait(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: int,
    event_id: int,
    is_aiv_only: bool = True,
) -> None:
    """Wait for an `ib_set` with the same `block_idx` and `event_id`."""
    core, where = here()
    workspace_sync.ib_wait(core, where, gm_workspace, ub_workspace, index(block_idx), index(event_id))


@cpp("void InitDetermineComputeWorkspace(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace)")
def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepare the workspaces of `wait_pre_block`, which then need not hold zeros. Not in pyasc."""
    core, where = here()
    workspace_sync.init_determine_compute_workspace(core, where, gm_workspace, ub_workspace)


@cpp("void WaitPreBlock(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace)")
def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Wait for the previous block's `notify_next_block`, so that the blocks take turns in order."""
    core, where = here()
    workspace_sync.wait_pre_block(core, where, gm_workspace, ub_workspace)


@cpp("void NotifyNextBlock(Global<int32_t> gm_workspace, Local<int32_t> ub_workspace)")
def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    core, where = here()
    workspace_sync.notify_next_block(core, where, gm_workspace, ub_workspace)
