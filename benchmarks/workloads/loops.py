"""One core repeating one thing, with no flags or barriers inside the loop."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm, in_ub
from npusim.asc import HardEvent, TPosition

PANEL = 131072  # float16 elements in 256 KiB


@asc.jit
def vector_kernel(body: asc.ConstExpr):
    body()


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def cube_kernel(source, target, body: asc.ConstExpr):
    body(in_gm(source), in_gm(target), asc.LocalTensor(asc.float16, TPosition.A1, 0, PANEL))


def then(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)


def bank_adds(src0, src1, dst, src0_block_stride=1, *, shrink=1, **launch):
    """1,000 float32 adds of 64 repeats, with operands at these byte addresses."""

    def body():
        z, x, y = in_ub(asc.float32, (dst, src0, src1), 4096)
        params = asc.BinaryRepeatParams(1, src0_block_stride, 1, 8, 8, 8)
        for _ in range(1000 // shrink):
            asc.add(z, x, y, 64, 64, params)

    return npusim.estimate(vector_kernel, body, **launch)


def elementwise(name, *, shrink=1, **launch):
    """10,000 calls on 256 float16 elements. "transcendental" is exp, then ln, sqrt and rsqrt in place."""

    def body():
        x, y, z = in_ub(asc.float16, (0, 512, 1024), 256)
        for _ in range(10_000 // shrink):
            if name == "transcendental":
                asc.exp(z, x, 256)
                for function in (asc.ln, asc.sqrt, asc.rsqrt):
                    function(z, z, 256)
            else:
                getattr(asc, name)(z, x, y, 256)

    return npusim.estimate(vector_kernel, body, **launch)


def scalar_chain(**launch):
    """A million dependent multiply-adds. Plain arithmetic issues nothing, so the model cannot see it."""

    def body():
        value = 1.0
        for _ in range(1_000_000):
            value = value * 0.5 + 1.0

    return npusim.estimate(vector_kernel, body, **launch)


def gm_to_l1(*, shrink=1, **launch):
    def body(source, target, l1):
        for panel in range(1280 // shrink):
            asc.data_copy(l1, source[panel * PANEL :], PANEL)

    return _on_cube(body, 1280 // shrink, "float16", launch)


def l1_to_l0a(*, shrink=1, **launch):
    def body(source, target, l1):
        l0 = asc.LocalTensor(asc.float16, TPosition.A2, 0, 8192)
        asc.data_copy(l1, source, PANEL // shrink)
        then(HardEvent.MTE2_MTE1)
        for load in range(20480 // shrink):
            asc.load_data(l0, l1[load % (16 // shrink) * 8192 :], asc.LoadData2DParams(0, 32, 1))
        asc.data_copy(target, l1, PANEL // shrink)

    return _on_cube(body, 1, "float16", launch)


def l0c_to_gm(*, shrink=1, **launch):
    def body(source, target, l1):
        a, b = (asc.LocalTensor(asc.float16, position, 0, 16384) for position in (TPosition.A2, TPosition.B2))
        c = asc.LocalTensor(asc.float32, TPosition.CO1, 0, 16384)
        for start in (0, 16384):
            asc.data_copy(l1[start:], source[start:], asc.Nd2NzParams(1, 128, 128, 0, 128, 128, 1, 0))
        then(HardEvent.MTE2_MTE1)
        asc.load_data(a, l1, asc.LoadData2DParams(0, 64, 1))
        asc.load_data(b, l1[16384:], asc.LoadData2DParams(0, 64, 1))
        then(HardEvent.MTE1_M)
        asc.mmad(
            c, a, b, asc.MmadParams(128, 128, 128, unit_flag=0, cmatrix_source=False, cmatrix_init_val=True)
        )
        then(HardEvent.M_FIX)
        for _ in range(1280 // shrink):
            asc.fixpipe(target, c, asc.FixpipeParamsV220(128, 128, 128, 128))

    return _on_cube(body, 1, "float32", launch)


def _on_cube(body, panels, out, launch):
    source, target = npusim.empty((panels, PANEL), "float16"), npusim.empty((PANEL,), out)
    return npusim.estimate(cube_kernel, source, target, body, **launch)
