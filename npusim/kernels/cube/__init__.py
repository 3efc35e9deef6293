"""What the cube kernels share: loads, the pipeline around Mmad, and rough costs."""
