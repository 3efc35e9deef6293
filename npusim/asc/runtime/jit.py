"""Where pyasc keeps `jit`."""

from npusim.asc.compiler import JITFunction, jit

__all__ = ["JITFunction", "jit"]
