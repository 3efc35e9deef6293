"""What the cube kernels share: loads, the pipeline around Mmad, rough costs and test data."""
