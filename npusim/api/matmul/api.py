"""`Matmul` and `register_matmul`, as a kernel calls them."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from npusim.api.matmul.caller import POSITION, Caller
from npusim.api.matmul.configs import MisreadConfig, refuse_unsupported
from npusim.api.matmul.engine import CALL_ORDER
from npusim.api.matmul.enums import LayoutMode, MatmulPolicy
from npusim.api.matmul.jobs import view
from npusim.api.matmul.messages import Client, Direct, Idle, Server
from npusim.api.matmul.settings import ARGUMENT, TYPES, Settings
from npusim.api.matmul.staging import Staging
from npusim.api.matmul.tiling import TCubeTiling
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.queues import TPipe
from npusim.api.site import here
from npusim.api.tensor import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npusim.chip import Buffer, CoreKind
from npusim.errors import InputError, Unsupported
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand
from npusim.runtime.core import WRONG_CORE
from npusim.tensors.dtypes import DataType

MISREAD_CONFIG = rule(
    "pyasc-matmul-config",
    "portability",
    "warning",
    "The real pyasc's `get_*_config` helpers give the Norm template, whatever they are asked for.",
)
_MOST_OBJECTS = 4
_ARCHITECTURES = (2201, 3510)


def _unsupported(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"npusim does not simulate Matmul.{name}")

    return refuse


class _Tiles:
    """What `iterate` gives. `@asc.jit` turns a `with` on it into a loop."""

    def __init__(self, advance: Callable[[], bool]) -> None:
        self._advance = advance

    def __iter__(self) -> Iterator[int]:
        number = 0
        while self._advance():
            yield number
            number += 1

    def _refuse(self, *_: object) -> NoReturn:
        raise InputError(
            "iterate() is a loop: write `with mm.iterate() as i:` in a function decorated with @asc.jit, "
            "or `for i in mm.iterate():` anywhere"
        )

    __enter__ = __exit__ = __bool__ = _refuse


class Matmul:
    """C = A x B + bias for one caller: a vector core in a mixed kernel, or the cube core in a cube-only one."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: MatmulPolicy | int | None = 0,
    ) -> None:
        core, where = here()
        types, config = {"A": a, "B": b, "C": c, "bias": bias or c}, matmul_config or MatmulConfig()
        for role, given in types.items():
            if not isinstance(given, MatmulType):
                raise InputError(f"Matmul takes an asc.adv.MatmulType for {role}, not {given!r}")
        if core.target.arch not in _ARCHITECTURES:
            raise Unsupported(
                f"npusim simulates adv.Matmul on the 910B, 910_93 and 950 families, not on {core.machine.chip.name}"
            )
        refuse_unsupported(types.values(), config, matmul_policy)
        if isinstance(config, MisreadConfig):
            core.report(MISREAD_CONFIG, where, f"{config.defect}; build a MatmulConfig yourself")
        self._core, self._settings = core, Settings(core, types, config)
        self._registered: Caller | None = None
        self._batch_counts: tuple[int, int] | None = None

    def init(self, tiling: TCubeTiling) -> None:
        """Check the tiling, and keep a copy."""
        _, where = here()
        if not isinstance(tiling, TCubeTiling):
            raise InputError(f"a Matmul object's tiling is an asc.adv.TCubeTiling, not {tiling!r}")
        self._settings.adopt(where, tiling)
        self._caller.restart()
        self._caller.line.post(where, "init")

    def set_tensor_a(self, tensor: BaseTensor, transpose: bool = False) -> None:
        """Also restarts the iteration, and drops what L1 holds of A."""
        self._set_input(here()[1], "A", tensor, transpose)

    def set_tensor_b(self, tensor: BaseTensor, transpose: bool = False) -> None:
        """Also restarts the iteration, and drops what L1 holds of B."""
        self._set_input(here()[1], "B", tensor, transpose)

    def set_bias(self, tensor: BaseTensor) -> None:
        """Element j is added to column j. The tiling needs `is_bias`."""
        _, where = here()
        tiling = self._settings.tiling
        if tiling is not None and not tiling.is_bias:
            message = "the tiling's is_bias is 0, so it leaves no room for a bias; set it, or call enable_bias(True)"
            self._core.report(ARGUMENT, where, message)
        self._settings.tensors["bias"] = self._settings.typed(where, "bias", _tensor(tensor))
        self._caller.restart()

    def disable_bias(self) -> None:
        self._settings.tensors.pop("bias", None)
        self._caller.restart()

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """Replace this caller's shape; -1 keeps a size."""
        sizes = {"single_core_m": tail_m, "single_core_n": tail_n, "single_core_k": tail_k}
        self._change_tiling(here()[1], {name: size for name, size in sizes.items() if size != -1})

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = None
    ) -> None:
        """Replace the whole matrices' sizes, which are the pitches. That of C is `org_kc`, or else `org_n`."""
        _, where = here()
        self._change_tiling(where, {"m": org_m, "n": org_n, "k_a": org_ka, "k_b": org_kb or org_ka})
        self._settings.pitch_of_c = int(org_kc or 0)
        self._caller.line.post(where, "set_org_shape")

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """Fixpipe's 64-bit parameter, for all columns."""
        self._settings.quant = quant_scalar

    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        """Fixpipe's parameter for each column of this caller."""
        _, where = here()
        port = _tensor(quant_vector).port
        if port.buffer is not Buffer.GM:
            self._core.report(
                POSITION, where, f"the quant vector is in {port.buffer.name}, but must be in GM"
            )
            return
        if port.bits != 64:
            self._core.report(TYPES, where, f"the quant vector is {port.dtype}, but must be uint64")
        self._settings.quant = view(quant_vector, 0, DataType.UINT64)

    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where `iterate(sync=False)` leaves its tiles."""
        self._caller.workspace = view(_tensor(addr))

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        """The counts for the cube-only form of `iterate_batch`."""
        self._batch_counts = (batch_a, batch_b)

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: BaseTensor | None = None
    ) -> _Tiles:
        """`with mm.iterate() as i:` computes one base tile into L0C for each turn of its body."""
        _, where = here()
        if local_c_matrix is not None:
            raise Unsupported("npusim does not simulate Matmul.iterate with local_c_matrix")
        caller, allowed = self._caller, self._serves(where, "iterate")
        return _Tiles(lambda: allowed and caller.advance(where, bool(en_partial_sum), bool(sync)))

    def get_tensor_c(
        self,
        tensor: BaseTensor | None = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: BaseTensor | None = None,
    ) -> GlobalTensor | None:
        """Write the current tile to its place in C, or with `en_sequential_write` densely to the tensor's start.

        With no tensor, after `iterate(sync=False)`, it gives the tile where it lies in the workspace.
        """
        _, where = here()
        if optional_tensor is not None:
            raise Unsupported("npusim does not simulate Matmul.get_tensor_c with optional_tensor")
        if isinstance(tensor, Operand):
            self._caller.take_tile(where, tensor, en_atomic, bool(en_sequential_write))
            return None
        parked, tile = self._caller.take_parked(where), GlobalTensor()
        if parked is not None:
            tile.set_global_buffer(
                GlobalAddress(parked.place.port, parked.place.address, parked.place.region)
            )
        return tile

    def async_get_tensor_c(self, c: LocalTensor) -> None:
        self._caller.take_tile(here()[1], _tensor(c), 0, True)

    def wait_get_tensor_c(self) -> None:
        """Nothing is left to wait for: `async_get_tensor_c` already holds the vector pipe back."""

    def iterate_all(
        self,
        tensor: BaseTensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Compute every tile, and write each to its place. `en_atomic`: 0 stores, 1 adds, 2 is max and 3 min."""
        _, where = here()
        if fake_msg:
            raise Unsupported("npusim does not simulate Matmul.iterate_all with fake_msg")
        if self._serves(where, "iterate_all"):
            reply = self._caller.run_all(where, _tensor(tensor), en_atomic, bool(sync))
            if wait_iterate_all:
                self._caller.replies.append(reply)

    def wait_iterate_all(self) -> None:
        self._wait(here()[1], "iterate_all")

    def iterate_batch(
        self,
        tensor: BaseTensor,
        batch_a: int | None = None,
        batch_b: int | None = None,
        en_sequential_write: bool = False,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool = False,
        en_atomic: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        """Multiply matrices that lie one after the other. Without counts, those of `set_batch_num` hold."""
        _, where = here()
        if isinstance(batch_a, bool):  # the cube-only form, by position
            en_partial_sum, en_atomic, batch_a = batch_a, batch_b or 0, None
        if en_partial_sum:
            raise Unsupported("npusim does not simulate Matmul.iterate_batch with en_partial_sum")
        counts = self._batch_counts if batch_a is None or batch_b is None else (batch_a, batch_b)
        if counts is None:
            self._core.report(CALL_ORDER, where, "pass batch_a and batch_b, or call set_batch_num first")
        elif self._settings.config.do_multi_data_load or self._settings.quant is not None:
            self._core.report(ARGUMENT, where, "a batch needs the Norm template, and no quant parameter")
        elif self._serves(where, "iterate_batch"):
            reply = self._caller.run_batch(
                where,
                _tensor(tensor),
                counts,
                (matrix_stride_a, matrix_stride_b),
                atomic=en_atomic,
                dense=bool(en_sequential_write),
                sync=bool(sync),
            )
            if wait_iterate_batch:
                self._caller.replies.append(reply)

    def wait_iterate_batch(self) -> None:
        self._wait(here()[1], "iterate_batch")

    def end(self) -> None:
        """Free the cube core and its buffers for another object or caller."""
        self._caller.end(here()[1])

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        if enable_hf32:
            raise Unsupported("npusim does not simulate Matmul.set_hf32")

    get_batch_tensor_c = _unsupported("get_batch_tensor_c")
    get_offset_c = _unsupported("get_offset_c")
    iterate_n_batch = _unsupported("iterate_n_batch")
    set_self_define_data = _unsupported("set_self_define_data")
    set_sparse_index = _unsupported("set_sparse_index")
    set_user_def_info = _unsupported("set_user_def_info")

    @property
    def _caller(self) -> Caller:
        if self._registered is None:
            raise InputError("this Matmul object is not registered; call asc.adv.register_matmul on it first")
        return self._registered

    def _set_input(self, where: Location, role: str, tensor: BaseTensor, transpose: bool) -> None:
        if isinstance(tensor, int | float):
            raise Unsupported(f"npusim does not simulate Matmul.set_tensor_{role.lower()} with a scalar")
        settings = self._settings
        if transpose and not settings.types[role].is_trans:
            self._core.report(ARGUMENT, where, f"transpose needs is_trans=True in the MatmulType of {role}")
        settings.tensors[role] = settings.typed(where, role, _tensor(tensor))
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

    def _serves(self, where: Location, call: str) -> bool:
        """An object whose types have a layout serves batches, and nothing else."""
        has_layout = any(self._settings.types[role].layout != LayoutMode.NONE for role in "AB")
        if has_layout != (call == "iterate_batch"):
            need = "no layout" if has_layout else "layout=asc.LayoutMode.NORMAL"
            self._core.report(ARGUMENT, where, f"{call} needs MatmulTypes with {need}")
            return False
        return True

    def _wait(self, where: Location, call: str) -> None:
        caller = self._caller
        if caller.replies:
            caller.line.wait(where, f"wait_{call}", caller.replies.popleft())
        elif isinstance(caller.line, Client):
            message = f"no reply is due, so this waits for ever; pass wait_{call}=True to {call}"
            self._core.report(CALL_ORDER, where, message)


def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: Matmul, tiling: TCubeTiling | None = None
) -> None:
    """Make the object usable. In a mixed kernel the cube core stays here to serve, and then leaves the kernel."""
    core, where = here()
    if not (isinstance(workspace, Operand) and isinstance(matmul, Matmul)):
        raise InputError(
            "register_matmul takes the TPipe, the workspace in GM, the Matmul object and its tiling"
        )
    kinds = core.machine.block_cores
    if kinds == (CoreKind.VECTOR,):
        message = (
            f"Matmul needs a cube core, and an {core.machine.kernel_type.name} launch has none; "
            "use kernel_type=asc.KernelType.MIX_AIC_1_2"
        )
        core.report(WRONG_CORE, where, message)
        core.leave()
    cube_only = len(kinds) == 1 or core.machine.matmul_cube_only
    if core.kind is CoreKind.CUBE and not cube_only:
        core.part(Server).serve(where)
        core.leave()
    line, staging = core.part(Idle if core.kind is CoreKind.VECTOR else Direct), None
    if not cube_only:
        line = client = core.part(Client)
        staging = Staging(client, where, workspace)
    line.objects.add(matmul)
    if len(line.objects) > _MOST_OBJECTS:
        message = (
            f"this is Matmul object {len(line.objects)}, but a kernel has at most {_MOST_OBJECTS}; reuse one"
        )
        core.report(CALL_ORDER, where, message)
    matmul._registered = Caller(matmul._settings, line, staging)
    if tiling is not None:
        matmul.init(tiling)


def _tensor(given: object) -> Operand:
    if not isinstance(given, Operand):
        raise InputError(f"a Matmul call takes a GlobalTensor or a LocalTensor here, not {given!r}")
    return given
