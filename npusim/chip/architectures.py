"""What all parts of an architecture share, and no chip file can change."""

from collections.abc import Mapping
from typing import NamedTuple

from npusim.chip.hardware import CoreKind, Pipe
from npusim.errors import InputError


class Architecture(NamedTuple):
    reference_part: str
    pipes: Mapping[CoreKind, tuple[Pipe, ...]]
    flag_ids: int = 8
    pipes_documented: bool = True
    borrows_tables_of: int | None = None  # where nothing is published, its nearest relative

    # Synchronisation
    vector_pipe_orders_itself: bool = False
    unit_flags: bool = False
    mutexes: bool = False
    scalar_atomics: bool = False
    ssbuffer_bytes: int = 0
    software_barrier_only: bool = False
    cross_core_wait_per_pipe: bool = False  # it then has mode 4 too

    # Copies
    copies_any_width: bool = False  # NZ to ND and the vector unit's Copy take 1 and 8 B elements too
    extended_padding: bool = False  # compact mode, signed 64-bit strides, and a tail that takes padding_value
    pads_8_byte_types: bool = True
    pads_with_raw_value: bool = True
    pad_register: bool = False
    forwards_ub_to_l1: bool = False  # through GM and the cube core
    software_nd2nz_differs: bool = False

    # The cube
    a_is_nz: bool = False  # in L0A; else Zz
    has_bias_table: bool = False
    can_disable_gemv: bool = False
    can_align_k: bool = False
    sparse_products: bool = False
    block_scales: bool = False  # the cube multiplies MX formats
    fixpipe_shifts_first: bool = False
    fixpipe_only_narrow_nz_into_l1: bool = False
    extended_fixpipe: bool = False  # it takes FixpipeParamsArch3510
    fixpipe_chooses_ub: bool = False  # by its configuration's is_to_ub
    matmul_library: bool = False

    # The vector unit
    more_vector_types: bool = False  # compare and select take int32, and rearranging takes any width
    reduce_writes_masked_groups: bool = False
    rejects_empty_mask: bool = False
    vector_copy: bool = True
    sorts_pairs: bool = True
    flushes_subnormals: bool = False  # in exp, ln, roots and divisions
    scalar_finishes_sum: bool = False
    malloc_padding: int = 32  # bytes that aclrtMalloc adds after rounding up to a block
    library_on_registers: bool = False  # high-level calls keep their temporaries there, not in UB

    # The control register
    saturates: bool = False  # by default, float16 and bfloat16 results are never infinite or NaN
    saturation_switch: bool = False
    counter_mode: bool = True
    count_form_keeps_mask: bool = False  # elsewhere such a call ends by resetting the mask and its mode
    control_register: bool = False  # init_soc_state resets it, and HF32 with it

    # The vendor's checker
    checker_knows_2dv2: bool = False
    checker_knows_3dv1: bool = False
    checker_lets_image_go_anywhere: bool = False
    checker_sees_fill_blocks: bool = False
    checker_sees_copy_extents: bool = False
    checker_sees_vector_copy_extents: bool = False

    @property
    def vectors_per_cube(self) -> int:
        return 1 if CoreKind.FUSED in self.pipes else 2


def _all_but(*missing: Pipe) -> tuple[Pipe, ...]:
    return tuple(pipe for pipe in Pipe if pipe not in missing)


_VECTOR = (Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3)

_1001 = Architecture(
    "910A",
    {CoreKind.FUSED: _all_but(Pipe.FIX)},
    flag_ids=4,
    counter_mode=False,
    saturates=True,
    software_barrier_only=True,
    rejects_empty_mask=True,
    vector_copy=False,
    sorts_pairs=False,
    checker_knows_3dv1=True,
)
_2201 = Architecture(
    "910B1",
    {CoreKind.CUBE: _all_but(Pipe.V), CoreKind.VECTOR: _VECTOR},
    unit_flags=True,
    pads_with_raw_value=False,
    pad_register=True,
    forwards_ub_to_l1=True,
    software_nd2nz_differs=True,
    has_bias_table=True,
    can_align_k=True,
    sparse_products=True,
    saturation_switch=True,
    fixpipe_shifts_first=True,
    fixpipe_only_narrow_nz_into_l1=True,
    matmul_library=True,
    scalar_finishes_sum=True,
    checker_sees_fill_blocks=True,
    checker_sees_copy_extents=True,
    checker_sees_vector_copy_extents=True,
)
_3002 = Architecture(
    "310B1",
    {CoreKind.FUSED: tuple(Pipe)},
    software_barrier_only=True,
    saturates=True,
    pads_8_byte_types=False,
    has_bias_table=True,
)
# What 3510 has, and its relative 5102 is taken to have.
_LATEST = Architecture(
    "",
    {},
    vector_pipe_orders_itself=True,
    control_register=True,
    count_form_keeps_mask=True,
    unit_flags=True,
    copies_any_width=True,
    extended_padding=True,
    pad_register=True,
    software_nd2nz_differs=True,
    a_is_nz=True,
    has_bias_table=True,
    can_disable_gemv=True,
    block_scales=True,
    extended_fixpipe=True,
    library_on_registers=True,
    malloc_padding=0,
    checker_knows_2dv2=True,
)

ARCHITECTURES = {
    1001: _1001,
    2002: _1001._replace(
        reference_part="310P3", flag_ids=8, counter_mode=True, checker_sees_copy_extents=True
    ),
    2201: _2201,
    3002: _3002,
    3102: _3002._replace(
        reference_part="610Lite",
        pipes_documented=False,
        borrows_tables_of=3002,
        software_barrier_only=False,
        checker_knows_2dv2=True,
    ),
    3510: _LATEST._replace(
        reference_part="950PR_9589",
        pipes={CoreKind.CUBE: _all_but(Pipe.V, Pipe.MTE3), CoreKind.VECTOR: _VECTOR},
        mutexes=True,
        scalar_atomics=True,
        ssbuffer_bytes=3072,
        cross_core_wait_per_pipe=True,
        fixpipe_chooses_ub=True,
        matmul_library=True,
        more_vector_types=True,
        flushes_subnormals=True,
        reduce_writes_masked_groups=True,
        checker_lets_image_go_anywhere=True,
        checker_sees_copy_extents=True,
        checker_sees_vector_copy_extents=True,
    ),
    5102: _LATEST._replace(
        reference_part="MC62CM12AA",
        pipes={CoreKind.FUSED: tuple(Pipe)},
        pipes_documented=False,
        borrows_tables_of=3510,
    ),
}


def known_arch(spelling: object) -> int:
    """The architecture number written as `spelling`; raises InputError if there is none."""
    for arch in ARCHITECTURES:
        if str(spelling).strip() == str(arch):
            return arch
    raise InputError(f"unknown architecture {spelling!r}; known are {', '.join(map(str, ARCHITECTURES))}")
