"""The host's classes that choose a Matmul tiling."""
