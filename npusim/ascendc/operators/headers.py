"""The headers of CANN that operator projects include. Most are other names for a few of npusim's."""

from functools import cache
from pathlib import Path

from npusim.ascendc.host.graph import FORMATS, GraphType
from npusim.ascendc.signatures import choices
from npusim.ascendc.toolchain.cache import digest, kept

HOME = Path(__file__).resolve().parent
# The values of ASCENDC_TPL_AIV_ONLY and its kin.
KERNEL_TYPES = {
    0: "AIV_ONLY", 1: "AIC_ONLY", 4: "MIX_AIV_1_0", 5: "MIX_AIC_1_0", 6: "MIX_AIC_1_1", 7: "MIX_AIC_1_2", 8: "AICORE",
    9: "VECTORCORE", 10: "MIX_AICORE", 11: "MIX_VECTOR_CORE",
}  # fmt: skip

_IN_THE_PRELUDE = """
    register/{op_def|op_def_registry|op_def_factory|op_config_registry|op_impl_registry|op_impl_kernel_registry}.h
    register/{device_op_impl_registry|op_ct_impl_registry}.h platform/{platform_info|platform_infos_def}.h
    exe_graph/runtime/{tiling_context|tiling_parse_context|infer_shape_context|infer_datatype_context}.h
    exe_graph/runtime/{infer_shape_range_context|extended_kernel_context|compute_node_info|runtime_attrs}.h
    exe_graph/runtime/{shape|storage_shape|storage_format|tensor|tensor_data|continuous_vector|tiling_data|range}.h
    runtime/{tiling_context|infer_shape_context|infer_datatype_context|storage_shape|shape}.h
    graph/{ge_error_codes|ascend_string|utils/type_utils}.h log/error_code.h
"""
_NAMES = {
    "npusim/op/system_log.h": """{toolchain/|}{slog|log_types}.h base/{alog_pub|dlog_pub|err_msg|log_types}.h
        {dlog_pub|alog_pub}.h utils/log/asc_cpu_log.h""",
    "npusim/op/log.h": "{op_common/|}log/log.h",
    "npusim/op/arithmetic.h": "{op_common/op_host/|op_host/|}util/math_util.h {op_common/|}op_kernel/math_util.h",
    "npusim/op/chip_sizes.h": """{op_common/op_host/|op_host/|}util/platform_util.h
        {op_common/|}op_kernel/platform_util.h""",
    "npusim/op/shape_helpers.h": """{op_common/op_host/|op_host/|}util/{shape|const}_util.h
        {op_common/op_host/|op_host/|}infershape_{elewise|broadcast}_util.h""",
    "npusim/op/prototype.h": "graph/{operator_reg|operator}.h",
    "npusim/op/template_keys.h": "{ascendc/host_api/|utils/|}tiling/template_argument.h",
    "tiling/platform/platform_ascendc.h": "platform/{platform_ascendc|soc_spec}.h",
}
_COMPLAINTS = {
    "VALUE": "value", "DTYPE": "dtype", "FORMAT": "format", "SHAPE": "shape", "SHAPEDIM": "rank", "SHAPESIZE": "size",
    "LISTSIZE": "length", "TENSORNUM": "number of tensors", "STRIDE": "stride",
}  # fmt: skip


def _macros(values: dict[str, object]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def _files() -> dict[str, str]:
    numbers: dict[str, object] = {it.name: it.value for it in GraphType}
    numbers |= {f"FORMAT_{name}": at for at, name in enumerate(FORMATS)}
    complaints: dict[str, object] = {}
    for kind, word in _COMPLAINTS.items():
        for ending, macro in (("", "WANTED"), ("_WITH_REASON", "REASON"), ("S_WITH_REASON", "REASON")):
            name = f"OP_LOGE_FOR_INVALID_{kind}{ending}(owner, ...)"
            complaints[name] = f'NPUSIM_LOG_{macro}("{word}", __VA_ARGS__)'
    texts = {"": _IN_THE_PRELUDE} | {f'#include "{ours}"\n': names for ours, names in _NAMES.items()}
    return {
        **{name: text for text, names in texts.items() for it in names.split() for name in choices(it)},
        "npusim/op/kernel_numbers.h": _macros(numbers),
        "npusim/op/complaints.h": _macros(complaints),
        "npusim/op/template_numbers.h": _macros(
            {f"C_{name}": value for name, value in numbers.items()}
            | {f"ASCENDC_TPL_{name}": value for value, name in KERNEL_TYPES.items()}
        ),
    }


def written(files: dict[str, str]) -> Path:
    """A folder that holds these files."""

    def write(draft: Path) -> None:
        for name, text in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(text, encoding="utf-8", errors="surrogateescape")

    return kept("operators", digest(sorted(files.items())), write)


@cache
def header_options() -> tuple[str, ...]:
    return "-isystem", str(HOME / "include"), "-isystem", str(written(_files()))
