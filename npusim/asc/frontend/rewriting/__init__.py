"""Rewriting a jit function's syntax tree, for the few things that it means otherwise than Python does.

`staging` tells run-time values from constants; `transform` puts calls of `operators` in place of the
constructs that differ. For portability findings it makes a second version, with `refusals` and `checked`.
"""
