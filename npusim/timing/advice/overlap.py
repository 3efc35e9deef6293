"""Advice on the waits that the critical path passes through.

One wait often hides the next, so that removing either gains nothing. After a change, the new critical path
is therefore searched again, and changes that pay only together are given together.
"""

from collections.abc import Iterator
from itertools import islice

from npusim.program.edits import Index
from npusim.program.findings import Location
from npusim.timing.advice.case import WORTH_SAYING, Case, Lead, Variant, line_of
from npusim.timing.advice.dataflow import Dataflow
from npusim.timing.advice.waits import Stage, Step, steps_from
from npusim.timing.critical_path import critical_path
from npusim.timing.engine import Engine
from npusim.timing.explanation import Advice
from npusim.timing.timeline import trace_times

_FIRST_STEPS = 4
_LONGEST_CHAIN = 4


def overlap_advice(case: Case) -> Iterator[Advice | None]:
    engine, cycles = case.engine, case.timing.cycles
    least = min(engine.starts) + max(engine.memory.hbm.busy, case.bounds.bound_us * engine.chip.clock_mhz)
    if least > cycles * (1 - WORTH_SAYING):
        return
    start = Stage(case.dataflow, case.profile.path.stalls, {})
    tried = []
    for step in islice(steps_from(case, start), min(_FIRST_STEPS, (case.retimings_left + 1) // 2)):
        tried.append((step, case.retime(Variant(step.program), logs=True)))
        yield case.advice(step.lead, tried[-1][1].cycles, retimed=True)
    if not tried:
        return
    # A step whose own cost is known makes a better start than one that is only a bound.
    step, timed = min(tried, key=lambda trial: (trial[0].lead.at_best, trial[1].cycles))
    chain, best = [step], ([step], min(timed.cycles, cycles))
    while (
        len(chain) < _LONGEST_CHAIN and case.retimings_left and timed.cycles - least > cycles * WORTH_SAYING
    ):
        taken = set(map(_topic, chain))
        steps = steps_from(case, _stage_after(chain[-1], timed))
        following = next((it for it in steps if _topic(it) not in taken), None)
        if following is None:
            break
        chain, timed = [*chain, following], case.retime(Variant(following.program), logs=True)
        if timed.cycles < best[1] - cycles * WORTH_SAYING:
            best = chain, timed.cycles
    if len(best[0]) > 1:
        yield case.advice(_together(best[0]), best[1], retimed=True)


def _topic(step: Step) -> tuple[str, Location | None]:
    """The two remedies for a scalar wait are alternatives."""
    return step.lead.kind.replace("early-load", "scalar-wait"), step.lead.location


def _stage_after(step: Step, timed: Engine) -> Stage:
    stalls = critical_path(timed, trace_times(timed)).stalls
    return Stage(Dataflow(Index(step.program), step.doubled), stalls, step.taken)


def _together(chain: list[Step]) -> Lead:
    first, *rest = (step.lead for step in chain)
    origin = first.location or Location("", 0)
    message = first.message + "".join(
        f". Then, at {line_of(lead.location or origin, origin)}: {lead.message}" for lead in rest
    )
    kind = "+".join(step.lead.kind for step in chain)
    return Lead(kind, first.location, message, 0, at_best=any(step.lead.at_best for step in chain))
