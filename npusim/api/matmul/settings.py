"""What the calls on a Matmul object have set so far, checked and turned into jobs for the cube core."""

from typing import Any

from npusim.api.dtypes import element_of
from npusim.api.matmul.callbacks import MatmulCallBackFunc
from npusim.api.matmul.cube import CALL_ORDER
from npusim.api.matmul.drains import reaches_ub
from npusim.api.matmul.enums import CubeFormat, MatmulPolicy
from npusim.api.matmul.inputs import SCALE_PAIRS, Size, index_size, matrix_at, scale_size
from npusim.api.matmul.jobs import Conversion, Feed, Job, Matrix, view
from npusim.api.matmul.layouts import Layouts
from npusim.api.matmul.outputs import SPLIT_M, SPLIT_N, Output
from npusim.api.matmul.panels import goes_row_by_row
from npusim.api.matmul.static import completed
from npusim.api.matmul.tiling import MatmulApiStaticTiling, TCubeTiling
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.matmul.validity import TILING_CAPACITY, TILING_FIELD, Input, Usage, faults, sides_of
from npusim.chip import Buffer
from npusim.isa.cube.conversions import CONVERSIONS
from npusim.isa.draft import BLOCK, ceil_div, round_up
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import Core
from npusim.runtime.memory.positions import position_buffers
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

_SETTERS = {
    "A": "set_tensor_a",
    "B": "set_tensor_b",
    "scale A": "set_tensor_scale_a",
    "scale B": "set_tensor_scale_b",
    "index": "set_sparse_index",
}
_PITCHED_BY_ROWS = (CubeFormat.NZ, CubeFormat.COLUMN_MAJOR)
_TABLE_TYPES = {"scale A": DataType.FP8E8M0, "scale B": DataType.FP8E8M0, "index": DataType.UINT8}


