"""`Matmul` and `register_matmul`, as a kernel calls them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from npusim.api.matmul.batches import Batch
from npusim.api.matmul.callbacks import MatmulCallBackFunc
from npusim.api.matmul.caller import Parked
from npusim.api.matmul.configs import MisreadConfig, refuse_unsupported
from npusim.api.matmul.cube import CALL_ORDER
from npusim.api.matmul.enums import LayoutMode, MatmulPolicy
from npusim.api.matmul.jobs import view
from npusim.api.matmul.messages import Client, Server
from npusim.api.matmul.setters import Setters, operand_of
from npusim.api.matmul.settings import ARGUMENT, Settings
from npusim.api.matmul.tiling import MatmulApiStaticTiling, TCubeTiling, method
from npusim.api.matmul.types import MatmulConfig, MatmulType
from npusim.api.queues import TPipe
from npusim.api.site import here
from npusim.api.tensor import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from npusim.errors import InputError, Unsupported
from npusim.program.findings import Location, rule
from npusim.program.operands import Operand

MISREAD_CONFIG = rule(
    "pyasc-matmul-config",
    "portability",
    "warning",
    "The real pyasc's `get_*_config` helpers give the Norm template, whatever they are asked for.",
)


class MatrixOffset(NamedTuple):
    """A tile's first element in C, its indices, and its size."""

    offset: int
    row: int
    col: int
    height: int
    width: int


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


