"""What the calls on a Matmul object have set so far, checked and turned into jobs for the cube core."""

from npusim.api.dtypes import element_of
from npusim.api.matmul.engine import CALL_ORDER, fits, l1_bytes
from npusim.api.matmul.enums import BatchMode, CubeFormat, IterateOrder
from npusim.api.matmul.jobs import Conversion, Job, Layout, Matrix, Output, view
from npusim.api.matmul.panels import goes_row_by_row
from npusim.api.matmul.sides import LINE, Side
from npusim.api.matmul.tiling import TCubeTiling
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.matmul.validity import (
    TILING_CAPACITY,
    TILING_FIELD,
    Input,
    Usage,
    faults,
    is_one_step,
    l0_buffers,
    l0c_buffers,
    sides_of,
)
from npusim.chip import Buffer
from npusim.isa.cube.conversions import CONVERSIONS
from npusim.isa.draft import ceil_div, round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.tensors.dtypes import DataType

TYPES = rule(
    "matmul-types",
    "dtype",
    "error",
    "A Matmul object's types do not go together, or a tensor has another type.",
)
ARGUMENT = rule(
    "matmul-argument", "range", "error", "An argument of a Matmul call is one that this object cannot take."
)
BATCH_CAPACITY = rule(
    "matmul-batch-capacity", "capacity", "error", "A batch that is to be loaded at once does not fit L1."
)


