"""Where pyasc keeps `jit`."""

from npusim.asc.frontend.compiler import JITFunction, jit

__all__ = ["JITFunction", "jit"]