class Matmul(Setters):
    """C = A x B + bias for one caller: a vector core in a mixed kernel, or the cube core in a cube-only one."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | MatmulApiStaticTiling | None = None,
        matmul_policy: MatmulPolicy | int | None = 0,
        callbacks: MatmulCallBackFunc | None = None,
    ) -> None:
        core, where = here()
        types, config = {"A": a, "B": b, "C": c, "bias": bias or c}, matmul_config or MatmulConfig()
        for role, given in types.items():
            if not isinstance(given, MatmulType):
                raise InputError(f"Matmul takes an asc.adv.MatmulType for {role}, not {given!r}")
        if not core.target.features.matmul_library:
            raise Unsupported(
                f"npusim simulates adv.Matmul on the 910B, 910_93 and 950 families, not on {core.machine.chip.name}"
            )
        settings = Settings(
            core, types, config, MatmulPolicy(matmul_policy or 0), callbacks or MatmulCallBackFunc()
        )
        refuse_unsupported(types.values(), settings.config)
        if isinstance(settings.config, MisreadConfig):
            core.report(MISREAD_CONFIG, where, f"{settings.config.defect}; build a MatmulConfig yourself")
        super().__init__(settings)

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: BaseTensor | None = None
    ) -> _Tiles:
        """`with mm.iterate() as i:` computes one base tile into L0C for each turn of its body."""
        _, where = here()
        caller, allowed = self._caller, self._serves(where, "iterate")
        into = None if local_c_matrix is None else view(operand_of(local_c_matrix))
        return _Tiles(lambda: allowed and caller.advance(where, bool(en_partial_sum), bool(sync), into))

    @method("""
        template <bool sync = true> bool Iterate(bool enPartialSum = false);
        template <bool sync = true, typename T> bool Iterate(bool enPartialSum, Local<T> into);
    """)
    def _iterate_once(self, en_partial_sum: bool, sync: bool, into: BaseTensor | None = None) -> bool:
        return next(iter(self.iterate(en_partial_sum, sync, into)), None) is not None

    def get_offset_c(self) -> MatrixOffset:
        """Where the tile that was computed last belongs."""
        job, step = self._caller.job, self._caller.step
        if job is None or step is None:
            self._core.report(CALL_ORDER, here()[1], "there is no tile; call get_offset_c inside iterate")
            return MatrixOffset(0, 0, 0, 0, 0)
        window = job.window(step.tiles[0])
        first, _ = self._settings.output(view(job.a.start, 0, self._settings.dtypes["C"])).place(window)
        return MatrixOffset(first, *step.tiles[0], *window[2:])

    @method("""
        template <bool sync = true> void GetTensorC(Global<DstT> tensor, {|Local<DstT> optionalTensor,}
            uint8_t enAtomic = 0, bool enSequentialWrite = false);
    """)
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
        `optional_tensor`, in UB, gets a copy of what was written to GM.
        """
        _, where = here()
        if not isinstance(tensor, Operand):
            return _in_workspace(self._caller.take_parked(where))
        self._caller.take_tile(where, tensor, en_atomic, bool(en_sequential_write))
        if optional_tensor is not None:
            self._caller.copy_to_ub(where, operand_of(optional_tensor), tensor)
        return None

    @method("""
        template <bool sync = true, bool doPad = false> void GetTensorC(Local<DstT> c, uint8_t enAtomic = 0,
            bool enSequentialWrite = false, uint32_t = 0, uint32_t = 0, uint32_t = 0, uint32_t = 0);
    """)
    def _get_local_tensor_c(
        self, c: LocalTensor, en_atomic: int, en_sequential_write: bool, do_pad: bool
    ) -> None:
        if do_pad:
            raise Unsupported("GetTensorC with doPad")
        self.get_tensor_c(c, en_atomic, en_sequential_write)

    @method("void AsyncGetTensorC(Local<DstT> c)")
    def async_get_tensor_c(self, c: LocalTensor) -> None:
        self._caller.take_tile(here()[1], operand_of(c), 0, True)

    @method("void WaitGetTensorC()")
    def wait_get_tensor_c(self) -> None:
        """Nothing is left to wait for: `async_get_tensor_c` already holds the vector pipe back."""

    @method("""
        template <bool sync = true> void IterateAll(Tensor<DstT> tensor, uint8_t enAtomic = 0,
            bool enSequentialWrite = false, bool waitIterateAll = false, bool fakeMsg = false);
    """)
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
        if not self._serves(where, "iterate_all"):
            return
        caller = self._caller
        if fake_msg:
            reply = caller.pass_turn(where, bool(sync))
        else:
            reply = caller.run_all(
                where, operand_of(tensor), en_atomic, bool(en_sequential_write), bool(sync)
            )
        if wait_iterate_all:
            caller.replies.append(reply)

    @method("void WaitIterateAll()")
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
        elif batch := self._batch(where, counts, (matrix_stride_a, matrix_stride_b)):
            reply = self._caller.run_batch(
                where,
                batch,
                operand_of(tensor),
                atomic=en_atomic,
                dense=bool(en_sequential_write),
                sync=bool(sync),
            )
            if wait_iterate_batch:
                self._caller.replies.append(reply)

    @method("""
        template <bool sync = true, bool waitIterateBatch = false> void IterateNBatch(uint32_t batchLoop,
            uint32_t batchA, uint32_t batchB, bool enSequentialWrite, uint32_t matrixStrideA = 0,
            uint32_t matrixStrideB = 0, uint32_t matrixStrideC = 0);
    """)
    def iterate_n_batch(
        self,
        batch_loop: int,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool = False,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """`batch_loop` batches, one after the other, into the buffer of `set_workspace`."""
        _, where = here()
        if not self._settings.config.is_n_batch:
            self._core.report(ARGUMENT, where, "iterate_n_batch needs is_n_batch in the configuration")
        if batch := self._batch(where, (batch_a, batch_b), (matrix_stride_a, matrix_stride_b)):
            caller = self._caller
            reply = caller.run_batches(where, batch, batch_loop)
            if sync:
                caller.channel.wait(where, "iterate_n_batch", reply)
            elif wait_iterate_batch:
                caller.replies.append(reply)

    @method("""
        template <bool sync = true> void {GetBatchTensorC|GetBatchC}(Local<DstT> c, uint32_t, uint32_t,
            bool = false);
    """)
    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> GlobalTensor | None:
        """The next batch of `iterate_n_batch(sync=False)`: into a tensor in UB, or where it lies in the workspace."""
        _, where = here()
        tensor = next((given for given in (*args, *kwargs.values()) if isinstance(given, Operand)), None)
        if tensor is None:
            return _in_workspace(self._caller.take_parked(where))
        self._caller.receive_parked(where, tensor)
        return None

    @method("void WaitIterateBatch()")
    def wait_iterate_batch(self) -> None:
        self._wait(here()[1], "iterate_batch")

    @method("void End()")
    def end(self) -> None:
        """Free the cube core and its buffers for another object or caller."""
        self._caller.end(here()[1])

    def _batch(self, where: Location, counts: tuple[int, int], strides: tuple[int, int]) -> Batch | None:
        settings = self._settings
        if settings.config.fetches_slabs or settings.quant is not None:
            self._core.report(ARGUMENT, where, "a batch needs the Norm template, and no quant parameter")
        elif self._serves(where, "iterate_batch") and settings.job(where, dense=True) is not None:
            return Batch(settings, where, counts, strides)
        return None

    def _serves(self, where: Location, call: str) -> bool:
        """An object whose types have a layout serves batches, and nothing else."""
        has_layout = any(self._settings.types[role].layout != LayoutMode.NONE for role in "AB")
        if has_layout != (call == "iterate_batch"):
            need = "no layout" if has_layout else "a layout, such as LayoutMode.NORMAL"
            self._core.report(ARGUMENT, where, f"{call} needs MatmulTypes with {need}")
            return False
        return True

    def _wait(self, where: Location, call: str) -> None:
        caller = self._caller
        if caller.replies:
            caller.channel.wait(where, f"wait_{call}", caller.replies.popleft())
        elif isinstance(caller.channel, Client):
            message = f"no reply is due, so this waits for ever; turn on wait_{call} in the call of {call}"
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
    if not matmul.enrol(workspace, core.machine.matmul_cube_only):
        core.part(Server).serve(where)
        core.leave()
    if tiling is not None or matmul._settings.static is not None:
        matmul.init(tiling)


def _in_workspace(parked: Parked | None) -> GlobalTensor:
    tensor = GlobalTensor()
    if parked is not None:
        tensor.set_global_buffer(GlobalAddress(parked.place.port, parked.place.address, parked.place.region))
    return tensor
