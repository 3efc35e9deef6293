"""Converting arrays to and from the NZ, ZZ, ZN and NC1HWC0 layouts."""

from npusim.tensors.layouts import (
    nc1hwc0_to_nchw,
    nchw_to_nc1hwc0,
    nd_to_nz,
    nd_to_zn,
    nd_to_zz,
    nz_to_nd,
    zn_to_nd,
    zz_to_nd,
)

__all__ = [
    "nc1hwc0_to_nchw",
    "nchw_to_nc1hwc0",
    "nd_to_nz",
    "nd_to_zn",
    "nd_to_zz",
    "nz_to_nd",
    "zn_to_nd",
    "zz_to_nd",
]
