"""How `parallel_for` cuts a range into shards."""

from enum import Enum
from fractions import Fraction

from npusim.tensors.shapes import ceil_div

# The cost model of Eigen's thread pool, which the host uses, in its cycles.
_TASK_COST = 40_000
_COST_FOR_TWO_THREADS = 210_000
_UNIT_COST = 160_000


class Device(Enum):
    """Where a kernel runs."""

    HOST = "host"
    DEVICE = "device"


def shards(
    total: int, per_unit: int, cpu_count: int, device: Device = Device.DEVICE
) -> list[tuple[int, int]]:
    """The disjoint (begin, end) ranges that cover [0, total); `per_unit` is the least worth a shard.

    As in the vendor's code, the host gives none at all if `per_unit` is 0 or less.
    """
    if total <= 0 or (device is Device.HOST and per_unit <= 0):
        return []
    rule = _device_shard_size if device is Device.DEVICE else _host_shard_size
    size = total if cpu_count <= 1 else rule(total, per_unit, cpu_count)
    return [(begin, min(begin + size, total)) for begin in range(0, total, size)]


def _device_shard_size(total: int, per_unit: int, cpus: int) -> int:
    return ceil_div(total, min(2 * cpus, ceil_div(total, max(1, min(total, per_unit)))))


def _host_shard_size(total: int, per_unit: int, cpus: int) -> int:
    if per_unit >= total:
        item_cost = Fraction(_TASK_COST, total)
    elif per_unit <= total // cpus:
        item_cost = Fraction(max(_UNIT_COST * cpus, _COST_FOR_TWO_THREADS), total)
    else:
        item_cost = Fraction(_UNIT_COST, per_unit)
    if total * item_cost < _COST_FOR_TWO_THREADS:
        return total
    return _evened_out(min(total, max(ceil_div(total, 4 * cpus), _TASK_COST // item_cost)), total, cpus)


def _evened_out(size: int, total: int, cpus: int) -> int:
    """Grows a shard size up to twofold, for as long as the cores are loaded about as evenly or better."""

    def evenness(count: int) -> float:
        return count / (ceil_div(count, cpus) * cpus)

    largest, count = min(total, 2 * size), ceil_div(total, size)
    best = evenness(count)
    while best < 1 and count > 1 and (coarser := ceil_div(total, count - 1)) <= largest:
        count = ceil_div(total, coarser)
        if evenness(count) + 0.01 >= best:
            size, best = coarser, max(best, evenness(count))
    return size
