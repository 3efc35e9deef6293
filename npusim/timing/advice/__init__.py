"""What to change in a kernel. Each idea comes from the critical path, and is kept only if it pays.

Where it can be, a change is made to the recorded Program, which is then timed again.
"""

from npusim.timing.advice import cache, calls, cores, transfers
from npusim.timing.advice.case import WORTH_SAYING, Case
from npusim.timing.advice.overlap import overlap_advice
from npusim.timing.explanation import Advice, Roofline
from npusim.timing.profile import Profile
from npusim.timing.summary import Timing


def advise(profile: Profile, timing: Timing, bounds: Roofline) -> list[Advice]:
    """The greatest gain first."""
    if not profile.engine.program.traces or not timing.cycles:
        return []
    case = Case(profile, timing, bounds)
    leads = [lead for family in (transfers, cache, calls, cores) for lead in family.leads(case)]
    advice = []
    for lead in sorted(leads, key=lambda lead: -lead.hope):
        if lead.hope < WORTH_SAYING:
            break
        if lead.change is None:
            advice.append(case.advice(lead, timing.cycles * (1 - lead.hope)))
        elif case.retimings_left > case.retimings // 2:  # the other half is for the waits
            advice.append(case.advice(lead, max(case.retime(lead.change()).cycles, lead.floor)))
    advice += overlap_advice(case)
    return sorted(filter(None, advice), key=lambda piece: piece.time_us or 0)
