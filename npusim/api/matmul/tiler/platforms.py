"""The chip that a tiling is made for."""

from dataclasses import dataclass

from npusim.chip import Chip, load_chip
from npusim.runtime.host import current_host


@dataclass(frozen=True)
class PlatformAscendC:
    chip: Chip


class PlatformAscendCManager:
    @staticmethod
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        """The chip named, or else the one that launches use. `--chip` overrides both."""
        host = current_host()
        return PlatformAscendC(host.chip if host.forced_chip or not soc_version else load_chip(soc_version))


def get_ascendc_platform() -> PlatformAscendC:
    """The chip of the last `set_platform`."""
    return PlatformAscendCManager.get_instance()
