"""Giving a Matmul object its channel to the cube core."""

from functools import partial

from npusim.api.matmul.callbacks import MatmulCallBackFunc
from npusim.api.matmul.caller import Caller
from npusim.api.matmul.cube import CALL_ORDER
from npusim.api.matmul.meetings import Companion, Follower, Leader, Master
from npusim.api.matmul.messages import Client, Direct, Idle, Server, block_of
from npusim.api.matmul.settings import Settings
from npusim.api.matmul.staging import Staging
from npusim.chip import CoreKind
from npusim.program.findings import Location
from npusim.program.operands import Operand
from npusim.runtime.core import WRONG_CORE

_MOST_OBJECTS = 4


def enrol(where: Location, settings: Settings, workspace: Operand | None, cube_only: bool) -> Caller | None:
    """The object's caller; or None on a cube core that is to serve its vector cores."""
    core = settings.core
    kinds, on_cube = core.machine.block_cores, core.kind is CoreKind.CUBE
    if kinds == (CoreKind.VECTOR,):
        message = (
            f"Matmul needs a cube core, and an {core.machine.kernel_type.name} launch has none; "
            "make its kernel type MIX_AIC_1_2"
        )
        core.report(WRONG_CORE, where, message)
        core.leave()
    if cube_only or len(kinds) == 1:
        return Caller(settings, core.part(Direct if on_cube else Idle), None)
    if settings.config.enable_mix_dual_master:
        return Caller(settings, core.part(Master if on_cube else Companion), None)
    server = block_of(core)[0].part(Server)
    if on_cube:
        server.callbacks.append(settings.callbacks)
        return None
    if settings.shares_both and core.trace.sub_block == 1:
        return Caller(settings, core.part(Follower), None)
    client = core.part(Leader if settings.shares_both and len(kinds) > 2 else Client)
    number = client.add_object()
    if number >= _MOST_OBJECTS:
        message = f"this is Matmul object {number + 1}, but a kernel has at most {_MOST_OBJECTS}; reuse one"
        core.report(CALL_ORDER, where, message)
    settings.callbacks = MatmulCallBackFunc(
        *(own and partial(_on_cube, server, number, which) for which, own in enumerate(settings.callbacks))
    )
    return Caller(settings, client, Staging(client, where, workspace))


def _on_cube(server: Server, number: int, which: int, *arguments: object) -> None:
    """Call the cube core's own callback, since compiled code has a copy of each function for that core."""
    function = server.callbacks[min(number, len(server.callbacks) - 1)][which]
    if function is not None:
        function(*arguments)
