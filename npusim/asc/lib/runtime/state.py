"""What a script has chosen of the device, apart from the chip. No run depends on it."""

from dataclasses import dataclass


@dataclass
class Device:
    is_model: bool = True
    number: int = 0
    ticks: int = 0  # the cycles of all launches so far


device = Device()
