"""How long a Program takes on a chip, and why. docs/timing.md describes the model."""

from npusim.timing.analysis import explain
from npusim.timing.explanation import Explanation
from npusim.timing.isolated import InstructionCost, instruction_cost
from npusim.timing.l2_state import L2Contents, L2Start, Place
from npusim.timing.summary import PIPE_KEYS, CoreTiming, Timing, schedule
from npusim.timing.timeline import Bandwidth, Timeline, TraceTimes, timeline

__all__ = [
    "PIPE_KEYS",
    "Bandwidth",
    "CoreTiming",
    "Explanation",
    "InstructionCost",
    "L2Contents",
    "L2Start",
    "Place",
    "Timeline",
    "Timing",
    "TraceTimes",
    "explain",
    "instruction_cost",
    "schedule",
    "timeline",
]
