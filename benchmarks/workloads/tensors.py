"""Shorthands that every workload uses."""

import npusim.asc as asc


def in_gm(address, bypass=False):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    if bypass:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def in_ub(dtype, addresses, size):
    """A tensor of `size` elements at each byte address."""
    return [asc.LocalTensor(dtype, asc.TPosition.VECCALC, address, size) for address in addresses]


def share(total, parts, index):
    """The start and length of one of `parts` contiguous shares; the first ones take what is left over."""
    size, extra = divmod(total, parts)
    return index * size + min(index, extra), size + (index < extra)
