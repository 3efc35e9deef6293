"""One load in a real kernel."""

import numpy as np

import npusim
import npusim.asc as asc
from npusim.chip.architectures import ARCHITECTURES
from npusim.runtime.host import hosting
from npusim.runtime.options import Options

ROOMY = 16384  # elements


def launch(kernel, *args, arch=2201, portability=False):
    # These kernels are closures, which pyasc refuses.
    with hosting(options=Options(portability=portability, ignore=["pyasc-refuses"])):
        chip = ARCHITECTURES[arch].reference_part
        return npusim.simulate(asc.jit(kernel), *args, chip=chip, kernel_type=asc.KernelType.AIC_ONLY)


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def run_load(
    params, arch=2201, dtype="float16", dst="A2", src="A1", *, setup=None, src_dtype=None, **options
):
    """`dst` and `src` are a position, or (position, elements[, byte address]). `setup` runs before the load."""
    dst, src = ((spec, ROOMY) if isinstance(spec, str) else spec for spec in (dst, src))

    def tensor(gm, name, position, elements, address=0):
        if position == "GM":
            return in_gm(gm)
        return asc.LocalTensor(asc.DataType(name), asc.TPosition[position], address, elements)

    def kernel(gm):
        if setup is not None:
            setup()
        target = tensor(gm, dtype, *dst)
        if isinstance(params, asc.InitConstValueParams):
            asc.init_const_value(target, params)
        elif isinstance(params, asc.LoadImageToLocalParams):
            asc.load_image_to_local(target, params)
        else:
            transposes = isinstance(params, asc.LoadData2dTransposeParams | asc.LoadData2dTransposeParamsV2)
            call = asc.load_data_with_transpose if transposes else asc.load_data
            call(target, tensor(gm, src_dtype or dtype, *src), params)
        asc.init_soc_state()

    gm = npusim.RawTensorData(npusim.DataType.of(dtype), (src[1],)) if src[0] == "GM" else np.zeros(1)
    return launch(kernel, gm, arch=arch, **options)


def rules(run):
    return {finding.rule for finding in run.findings}


def vendor_rule(run):
    (verdict,) = {finding.vendor_rule for finding in run.findings} - {None} or {None}
    return verdict
