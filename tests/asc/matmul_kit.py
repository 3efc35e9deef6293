"""What the Matmul tests share: one kernel that hands a ready object to a test's own steps."""

from types import SimpleNamespace

import numpy as np

import npusim
import npusim.asc as asc
from npusim.program.plan import port

GM, UB, ND, NZ = asc.TPosition.GM, asc.TPosition.VECCALC, asc.CubeFormat.ND, asc.CubeFormat.NZ
MDL = {"do_norm": False, "do_multi_data_load": True}
WORKSPACE = np.zeros(16 << 20, np.uint8)


def numbers(shape, dtype=np.float16, seed=0):
    """Small whole numbers, so that every sum is exact."""
    return np.random.default_rng([seed, *np.atleast_1d(shape)]).integers(-3, 4, shape).astype(dtype)


def times(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def to_nz(matrix, lanes=None):
    lanes = lanes or 32 // matrix.itemsize
    padded = np.pad(matrix, ((0, -len(matrix) % 16), (0, -matrix.shape[1] % lanes)))
    return padded.reshape(len(padded), -1, lanes).transpose(1, 0, 2).copy()


def tiling_of(m, n, k, base=(32, 32, 32), **fields):
    """As scripts build one by hand: depth 1, and the steps along K and the db fields left at 0."""
    sizes = dict(m=m, n=n, k_a=k, k_b=k, single_core_m=m, single_core_n=n, single_core_k=k)  # noqa: C408
    sizes |= dict(zip(("base_m", "base_n", "base_k"), base, strict=True))
    ones = dict.fromkeys(("used_core_num", "depth_a1", "depth_b1", "step_m", "step_n"), 1)
    return asc.adv.TCubeTiling(**sizes | ones | fields)


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def kernel(a, b, c, bias, extra, workspace, tiling, case: asc.ConstExpr):
    t = SimpleNamespace(a=in_gm(a), b=in_gm(b), c=in_gm(c), bias=in_gm(bias), extra=in_gm(extra))
    t.pipe, t.tiling, t.workspace = asc.TPipe(), tiling, workspace
    t.types = {}
    for name in ("a", "b", "c", "bias"):
        plain = {"position": GM, "format": ND, "dtype": getattr(t, name).dtype}
        t.types[name] = asc.adv.MatmulType(**plain | case.types.get(name, {}))
    mm = asc.adv.Matmul(**t.types, matmul_config=case.config, **case.more)
    asc.adv.register_matmul(t.pipe, workspace, mm, tiling)
    if asc.get_block_idx() < tiling.used_core_num:
        case.steps(mm, t)


def set_inputs(mm, t):
    mm.set_tensor_a(t.a, t.types["a"].is_trans)
    mm.set_tensor_b(t.b, t.types["b"].is_trans)
    if t.tiling.is_bias:
        mm.set_bias(t.bias)


def all_at_once(mm, t):
    set_inputs(mm, t)
    mm.iterate_all(t.c)
    mm.end()


def launch(a, b, c, tiling, steps=all_at_once, *, bias=None, extra=None, types=None, config=None, **options):
    if isinstance(config, dict | None):
        config = asc.adv.MatmulConfig(**config or {})
    more = {name: options.pop(name) for name in ("matmul_policy", "callbacks") if name in options}
    case = SimpleNamespace(steps=steps, types=types or {}, config=config, more=more)
    bias, extra = (np.zeros(8, c.dtype) if given is None else given for given in (bias, extra))
    workspace = options.pop("workspace", WORKSPACE)
    return npusim.simulate(kernel, a, b, c, bias, extra, workspace, tiling, case, **options)


def operands(m, n, k, dtype=np.float16):
    result = np.int32 if dtype == np.int8 else np.float32
    return numbers((m, k), dtype), numbers((k, n), dtype, seed=1), np.zeros((m, n), result)


def tile_by_tile(mm, t):
    set_inputs(mm, t)
    for _ in mm.iterate():
        mm.get_tensor_c(t.c)
    mm.end()


def retyped(tensor, dtype):
    """The same bytes of GM as another type."""
    address = asc.GlobalAddress(port(tensor.port.buffer, dtype.element), tensor.address, tensor.region)
    return in_gm(address)


def ub_tensor(t, dtype, count):
    buffer = asc.TBuf(UB)
    t.pipe.init_buffer(buffer, count * dtype.sizeof())
    return buffer.get(dtype)


def assert_clean(run):
    assert not run.findings, "\n".join(map(str, run.findings))
