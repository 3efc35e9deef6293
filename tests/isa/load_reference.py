"""The loads, one element at a time. Each gives {dst element: src element, PAD or UNDEFINED}; the last write wins."""

from itertools import product

PAD, UNDEFINED = "pad", "undefined"


def cd(a, b):
    return -(-a // b)


def zz(r, c, stride, c0):
    return ((r // 16) * stride + c // c0) * 16 * c0 + (r % 16) * c0 + c % c0


def nz(r, c, stride, c0):
    return ((c // c0) * stride + r // 16) * 16 * c0 + (r % 16) * c0 + c % c0


def load_2d(p, c0, descends=False):
    fractal, moved = 16 * c0, {}
    for i, r, c in product(range(p.repeat_times), range(16), range(c0)):
        s = p.start_index + i * (-p.src_stride if descends else p.src_stride)
        moved[i * (p.dst_gap + 1) * fractal + r * c0 + c] = s * fractal + (
            c * 16 + r if p.if_transpose else r * c0 + c
        )
    return moved


def load_2dv2(p, c0):
    first = (p.k_start_position * abs(p.src_stride) + p.m_start_position) * 16 * c0
    return {
        nz(*((c, r) if p.if_transpose else (r, c)), p.dst_stride, c0): first + nz(r, c, p.src_stride, c0)
        for c, r in product(range(c0 * p.k_step), range(16 * p.m_step))
    }


def load_transposed(p, c0):
    side, fractal, moved = max(16, c0), 16 * c0, {}

    def place(r, c):
        return (c // 8, r * 8 + c % 8) if c0 == 8 else (r // 16, r % 16 * c0 + c)

    for i, r, c in product(range(p.repeat_times), range(side), range(side)):
        (js, es), (jd, ed) = place(r, c), place(c, r)
        first = p.start_index + i * p.src_stride
        if hasattr(p, "src_frac_gap"):
            source = first + js * (p.src_frac_gap + 1)
        else:
            source = first * (side * side // fractal) + js
        moved[(i * (p.dst_gap + 1) + jd * (p.dst_frac_gap + 1)) * fractal + ed] = source * fractal + es
    return moved


def outputs(p):
    left, right, top, bottom = p.pad_list
    return (
        (p.l1_h + top + bottom - p.dilation_filter_h * (p.filter_h - 1) - 1) // p.stride_h + 1,
        (p.l1_w + left + right - p.dilation_filter_w * (p.filter_w - 1) - 1) // p.stride_w + 1,
    )


def img2col(p, c0, channels):
    """The virtual matrix, as a function of row and column."""
    high, wide = outputs(p)
    columns = [
        (first, min(c0, channels - first), y, x, c)
        for first in range(0, channels, c0)
        for y, x, c in product(range(p.filter_h), range(p.filter_w), range(min(c0, channels - first)))
    ]

    def element(m, k):
        if m >= high * wide or k >= len(columns):
            return UNDEFINED
        first, depth, y, x, c = columns[k]
        h = m // wide * p.stride_h - p.pad_list[2] + y * p.dilation_filter_h
        w = m % wide * p.stride_w - p.pad_list[0] + x * p.dilation_filter_w
        if not (0 <= h < p.l1_h and 0 <= w < p.l1_w):
            return PAD
        return first * p.l1_h * p.l1_w + (h * p.l1_w + w) * depth + c

    return element


def place_3dv2(m, k, rows, columns, c0, arch, to_l0b, en_transpose):
    if arch == 3510:
        stride = cd(columns if en_transpose else rows, 16)
        return nz(k, m, stride, c0) if to_l0b or en_transpose else nz(m, k, stride, c0)
    if to_l0b:
        return nz(k, m, cd(columns, 16), c0)
    return zz(k, m, cd(rows, 16) * 16 // c0, c0) if en_transpose else zz(m, k, cd(columns, c0), c0)


def load_3dv2(p, c0, arch, to_l0b, repeat=(1, 0, 0)):
    times, stride, mode = repeat
    element = img2col(p, c0, p.channel_size)
    rows = [p.m_start_pt + m for m in range(p.m_extension)]
    columns = [p.k_start_pt + k for k in range(p.k_extension)]
    if mode:
        columns = [k + c0 * j * stride * (2 if arch == 3002 else 1) for j in range(times) for k in columns]
    else:
        rows = [m + 16 * j * stride for j in range(times) for m in rows]
    return {
        place_3dv2(m, k, len(rows), len(columns), c0, arch, to_l0b, p.en_transpose): element(row, column)
        for (m, row), (k, column) in product(enumerate(rows), enumerate(columns))
    }


def load_3dv1(p, c0):
    element, moved = img2col(p, c0, (p.c1_index + p.repeat_time + 1) * c0), {}
    m0 = (p.left_top_h + p.pad_list[2]) // p.stride_h * outputs(p)[1] + (
        p.left_top_w + p.pad_list[0]
    ) // p.stride_w
    q0 = (p.c1_index * p.filter_h + p.fetch_filter_h) * p.filter_w + p.fetch_filter_w
    for i, r, c in product(range(p.repeat_time), range(16), range(c0)):
        if p.repeat_mode:
            moved[(i * p.jump_stride * 16 + r) * c0 + c] = element(m0 + 16 * i + r, q0 * c0 + c)
        else:
            moved[(i * 16 + r) * c0 + c] = element(m0 + r, (q0 + i) * c0 + c)
    return moved
