"""The 950's atomic updates of one element of GM. Each returns the old value. None is in pyasc."""

from npusim.api.declarations import cpp
from npusim.api.site import here
from npusim.api.tensor import GlobalAddress
from npusim.runtime.memory.scalar_atomics import ADD, EXCHANGE, MAX, MIN, SWAP_IF, update

__all__ = ["atomic_add", "atomic_cas", "atomic_exch", "atomic_max", "atomic_min"]


@cpp("template <typename T> T AtomicAdd(T* address, Prim<T> value)", archs=(3510,))
def atomic_add(address: GlobalAddress, value: float) -> int | float:
    return update(*here(), ADD, address, value)


@cpp("template <typename T> T AtomicMax(T* address, Prim<T> value)", archs=(3510,))
def atomic_max(address: GlobalAddress, value: float) -> int | float:
    return update(*here(), MAX, address, value)


@cpp("template <typename T> T AtomicMin(T* address, Prim<T> value)", archs=(3510,))
def atomic_min(address: GlobalAddress, value: float) -> int | float:
    return update(*here(), MIN, address, value)


@cpp("template <typename T> T AtomicExch(T* address, Prim<T> value)", archs=(3510,))
def atomic_exch(address: GlobalAddress, value: int) -> int | float:
    return update(*here(), EXCHANGE, address, value)


@cpp("template <typename T> T AtomicCas(T* address, Prim<T> expected, Prim<T> value)", archs=(3510,))
def atomic_cas(address: GlobalAddress, expected: int, value: int) -> int | float:
    """Store `value` if the element holds `expected`."""
    return update(*here(), SWAP_IF, address, expected, value)
