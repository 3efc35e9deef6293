"""Ready-made, tunable kernels, written only with `asc`."""
