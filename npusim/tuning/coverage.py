"""Which bytes of the outputs a tiling writes. One that skips some breaks no rule, and would be the fastest."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip import Buffer
from npusim.program.operands import GM_SHIFT
from npusim.program.ranges import Ranges
from npusim.program.records import Program
from npusim.program.stores import written_ranges

Written = Mapping[str, Ranges]
"""By the name of every tensor argument."""


class Coverage(NamedTuple):
    """What a reference launch writes. A workspace is left out, since each tiling may use it in its own way."""

    results: Written
    workspaces: list[str]

    def shortfall(self, written: Written) -> str | None:
        for name, wanted in self.results.items():
            if missing := wanted.without(written.get(name, Ranges.between(0, 0))):
                return (
                    f"it never writes {missing.size:,} B of {name} that the baseline writes: bytes {missing}"
                )
        return None


def written_by_name(program: Program) -> Written:
    written = written_ranges(program)
    return {
        argument.name: written.get(number, Ranges.between(0, 0))
        for number, argument in enumerate(program.arguments)
    }


def coverage_of(program: Program) -> Coverage:
    written = {name: ranges for name, ranges in written_by_name(program).items() if ranges}
    workspaces = workspaces_of(program, written)
    return Coverage({name: ranges for name, ranges in written.items() if name not in workspaces}, workspaces)


def workspaces_of(program: Program, written: Written) -> list[str]:
    """The arguments that are read after their last write, unless no other is written."""
    names = {number: it.name for number, it in enumerate(program.arguments, 1) if written.get(it.name)}
    read_last: dict[int, bool] = {}
    for segment in reversed(program.order) if len(names) > 1 else ():
        if len(read_last) == len(names):
            break
        latest = {}
        for op, addresses in program.records(segment):
            if (plan := op.plan) is not None:
                for footprints, is_read in ((plan.reads, True), (plan.writes, False)):
                    for operand in (it.operand for it in footprints):
                        if (
                            plan.ports[operand].buffer is Buffer.GM
                            and addresses[operand] >> GM_SHIFT in names
                        ):
                            latest[addresses[operand] >> GM_SHIFT] = is_read
        read_last = latest | read_last
    found = [name for number, name in names.items() if read_last.get(number)]
    return found if len(found) < len(names) else []
