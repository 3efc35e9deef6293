"""How long a Program takes on a chip, and why. docs/timing.md describes the model."""

from npusim.timing.isolated import InstructionCost, instruction_cost
from npusim.timing.summary import PIPE_KEYS, CoreTiming, Timing, schedule
from npusim.timing.timeline import Bandwidth, Timeline, TraceTimes, timeline

__all__ = [
    "PIPE_KEYS",
    "Bandwidth",
    "CoreTiming",
    "InstructionCost",
    "Timeline",
    "Timing",
    "TraceTimes",
    "instruction_cost",
    "schedule",
    "timeline",
]
