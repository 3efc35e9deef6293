"""Simulate the data movement, faults and run time of Ascend NPU kernels."""
