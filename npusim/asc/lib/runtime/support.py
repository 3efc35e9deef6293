"""The types that the runtime library's calls take and give."""

from dataclasses import dataclass
from enum import Enum


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"


class DeviceModuleType(Enum):
    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_VECTOR_CORE = 7


class DeviceInfoType(Enum):
    INFO_TYPE_CORE_NUM = 3


@dataclass(frozen=True)
class Stream:
    """Launches are synchronous, so a stream has nothing to hold."""
