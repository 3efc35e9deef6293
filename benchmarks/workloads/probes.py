"""Stand-ins for the vendor's tables of transfer rates, whose kernels are not published."""

import npusim
import npusim.asc as asc
from benchmarks.workloads.tensors import in_gm
from npusim.asc import TPosition

POSITIONS = {"ub": TPosition.VECCALC, "l1": TPosition.A1, "l0c": TPosition.CO1}


@asc.jit
def probe_kernel(x, source: asc.ConstExpr, target: asc.ConstExpr, count):
    own = in_gm(x)[asc.get_block_idx() * count :]
    local = asc.LocalTensor(asc.float32, POSITIONS[target if source == "gm" else source], 0, count)
    if source == "gm":
        asc.data_copy(local, own, count)
    elif source == "ub":
        asc.data_copy(own, local, count)
    else:
        asc.fixpipe(own, local, asc.FixpipeParamsV220(256, count // 256, count // 256, 256))


def probe(source, target, kib, *, blocks, **launch):
    """Each core makes one transfer of `kib` KiB, to or from data of its own."""
    kernel_type = asc.KernelType.AIV_ONLY if "ub" in (source, target) else asc.KernelType.AIC_ONLY
    x = npusim.empty((blocks, kib * 256), "float32")
    return npusim.estimate(
        probe_kernel, x, source, target, kib * 256, blocks=blocks, kernel_type=kernel_type, **launch
    )
