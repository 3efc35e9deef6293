"""The user's own copies, which stand in for the library's. They run on the cube core."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from npusim.api.dtypes import int8
from npusim.api.matmul.jobs import CopyIn, Tile
from npusim.api.tensor import GlobalAddress, LocalTensor
from npusim.program.operands import Operand
from npusim.runtime.memory.positions import TPosition


class DataCopyOutParams(Struct):
    """A tile in L0C: `c_burst_num` bands of 16 columns, each of `burst_len` blocks.

    `dst_stride` counts elements for ND, and blocks for NZ. `cur_m` and `cur_n` are the tile's indices.
    """

    quant_mode: int = 0
    c_burst_num: int = 0
    burst_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    ori_n_size: int = 0
    en_unit_flag: bool = False
    quant_scalar: int = 0
    cur_m: int = 0
    cur_n: int = 0
    cbuf_workspace_addr: int = 0


class MatmulCallBackFunc(NamedTuple):
    """Each also gets, last, the values of `set_user_def_info` and `set_self_define_data`. Tensors are int8.

    `data_copy_out(gm, l0c, params)` writes a tile. `copy_a1(l1, gm, row, column, m, k)` and
    `copy_b1(l1, gm, row, column, k, n)` fetch a block as NZ; `row` and `column` count base tiles.
    """

    data_copy_out: Callable[..., object] | None = None
    copy_a1: Callable[..., object] | None = None
    copy_b1: Callable[..., object] | None = None

    def copy_in(self, role: str, source: Operand, user_data: tuple[Any, Any]) -> CopyIn | None:
        function = {"A": self.copy_a1, "B": self.copy_b1}.get(role)
        if function is None:
            return None
        position, direction = (TPosition.A1, 1) if role == "A" else (TPosition.B1, -1)

        def copy(dst: Operand, indices: Tile, sizes: tuple[int, int]) -> None:
            places = *indices[::direction], *sizes[::direction]
            function(_as_bytes(dst, position), _pointer(source), *places, *user_data)

        return copy

    def copy_out(self, user_data: tuple[Any, Any]) -> Callable[..., object] | None:
        function = self.data_copy_out
        if function is None:
            return None
        return lambda dst, tile, params: function(
            _pointer(dst), _as_bytes(tile, TPosition.CO1), params, *user_data
        )


def _as_bytes(operand: Operand, position: TPosition) -> LocalTensor:
    return LocalTensor.over(operand.region, int8, position)[operand.address - operand.region.start]


def _pointer(operand: Operand) -> GlobalAddress:
    return GlobalAddress(operand.port, operand.address, operand.region)
