"""The dequantisation register."""

from npusim.isa.issuer import Issuer
from npusim.isa.vector.rounding import Scalar
from npusim.program.findings import Location


def deq_scale(core: Issuer, where: Location) -> Scalar:
    scale: Scalar = core.registers.get("deq_scale", 1.0)
    return scale