class Settings:
    def __init__(
        self,
        core: Core,
        types: dict[str, MatmulType],
        config: MatmulConfig | MatmulApiStaticTiling,
        policy: MatmulPolicy,
        callbacks: MatmulCallBackFunc,
    ) -> None:
        """`types` has the keys A, B, C and bias."""
        self.core, self.types, self.policy, self.callbacks = core, types, policy, callbacks
        self.static = config if isinstance(config, MatmulApiStaticTiling) else None
        self.config = config.cfg if isinstance(config, MatmulApiStaticTiling) else config
        self.dtypes = {role: element_of(given.dtype) for role, given in types.items()} | _TABLE_TYPES
        self.tiling: TCubeTiling | None = None  # a private copy, which set_tail and set_org_shape change
        self.pitch_of_c = 0  # 0 stands for the tiling's n
        self.tensors: dict[str, Operand] = {}
        self.transposed = {"A": False, "B": False}
        self.quant: int | Operand | None = None
        self.hf32: tuple[bool, bool] | None = None
        self.user_data: tuple[Any, Any] = (0, 0)  # for the callbacks
        self.sub_block = max(core.trace.sub_block, 0)
        self.accumulator = DataType.FP32 if self.dtypes["A"].is_float else DataType.INT32
        self._tiling_is_valid = False

    @property
    def shares_both(self) -> bool:
        return self.types["A"].ib_share and self.types["B"].ib_share

    def buffer_of(self, role: str) -> Buffer:
        """Where the type says that a matrix is."""
        return position_buffers(self.core.target.arch).get(self.types[role].position, Buffer.GM)

    def adopt(self, where: Location, tiling: TCubeTiling | None) -> None:
        """Take a tiling, which only an object with a static one can do without."""
        a, b = (self._input(role, self.types[role].is_trans) for role in "AB")
        config, chip = self.config, self.core.machine.chip
        if self.static is not None:
            tiling = completed(self.static, tiling, a, b, chip)
        if tiling is None:
            return
        self.tiling, self.pitch_of_c = tiling.create_local(), 0
        if self.static is not None:
            tiling.is_bias = 0  # a static tiling always allows a bias, and most never get one
        nz_bytes_out = self.types["C"].format == CubeFormat.NZ and self.dtypes["C"].bits == 8
        usage = Usage(
            a, b, self.dtypes["bias"].bits // 8, config.fetches_slabs, config.en_unit_flag, nz_bytes_out,
            config.do_special_mdl,
        )  # fmt: skip
        found = faults(tiling, usage, chip)
        self._tiling_is_valid = not found
        if TILING_CAPACITY in found and a.bits == b.bits == 32:
            narrow = usage._replace(a=a._replace(bits=16), b=b._replace(bits=16))
            if not faults(tiling, narrow, chip):
                found[TILING_CAPACITY] += ". It would fit in float16; was the host tiler told DT_FLOAT?"
        for broken, message in found.items():
            self.core.report(broken, where, f"invalid TCubeTiling: {message}")

    def typed(self, where: Location, role: str, tensor: Operand) -> Operand:
        """The tensor as the type that the object was built with."""
        if tensor.port.dtype is not self.dtypes[role]:
            message = (
                f"this tensor is {tensor.port.dtype}, but the MatmulType of {role} is {self.dtypes[role]}; "
                "make the two agree"
            )
            self.core.report(TYPES, where, message)
        return view(tensor, 0, SCALE_PAIRS if role.startswith("scale") else self.dtypes[role])

    def job(self, where: Location, dense: bool = False) -> Job | None:
        """The product as it stands; None, after a finding, if there can be none. `dense` ignores the pitches."""
        t = self.tiling
        if t is None:
            message = "this Matmul object has no tiling; give one to register_matmul or to init"
            self.core.report(CALL_ORDER, where, message)
            return None
        roles = ["A", "B", *(f"scale {role}" for role in "AB" if self.types[role].scale_format is not None)]
        roles += ["index"] if self.types["B"].is_sparse else []
        if missing := [_SETTERS[role] for role in roles if role not in self.tensors]:
            self.core.report(CALL_ORDER, where, f"call {' and '.join(missing)} before this")
            return None
        if min(t.base_m, t.base_n, t.base_k) <= 0 or not self._has_sizes(where, t, dense):
            return None
        layouts = Layouts(t, self.config, self.core)
        sides = sides_of(t, *(self._input(role, self.transposed[role]) for role in "AB"))
        layout = layouts.layout(
            sides,
            {role: self.tensors[role].port for role in roles},
            self.accumulator,
            bias=self.dtypes["bias"] if "bias" in self.tensors else None,
            per_column_quant=isinstance(self.quant, Operand),
            own_l0c=self.buffer_of("C") is Buffer.L0C,
            is_valid=self._tiling_is_valid,
        )
        conversion = self._conversion(where)
        if layout is None or conversion is None:
            return None
        matrices = tuple(self._matrix(where, t, feed, dense) for feed in layout.feeds)
        job = Job(
            layout,
            matrices,
            self.tensors.get("bias"),
            conversion,
            layouts.schedule(layout, self.policy),
            self.hf32,
            self._column_unit(layout.feeds[1], matrices[1]),
            self.callbacks.copy_out(self.user_data),
        )
        shared = [role for role in "AB" if self.types[role].ib_share]
        return layouts.sharing(job, shared[0]) if len(shared) == 1 and not dense else job

    def output(self, start: Operand, sequential: bool = False) -> Output:
        assert self.tiling is not None
        stored_as, split = self.types["C"].format, 0
        if start.port.buffer is Buffer.UB and self.shares_both and len(self.core.machine.block_cores) > 2:
            split = SPLIT_N if self.policy == MatmulPolicy.SplitNMatmulPolicy else SPLIT_M
        return Output(
            start,
            self.tiling.m,
            self.pitch_of_c or self.tiling.n,
            stored_as,
            sequential,
            channel_split=bool(self.config.is_enable_channel_split) and stored_as == CubeFormat.NZ,
            sub_block=self.sub_block,
            split=split,
        )

    def _input(self, role: str, transposed: bool) -> Input:
        given = self.types[role]
        return Input(
            self.dtypes[role].bits,
            transposed,
            given.format == CubeFormat.NZ,
            self.buffer_of(role),
            given.format in (CubeFormat.VECTOR, CubeFormat.SCALAR),
            given.scale_format is not None,
            given.is_sparse,
        )

    def _has_sizes(self, where: Location, t: TCubeTiling, dense: bool) -> bool:
        needed = {"set_single_shape or set_tail": ["single_core_m", "single_core_n", "single_core_k"]}
        needed["set_org_shape"] = [] if self.pitch_of_c else ["n"]
        if not dense:
            a, b = (self.transposed[role] != (self.types[role].format in _PITCHED_BY_ROWS) for role in "AB")
            needed["set_org_shape"] += ["m" if a else "k_a", "k_b" if b else "n"]
        causes = [
            f"{name} is {getattr(t, name):,}, but must be at least 1; check the tiling, and {call}"
            for call, names in needed.items()
            for name in dict.fromkeys(names)
            if getattr(t, name) < 1
        ]
        if causes:
            self.core.report(TILING_FIELD, where, "; also, ".join(causes))
        return not causes

    def _matrix(self, where: Location, t: TCubeTiling, feed: Feed, dense: bool) -> Matrix:
        role, side, arch = feed.role, feed.side, self.core.target.arch
        tensor, given = self.tensors[role], self.types["AB"[feed.axis]]
        size: Size = ((t.single_core_m, t.single_core_n)[feed.axis], t.single_core_k)
        whole: Size = (t.n, t.k_b) if feed.axis else (t.m, t.k_a)
        from_ub = tensor.port.buffer is Buffer.UB and reaches_ub(arch)
        keeps_pitch = self.config.fetches_slabs and reaches_ub(arch)
        if dense or from_ub or (tensor.port.buffer is Buffer.L1 and not keeps_pitch):
            whole = size
        if given.is_sparse:
            size, whole = (size[0], ceil_div(size[1], 2)), (whole[0], ceil_div(whole[1], 2))
        if role == "index":
            return matrix_at(tensor, side, CubeFormat.NZ, index_size(size), index_size(whole))
        if side.is_table:
            runs_along_k = self.transposed[role] == (role == "scale B")
            as_nd = CubeFormat.COLUMN_MAJOR if runs_along_k else CubeFormat.ND
            stored_as = CubeFormat.NZ if given.scale_format == CubeFormat.NZ else as_nd
            return matrix_at(tensor, side, stored_as, scale_size(size), scale_size(whole))
        matrix = matrix_at(tensor, side, given.format, size, whole)
        if from_ub and not matrix.nz:
            matrix = matrix._replace(pitch=round_up(matrix.pitch, side.lanes))
        self.check_pitch(where, role, matrix)
        return matrix._replace(copy_in=self.callbacks.copy_in(role, tensor, self.user_data))

    def check_pitch(self, where: Location, role: str, matrix: Matrix) -> None:
        bits = matrix.start.port.bits
        if matrix.nz:
            return
        if goes_row_by_row(self.core.target.arch, matrix.pitch * min(bits, 8) // 8):
            if not self.config.intrinsics_check:
                message = (
                    f"the rows of {role} are {matrix.pitch:,} elements apart, but one copy reaches 65,535; "
                    "turn on intrinsics_check in the MatmulConfig"
                )
                self.core.report(ARGUMENT, where, message)
        elif bits == 4 and matrix.pitch % 2:
            message = (
                f"the rows of {role} have {matrix.pitch:,} elements of 4 bits; pad them to an even number"
            )
            self.core.report(ARGUMENT, where, message)

    def _column_unit(self, b: Feed, matrix: Matrix) -> int:
        """ND_ALIGN pads a row with the zeros that ND to NZ adds to B and the bias, as far as there are any."""
        if (
            self.types["C"].format != CubeFormat.ND_ALIGN
            or not b.side.k_is_rows
            or matrix.nz
            or matrix.by_columns
        ):
            return 1
        roles = ("B", "C", "bias") if "bias" in self.tensors else ("B", "C")
        return min(16, *(8 * BLOCK // self.dtypes[role].bits for role in roles))

    def _conversion(self, where: Location) -> Conversion | None:
        quant, types, arch = self.quant, (self.accumulator, self.dtypes["C"]), self.core.target.arch
        modes = {
            (way.scaled, way.per_column): mode
            for mode, way in reversed(CONVERSIONS.items())
            if types in way.types and way.only_on in (None, arch)
        }
        mode, relu = modes.get((quant is not None, isinstance(quant, Operand))), self.config.enable_relu
        if mode is not None:
            scalar, per_column = (0, quant) if isinstance(quant, Operand) else (quant or 0, None)
            return Conversion(mode, scalar, per_column, relu)
        fix = "choose another type for C"
        if modes:
            fix = (
                "call set_quant_scalar or set_quant_vector first"
                if quant is None
                else "set no quant parameter"
            )
        message = f"{self.dtypes['A']} products add up in {types[0]}, and C is {types[1]}; {fix}"
        self.core.report(TYPES, where, message)
        return None
