"""A vector core's copy from GM to L1, which the vendor's library hands to the cube core by message."""

from collections.abc import Iterable

from npusim.chip.architectures import ARCHITECTURES
from npusim.chip.hardware import Buffer
from npusim.program.findings import FindingLog, rule
from npusim.program.records import Op

COPY_NOT_FORWARDED = rule(
    "copy-not-forwarded",
    "route",
    "warning",
    "Only vector cores reach a copy from GM to L1. Without a Matmul object, nothing forwards it.",
)


def report_unforwarded(arch: int, on_vector: Iterable[Op], on_cube: Iterable[Op], log: FindingLog) -> None:
    """Check the calls that each kind of core met in a mixed launch. A line that both reach has its effect."""
    if not ARCHITECTURES[arch].forwards_ub_to_l1:
        return
    reached = {op.location for op in on_cube}
    for op in on_vector:
        plan = op.plan
        if plan is None or plan.name != "data_copy" or plan.work is None or op.location in reached:
            continue
        if [port.buffer for port in plan.ports] == [Buffer.L1, Buffer.GM]:
            log.add(
                COPY_NOT_FORWARDED,
                op.location,
                f"data_copy: no cube core reaches this copy from GM to L1. On architecture {arch} a vector core "
                "forwards it only after a Matmul object is registered; register one, or make the call on the cube core",
            )
