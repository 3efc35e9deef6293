"""The calls on a Matmul object that say what it is to compute."""

from typing import Any

from npusim.api.matmul.caller import Caller
from npusim.api.matmul.cube import CALL_ORDER
from npusim.api.matmul.inputs import Constant
from npusim.api.matmul.jobs import view
from npusim.api.matmul.registration import enrol
from npusim.api.matmul.settings import ARGUMENT, TYPES, Settings
from npusim.api.matmul.tiling import TCubeTiling, method
from npusim.api.matmul.transport import POSITION
from npusim.api.site import here
from npusim.api.tensor import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npusim.chip import Buffer
from npusim.errors import InputError, Unsupported
from npusim.isa.cube.mmad import set_hf32
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.tensors.dtypes import DataType

UNDECLARED_TRANSPOSE = rule(
    "matmul-undeclared-transpose",
    "range",
    "warning",
    "A 16-bit input is transposed though its type does not say so. The manual forbids that, but it works on chips.",
)


class Setters:
    def __init__(self, settings: Settings) -> None:
        self._core, self._settings = settings.core, settings
        self._registered: Caller | None = None
        self._batch_counts: tuple[int, int] | None = None

    def enrol(self, workspace: Operand | None, cube_only: bool) -> bool:
        """Make the object usable. False on a cube core that is to serve its vector cores instead."""
        self._registered = enrol(here()[1], self._settings, workspace, cube_only)
        return self._registered is not None

    def _quit(self) -> None:
        """Let the cube core leave `register_matmul`. In C++ the end of that call's scope does this."""
        self._caller.channel.quit(here()[1])

    def init(self, tiling: TCubeTiling | None) -> None:
        """Check the tiling, and keep a copy. An object with a static tiling needs none."""
        _, where = here()
        if not isinstance(tiling, TCubeTiling) and (tiling is not None or self._settings.static is None):
            raise InputError(f"a Matmul object's tiling is an asc.adv.TCubeTiling, not {tiling!r}")
        self._settings.adopt(where, tiling)
        self._caller.restart()
        self._caller.channel.post(where, "init")

    @method("void SetTensorA(Tensor<SrcAT> tensor, bool transpose = false); void SetTensorA(SrcAT tensor)")
    def set_tensor_a(self, tensor: BaseTensor | float, transpose: bool = False) -> None:
        """Also restarts the iteration, and drops what L1 holds of A. A number stands for every element."""
        self._set_input(here()[1], "A", tensor, transpose)

    @method("void SetTensorB(Tensor<SrcBT> tensor, bool transpose = false); void SetTensorB(SrcBT tensor)")
    def set_tensor_b(self, tensor: BaseTensor | float, transpose: bool = False) -> None:
        """Also restarts the iteration, and drops what L1 holds of B."""
        self._set_input(here()[1], "B", tensor, transpose)

    @method("template <typename T> void SetTensorScaleA(Tensor<T> tensor, bool transpose = false)")
    def set_tensor_scale_a(self, tensor: BaseTensor, transpose: bool = False) -> None:
        """The MX scales of A: m rows of k / 32, or transposed, k / 64 rows of m pairs."""
        self._set_table(here()[1], "scale A", tensor, transpose)

    @method("template <typename T> void SetTensorScaleB(Tensor<T> tensor, bool transpose = true)")
    def set_tensor_scale_b(self, tensor: BaseTensor, transpose: bool = True) -> None:
        """The MX scales of B: transposed, n rows of k / 32; or else k / 64 rows of n pairs."""
        self._set_table(here()[1], "scale B", tensor, transpose)

    @method("void SetSparseIndex(Global<uint8_t> indexGlobal)")
    def set_sparse_index(self, index_global: GlobalTensor) -> None:
        """Where the elements of a sparse B belong: 2 bits for each, as NZ with fractals of 16 rows by 8 B."""
        self._set_table(here()[1], "index", index_global, False)

    @method("void SetBias(Tensor<BiasT> tensor)")
    def set_bias(self, tensor: BaseTensor) -> None:
        """Element j is added to column j. The tiling needs `is_bias`."""
        _, where = here()
        tiling = self._settings.tiling
        if not self._settings.config.enable_set_bias:
            self._core.report(
                ARGUMENT, where, "the configuration's enable_set_bias is off, so no bias is added"
            )
            return
        if tiling is not None and not tiling.is_bias:
            message = "the tiling's is_bias is 0, so it leaves no room for a bias; set it, or call enable_bias(True)"
            self._core.report(ARGUMENT, where, message)
        self._settings.tensors["bias"] = self._settings.typed(where, "bias", operand_of(tensor))
        self._caller.restart()

    @method("void DisableBias()")
    def disable_bias(self) -> None:
        self._settings.tensors.pop("bias", None)
        self._caller.restart()

    @method("void SetTail(int tailM = -1, int tailN = -1, int tailK = -1)")
    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """Replace this caller's shape; -1 keeps a size."""
        sizes = {"single_core_m": tail_m, "single_core_n": tail_n, "single_core_k": tail_k}
        self._change_tiling(here()[1], {name: size for name, size in sizes.items() if size != -1})

    @method("void SetSingleShape(int singleM, int singleN, int singleK)")
    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    @method("void SetOrgShape(int orgM, int orgN, int orgKa{|, int orgKb, int orgKc = 0})")
    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = None
    ) -> None:
        """Replace the whole matrices' sizes, which are the pitches. That of C is `org_kc`, or else `org_n`."""
        _, where = here()
        self._change_tiling(where, {"m": org_m, "n": org_n, "k_a": org_ka, "k_b": org_kb or org_ka})
        self._settings.pitch_of_c = int(org_kc or 0)
        self._caller.channel.post(where, "set_org_shape")

    @method("void SetQuantScalar(uint64_t quantScalar)")
    def set_quant_scalar(self, quant_scalar: int) -> None:
        """Fixpipe's 64-bit parameter, for all columns."""
        self._settings.quant = quant_scalar

    @method("void SetQuantVector(Tensor<uint64_t> quantVector)")
    def set_quant_vector(self, quant_vector: BaseTensor) -> None:
        """Fixpipe's parameter for each column of this caller."""
        _, where = here()
        port = operand_of(quant_vector).port
        if port.buffer not in (Buffer.GM, Buffer.L1):
            self._core.report(
                POSITION, where, f"the quant vector is in {port.buffer.name}, but must be in GM or L1"
            )
            return
        if port.bits != 64:
            self._core.report(TYPES, where, f"the quant vector is {port.dtype}, but must be uint64")
        self._settings.quant = view(quant_vector, 0, DataType.UINT64)

    @method("template <typename T> void SetWorkspace({Global<T> addr|const T* addr, int size})")
    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where `iterate(sync=False)` and `iterate_n_batch` leave their results."""
        self._caller.workspace = view(operand_of(addr))

    @method("void SetLocalWorkspace(Local<uint8_t> tmpBuffer)")
    def set_local_workspace(self, tmp_buffer: LocalTensor) -> None:
        """Not needed: these chips convert formats while they copy, with no scratch space in UB."""

    @method("void SetHF32(bool enableHF32 = false, int32_t transMode = 0)")
    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        """Round float32 inputs to HF32; `trans_mode` 1 is that of `set_hf32_trans_mode`."""
        self._settings.hf32 = (bool(enable_hf32), bool(trans_mode))
        set_hf32(*here(), on=bool(enable_hf32), ties_to_zero=bool(trans_mode))  # it outlives the object

    @method("""
        void SetAntiQuantScalar(SrcAT offset, SrcAT scale);
        void SetAntiQuantVector(Local<SrcAT> offset, Local<SrcAT> scale);
    """)
    def _set_anti_quant(self, offset: object, scale: object) -> None:
        raise Unsupported("Matmul's dequantisation of B, which only the 310P has,")

    @method("void SetUserDefInfo(uint64_t tilingPtr)")
    def set_user_def_info(self, tiling_ptr: Any) -> None:
        """The last argument but one of the callbacks."""
        self._settings.user_data = (tiling_ptr, self._settings.user_data[1])

    @method("void SetSelfDefineData(uint64_t dataPtr)")
    def set_self_define_data(self, data_ptr: Any) -> None:
        """The last argument of the callbacks."""
        self._settings.user_data = (self._settings.user_data[0], data_ptr)

    @method("void SetSubBlockIdx(uint8_t subBlockIdx)")
    def set_sub_block_idx(self, sub_block_idx: int) -> None:
        """On a cube core that makes its own calls, the vector core whose UB gets a result."""
        self._settings.sub_block = int(sub_block_idx)

    @method("uint8_t GetSubBlockIdx()")
    def get_sub_block_idx(self) -> int:
        return self._settings.sub_block

    @method("void SetBatchNum(int32_t batchA, int32_t batchB)")
    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        """The counts for the cube-only form of `iterate_batch`."""
        self._batch_counts = (batch_a, batch_b)

    @property
    def _caller(self) -> Caller:
        if self._registered is None:
            raise InputError("this Matmul object is not registered; call register_matmul on it first")
        return self._registered

    def _set_input(self, where: Location, role: str, tensor: BaseTensor | float, transpose: bool) -> None:
        settings = self._settings
        if transpose and not settings.types[role].is_trans:
            broken = UNDECLARED_TRANSPOSE if settings.dtypes[role].bits == 16 else ARGUMENT
            self._core.report(
                broken, where, f"transpose needs is_trans to be true in the MatmulType of {role}"
            )
        if isinstance(tensor, int | float):
            settings.tensors[role] = Constant(where, settings.dtypes[role], tensor)
        else:
            settings.tensors[role] = settings.typed(where, role, operand_of(tensor))
        settings.transposed[role] = bool(transpose)
        self._caller.restart()

    def _set_table(self, where: Location, role: str, tensor: BaseTensor, transpose: bool) -> None:
        settings, matrix = self._settings, "A" if role == "scale A" else "B"
        given = settings.types[matrix]
        if not (given.is_sparse if role == "index" else given.scale_format is not None):
            self._core.report(
                TYPES, where, f"the MatmulType of {matrix} has no {role.split()[0]}; declare one"
            )
            return
        if transpose and not given.scale_is_trans:
            self._core.report(ARGUMENT, where, f"the MatmulType of {matrix} does not allow transposed scales")
        settings.tensors[role] = settings.typed(where, role, operand_of(tensor))
        settings.transposed[role] = bool(transpose)
        self._caller.restart()

    def _change_tiling(self, where: Location, fields: dict[str, int]) -> None:
        if self._settings.tiling is None:
            self._core.report(
                CALL_ORDER, where, "init would undo this call; give the object its tiling first"
            )
            return
        for name, value in fields.items():
            setattr(self._settings.tiling, name, value)


def operand_of(given: object) -> Operand:
    if not isinstance(given, Operand):
        raise InputError(f"a Matmul call takes a GlobalTensor or a LocalTensor here, not {given!r}")
    return given
