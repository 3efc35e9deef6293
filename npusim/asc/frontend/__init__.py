"""From a Python function to a kernel: `@asc.jit`, its arguments and pyasc's scalar semantics."""