class Settings:
    def __init__(self, core: Core, types: dict[str, MatmulType], config: MatmulConfig) -> None:
        """`types` has the keys A, B, C and bias."""
        self._core, self.types, self.config = core, types, config
        self.dtypes = {role: element_of(given.dtype) for role, given in types.items()}
        self.tiling: TCubeTiling | None = None  # a private copy, which set_tail and set_org_shape change
        self.pitch_of_c = 0  # 0 stands for the tiling's n
        self.tensors: dict[str, Operand] = {}
        self.transposed = {"A": False, "B": False}
        self.quant: int | Operand | None = None
        self._accumulator = DataType.FP32 if self.dtypes["A"].is_float else DataType.INT32
        self._tiling_is_valid = False

    def adopt(self, where: Location, tiling: TCubeTiling) -> None:
        self.tiling, self.pitch_of_c = tiling.create_local(), 0
        a, b = (self._input(role, self.types[role].is_trans) for role in "AB")
        config = self.config
        usage = Usage(a, b, self.dtypes["bias"].bits // 8, config.do_multi_data_load, config.en_unit_flag)
        if self.types["C"].format == CubeFormat.NZ and self.dtypes["C"].bits == 8:
            usage = usage._replace(nz_bytes_out=True)
        chip = self._core.machine.chip
        found = faults(tiling, usage, chip)
        self._tiling_is_valid = not found
        if TILING_CAPACITY in found and a.element_bytes == b.element_bytes == 4:
            narrow = usage._replace(a=a._replace(element_bytes=2), b=b._replace(element_bytes=2))
            if not faults(tiling, narrow, chip):
                found[TILING_CAPACITY] += ". It would fit in float16; was the host tiler told DT_FLOAT?"
        for broken, message in found.items():
            self._core.report(broken, where, f"invalid TCubeTiling: {message}")

    def typed(self, where: Location, role: str, tensor: Operand) -> Operand:
        """The tensor as the type that the object was built with."""
        if tensor.port.dtype is not self.dtypes[role]:
            message = (
                f"this tensor is {tensor.port.dtype}, but the MatmulType of {role} is {self.dtypes[role]}; "
                "make the two agree"
            )
            self._core.report(TYPES, where, message)
        return view(tensor, 0, self.dtypes[role])

    def job(self, where: Location, dense: bool = False) -> Job | None:
        """The product as it stands; None, after a finding, if there can be none. `dense` ignores the pitches."""
        t = self.tiling
        if t is None:
            message = "this Matmul object has no tiling; give one to register_matmul or to init"
            self._core.report(CALL_ORDER, where, message)
            return None
        if missing := [f"set_tensor_{role.lower()}" for role in "AB" if role not in self.tensors]:
            self._core.report(CALL_ORDER, where, f"call {' and '.join(missing)} before this")
            return None
        if min(t.base_m, t.base_n, t.base_k) <= 0 or not self._has_sizes(where, t, dense):
            return None
        layout, conversion = self._layout(t), self._conversion(where)
        if layout is None or conversion is None:
            return None
        sm, sn, sk = t.single_core_m, t.single_core_n, t.single_core_k
        a = self._matrix(where, "A", layout.a, (sm, sk), (sm, sk) if dense else (t.m, t.k_a))
        b = self._matrix(where, "B", layout.b, (sn, sk), (sn, sk) if dense else (t.n, t.k_b))
        return Job(layout, a, b, self.tensors.get("bias"), conversion)

    def batch(
        self, where: Location, job: Job, counts: tuple[int, int], strides: tuple[int, int]
    ) -> list[Job]:
        """A job for each result."""
        results = max(counts)
        if min(counts) < 1 or results % min(counts):
            message = (
                f"batch_a is {counts[0]:,} and batch_b {counts[1]:,}; use counts from 1, where one "
                "divides the other"
            )
            self._core.report(ARGUMENT, where, message)
            return []
        layout, chip = job.layout, self._core.machine.chip
        of_a, of_b = (
            tuple(first._replace(offset=x * (stride or first.outer * first.k)) for x in range(count))
            for first, count, stride in zip((job.a, job.b), counts, strides, strict=True)
        )
        if self.config.batch_mode == BatchMode.BATCH_LESS_THAN_L1:
            whole = layout._replace(whole_batch=(of_a, of_b))
            if l1_bytes(whole) <= chip.capacity(Buffer.L1):
                layout = whole
            else:
                message = (
                    f"{counts[0]:,} of A and {counts[1]:,} of B take {l1_bytes(whole):,} B, but L1 has "
                    f"{chip.capacity(Buffer.L1):,} B; pass fewer to a call, or use "
                    "MatmulConfig(batch_mode=asc.BatchMode.BATCH_LARGE_THAN_L1)"
                )
                self._core.report(BATCH_CAPACITY, where, message)
        bias_stride = job.b.outer if self.config.is_bias_batch else 0
        return [
            Job(
                layout,
                of_a[z * counts[0] // results],
                of_b[z * counts[1] // results],
                job.bias and view(job.bias, z * bias_stride),
                job.conversion,
            )
            for z in range(results)
        ]

    def output(self, start: Operand, sequential: bool = False) -> Output:
        assert self.tiling is not None
        nz = self.types["C"].format == CubeFormat.NZ
        return Output(start, self.tiling.m, self.pitch_of_c or self.tiling.n, nz, sequential)

    def _input(self, role: str, transposed: bool) -> Input:
        return Input(self.dtypes[role].bits // 8, transposed, self.types[role].format == CubeFormat.NZ)

    def _has_sizes(self, where: Location, t: TCubeTiling, dense: bool) -> bool:
        needed = {"set_single_shape or set_tail": ["single_core_m", "single_core_n", "single_core_k"]}
        needed["set_org_shape"] = [] if self.pitch_of_c else ["n"]
        if not dense:
            a, b = (self._input(role, self.transposed[role]) for role in "AB")
            needed["set_org_shape"] += [
                "m" if a.transposed != a.nz else "k_a",
                "k_b" if b.transposed != b.nz else "n",
            ]
        causes = [
            f"{name} is {getattr(t, name):,}, but must be at least 1; check the tiling, and {call}"
            for call, names in needed.items()
            for name in dict.fromkeys(names)
            if getattr(t, name) < 1
        ]
        if causes:
            self._core.report(TILING_FIELD, where, "; also, ".join(causes))
        return not causes

    def _layout(self, t: TCubeTiling) -> Layout | None:
        config, order = self.config, self.config.iterate_order
        a, b = sides_of(t, *(self._input(role, self.transposed[role]) for role in "AB"))
        layout = Layout(
            a,
            b,
            (self.dtypes["A"], self.dtypes["B"], self._accumulator),
            k_tiles=ceil_div(t.single_core_k, t.base_k),
            n_first=(t.iterate_order if order == IterateOrder.UNDEF else order) == IterateOrder.ORDER_N,
            mdl=bool(config.do_multi_data_load),
            preload=config.do_mte2_preload,
            l0_buffers=l0_buffers(t),
            l0c_buffers=l0c_buffers(t, config.en_unit_flag),
            unit_flag=bool(config.en_unit_flag),
            bias=self.dtypes["bias"] if "bias" in self.tensors else None,
            per_column_quant=isinstance(self.quant, Operand),
        )
        chip = self._core.machine.chip
        if is_one_step(t) and not fits(layout, chip):
            layout = layout._replace(l0_buffers=1)
        if self._tiling_is_valid or fits(layout, chip):
            return layout
        # The tiling has its finding. Less buffering lets the run go on without a trail of others.
        layout = layout._replace(mdl=False, l0_buffers=1, l0c_buffers=1)
        for halvings in range(t.base_k.bit_length()):
            base_k = round_up(t.base_k >> halvings, a.lanes)
            a, b = (side._replace(base_k=base_k, depth=1) for side in (a, b))
            layout = layout._replace(a=a, b=b, k_tiles=ceil_div(t.single_core_k, base_k))
            if fits(layout, chip):
                return layout
        return None

    def _matrix(
        self, where: Location, role: str, side: Side, size: tuple[int, int], whole: tuple[int, int]
    ) -> Matrix:
        rows, columns = side.stored(*whole)
        if self.types[role].format == CubeFormat.NZ:
            return Matrix(self.tensors[role], *size, round_up(rows, LINE), nz=True)
        if goes_row_by_row(self._core.target.arch, columns) and not self.config.intrinsics_check:
            message = (
                f"the rows of {role} are {columns:,} elements apart, but one copy reaches 65,535; "
                "use MatmulConfig(intrinsics_check=True)"
            )
            self._core.report(ARGUMENT, where, message)
        return Matrix(self.tensors[role], *size, columns, nz=False)

    def _conversion(self, where: Location) -> Conversion | None:
        quant, types = self.quant, (self._accumulator, self.dtypes["C"])
        modes = {
            (way.scaled, way.per_column): mode for mode, way in CONVERSIONS.items() if types in way.types
        }
        mode = modes.get((quant is not None, isinstance(quant, Operand)))
        if mode is not None:
            return (
                Conversion(mode, per_column=quant)
                if isinstance(quant, Operand)
                else Conversion(mode, quant or 0)
            )
        fix = "choose another type for C"
        if modes:
            fix = (
                "call set_quant_scalar or set_quant_vector first"
                if quant is None
                else "set no quant parameter"
            )
        message = f"{self.dtypes['A']} products add up in {types[0]}, and C is {types[1]}; {fix}"
        self._core.report(TYPES, where, message)
        return None
