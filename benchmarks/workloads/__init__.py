"""Kernels whose times on real chips are published, written with `asc`."""
