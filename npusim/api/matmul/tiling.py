"""The structs that tell a Matmul object how to cut up its matrices."""

from functools import partial
from typing import Any

from npusim.api.declarations import cpp, cpp_struct, cpp_text
from npusim.api.dtypes import int32
from npusim.api.matmul.types import MatmulConfig
from npusim.api.structs import Field, Struct

HEADER = "matmul"
method = partial(cpp, header=HEADER)


class TCubeTiling(Struct):
    """`m`, `n`, `k_a` and `k_b` are the whole matrices, `single_core_*` one caller's part, and `base_*` one Mmad.

    `depth_*` counts the base tiles that L1 holds, and `step_*` those of one group. Every field starts at 0.
    """

    used_core_num = Field(int32, 0)
    m = Field(int32, 0)
    n = Field(int32, 0)
    k_a = Field(int32, 0)
    k_b = Field(int32, 0)
    single_core_m = Field(int32, 0)
    single_core_n = Field(int32, 0)
    single_core_k = Field(int32, 0)
    base_m = Field(int32, 0)
    base_n = Field(int32, 0)
    base_k = Field(int32, 0)
    depth_a1 = Field(int32, 0)
    depth_b1 = Field(int32, 0)
    step_m = Field(int32, 0)
    step_n = Field(int32, 0)
    is_bias = Field(int32, 0)
    trans_length = Field(int32, 0)
    iterate_order = Field(int32, 0)
    share_mode = Field(int32, 0)
    share_l1_size = Field(int32, 0)
    share_l0c_size = Field(int32, 0)
    share_ub_size = Field(int32, 0)
    batch_m = Field(int32, 0)
    batch_n = Field(int32, 0)
    single_batch_m = Field(int32, 0)
    single_batch_n = Field(int32, 0)
    step_k_a = Field(int32, 0)
    step_k_b = Field(int32, 0)
    depth_a_l1_cache_ub = Field(int32, 0)
    depth_b_l1_cache_ub = Field(int32, 0)
    db_l0a = Field(int32, 0)
    db_l0b = Field(int32, 0)
    db_l0c = Field(int32, 0)
    a_layout_info_b = Field(int32, 0)
    a_layout_info_s = Field(int32, 0)
    a_layout_info_n = Field(int32, 0)
    a_layout_info_g = Field(int32, 0)
    a_layout_info_d = Field(int32, 0)
    b_layout_info_b = Field(int32, 0)
    b_layout_info_s = Field(int32, 0)
    b_layout_info_n = Field(int32, 0)
    b_layout_info_g = Field(int32, 0)
    b_layout_info_d = Field(int32, 0)
    c_layout_info_b = Field(int32, 0)
    c_layout_info_s1 = Field(int32, 0)
    c_layout_info_n = Field(int32, 0)
    c_layout_info_g = Field(int32, 0)
    c_layout_info_s2 = Field(int32, 0)
    batch_num = Field(int32, 0)
    mx_type_para = Field(int32, 0)


CPP_FIELDS = """
    usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 stepM stepN isBias
    transLength iterateOrder shareMode shareL1Size shareL0CSize shareUbSize batchM batchN singleBatchM singleBatchN
    stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A dbL0B dbL0C
    ALayoutInfoB ALayoutInfoS ALayoutInfoN ALayoutInfoG ALayoutInfoD
    BLayoutInfoB BLayoutInfoS BLayoutInfoN BLayoutInfoG BLayoutInfoD
    CLayoutInfoB CLayoutInfoS1 CLayoutInfoN CLayoutInfoG CLayoutInfoS2 BatchNum mxTypePara
""".split()  # noqa: SIM905
# Hosts know it as tiling data, with accessors. One struct serves both sides, since the bytes are the same.
cpp_struct(
    TCubeTiling,
    f"int32_t {', '.join(CPP_FIELDS)}",
    members=" ".join(
        f"void set_{name}(int32_t value) {{ {name} = value; }} int32_t get_{name}() const {{ return {name}; }}"
        for name in CPP_FIELDS
    )
    + """
    size_t GetDataSize() const { return sizeof *this; }
    void SaveToBuffer(void* buffer, size_t room) const
    { std::memcpy(buffer, this, room < sizeof *this ? room : sizeof *this); }
    """,
    header="library",
    namespace="AscendC::tiling",
)
for _namespace, _header in (("", "library"), ("AscendC", "library"), ("optiling", "matmul_host")):
    cpp_text("using TCubeTiling = ::AscendC::tiling::TCubeTiling;", header=_header, namespace=_namespace)

UNFIXED = -1
_STATIC_FIELDS = [name for name in TCubeTiling.struct_fields if not name.endswith(("batch_m", "batch_n"))]
_StaticFields: Any = type("StaticFields", (Struct,), {name: Field(int32, UNFIXED) for name in _STATIC_FIELDS})


class MatmulApiStaticTiling(_StaticFields):  # type: ignore[misc]
    """A configuration, `cfg`, with a tiling fixed at compile time. A field at -1 is left to the run."""

    cfg = MatmulConfig()
