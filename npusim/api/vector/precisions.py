"""The precision settings that the 950's C++ calls take."""

from npusim.api.declarations import cpp_text

# Every one of these settings gives the correctly rounded result, so Python is told only whether subnormals stay.
_ONE_ULP = "PRECISION_1ULP_FTZ_TRUE, PRECISION_1ULP_FTZ_FALSE"
_ROOTS = f"FAST_INVERSE, {_ONE_ULP}, PRECISION_0ULP_FTZ_FALSE"
PRECISIONS = {
    "Exp": _ONE_ULP,
    "Ln": _ONE_ULP,
    "Reciprocal": _ONE_ULP,
    "Sqrt": _ROOTS,
    "Rsqrt": _ROOTS,
    "Div": f"DIFF_COMPENSATION, {_ONE_ULP}, PRECISION_0ULP_FTZ_TRUE, PRECISION_0ULP_FTZ_FALSE",
}
for _call, _choices in PRECISIONS.items():
    _keeping = (it for it in _choices.split(", ") if it.endswith(("FTZ_FALSE", "FAST_INVERSE")))
    cpp_text(f"""
enum class {_call}Algo {{ INTRINSIC, {_choices} }};
struct {_call}Config {{
    {_call}Algo algo = {_call}Algo::INTRINSIC;
    bool npusim_keeps = {" || ".join(f"algo == {_call}Algo::{it}" for it in _keeping)};
}};
constexpr {_call}Config DEFAULT_{_call.upper()}_CONFIG;
""")
