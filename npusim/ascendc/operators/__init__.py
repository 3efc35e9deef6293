"""Operator projects: `op_host` chooses a tiling, and `op_kernel` runs with it. docs/operators.md describes them."""
