"""Padding a tensor's last dimension to the 32-byte blocks of UB."""

from npusim.tensors.alignment import (
    is_last_dim_aligned,
    last_dim_align_base,
    last_dim_bytes,
    pad,
    pad_for_ub,
    pad_row_dim,
)

__all__ = ["is_last_dim_aligned", "last_dim_align_base", "last_dim_bytes", "pad", "pad_for_ub", "pad_row_dim"]
