"""Rewriting a jit function's syntax tree, for the few things that it means otherwise than Python does.

`staging` tells run-time values from constants; `transform` puts calls of `operators` in place of the
constructs that differ, or of `pyasc_values` and `calls` in a function that was written for the real pyasc.
For portability findings it makes a second version, with `refusals`.
"""
