"""What the tests of reported faults share. Each fault is explained, and its correct twin is silent."""

import linecache

import numpy as np

import npusim.asc as asc
from npusim.asc import HardEvent

CUBE = asc.KernelType.AIC_ONLY


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, so that every sum and product is exact."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def source(location):
    return linecache.getline(location.file, location.line)


def only(run, kind):
    (finding,) = [finding for finding in run.findings if finding.kind == kind]
    return finding


def assert_says(finding, *parts):
    assert [part for part in parts if part not in finding.message] == [], finding.message


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def flag(event, event_id=0):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def nd2nz(rows, columns, pitch):
    return asc.Nd2NzParams(1, rows, columns, 0, pitch, -(-rows // 16) * 16, 1, 0)


def load_rows_of_fractals(dst, src, down, across, transpose=False, band=None):
    """From NZ in L1, with `band` fractals in each band, to fractals that lie row by row."""
    fractal = 512 // src.dtype.sizeof()
    params = asc.LoadData2DParams(repeat_times=across, src_stride=band or down, if_transpose=transpose)
    for row in range(down):
        asc.load_data(dst[row * across * fractal :], src[row * fractal :], params)


def multiply(c, a, b, m, n, k, first=True):
    asc.mmad(c, a, b, asc.MmadParams(m, n, k, unit_flag=0, cmatrix_source=False, cmatrix_init_val=first))


def store(dst, c_l0, m, n, pitch):
    flag(HardEvent.M_FIX)
    asc.fixpipe(dst, c_l0, asc.FixpipeParamsV220(n_size=n, m_size=m, src_stride=m, dst_stride=pitch))
