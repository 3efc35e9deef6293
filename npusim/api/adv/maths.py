"""Elementwise library calls, made from the rows of `npusim.isa.library.maths`. `count` defaults to all of src."""

from collections.abc import Callable

from npusim.api.adv.calls import REUSE, TMP, TYPED, run, tensors
from npusim.api.adv.params import SHARED
from npusim.api.declarations import cpp, cpp_text
from npusim.api.numeric import integer
from npusim.api.site import here
from npusim.api.tensor import LocalTensor
from npusim.api.vector.forms import named
from npusim.errors import InputError
from npusim.isa.library import maths
from npusim.isa.library.call import LIBRARY_OVERLAP
from npusim.isa.library.maths import FUNCTIONS, Elementwise
from npusim.isa.vector import overlap
from npusim.isa.vector.rounding import scalar_key

Value = LocalTensor | float
Scratch = LocalTensor | None

_SPELLINGS = {"swiglu": "SwiGLU", "geglu": "GeGLU", "reglu": "ReGlu"}
_TAIL = "{|, Local<uint8_t> temp_buffer}{|, uint32_t count}"
_PRECISION = "template <typename T, bool highPrecision = false, bool highPerformance = false>"

# Choices of algorithm. Results are correctly rounded under each, so Python never sees them.
ALGORITHMS = {
    "atan": "TAYLOR_EXPANSION, POLYNOMIAL_APPROXIMATION",
    "cos": "POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION",
    "sin": "POLYNOMIAL_APPROXIMATION, RADIAN_REDUCTION",
    "erf": "PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION",
    "tanh": "INTRINSIC, SUBSECTION_COMPENSATION",
    "power": "INTRINSIC, DOUBLE_FLOAT_TECH",
    "fmod": "NORMAL, ITERATION_COMPENSATION",
}


def cpp_name(name: str) -> str:
    return _SPELLINGS.get(name) or name.title().replace("_", "")


def _head(name: str, types: str = "typename T") -> str:
    """A call's template, result and name. This also declares the config that the template names."""
    title = cpp_name(name)
    config, constant = f"{title}Config", f"DEFAULT_{name.upper().replace('SIN_COS', 'SINCOS')}_CONFIG"
    if name in ALGORITHMS:
        rounds = "uint32_t iterationNum = FMOD_ITERATION_NUM_MAX; " * (name == "fmod")
        cpp_text(
            f"enum class {title}Algo {{ {ALGORITHMS[name]} }}; struct {config} {{ {title}Algo algo{{}}; {rounds}}}; "
            f"constexpr {config} {constant}{{}}, default{config}{{}};",
            header=SHARED,
        )
        return f"template <{types}, {REUSE}, const {config}& config = {constant}> void {title}"
    if FUNCTIONS[name].registers_only and name not in ("hypot", "where"):
        side = "int8_t scalarTensorIndex = 1; " * name.endswith(("ands", "ors"))
        cpp_text(f"struct {config} {{ {REUSE}; {side}}}; constexpr {config} {constant}{{}};")
        index = ", int scalarIndex = config.scalarTensorIndex" * bool(side)
        return f"template <const {config}& config = {constant}, {types}{index}> void {title}"
    return f"{_PRECISION if 'gelu' in name else f'template <{types}, {REUSE}>'} void {title}"


def _apply(
    name: str,
    count: int | None,
    scratch: Scratch,
    *values: Value,
    row: Elementwise | None = None,
    single: str = "",
    terms: int = 0,
) -> None:
    """`values` are the row's results and then its inputs. Of the tensor `single`, only the first element counts."""
    row = row or FUNCTIONS[name]
    given = dict(zip((*row.results, *row.inputs), values, strict=True))
    operands = {role: value for role, value in given.items() if isinstance(value, LocalTensor)}
    sources = [operands[role] for role in row.inputs if role in operands and role not in ("dst", single)]
    if not sources or any(role not in operands for role in row.results):
        raise InputError(f"{name} needs a LocalTensor for its result, and for at least one source")
    count = sources[0].get_size() if count is None else integer(count)
    dst = operands[row.results[0]]
    for source in sources:
        gap = overlap.gap(dst, count * dst.port.bits >> 3, source, count * source.port.bits >> 3)
        if gap is not None and (gap or not row.in_place):
            core, where = here()
            core.report(LIBRARY_OVERLAP, where, f"{name}: dst overlaps a source; give it a tensor of its own")
    ways = tuple(
        scalar_key(given[role]) if role not in operands else ... if role == single else None
        for role in row.inputs
    )
    run(name, maths.elementwise, (row, count, ways, terms), scratch, **operands)


def _unary(name: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        count: int | None = None,
        temp_buffer: Scratch = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(name, count, temp_buffer, dst, src)

    if name == "is_finite":
        signature = "template <typename T, typename U> void IsFinite(Local<U> dst, Local<T> src"
    elif FUNCTIONS[name].any_type:
        signature = f"{_head(name, 'typename T, typename U')}(Local<T> dst, Local<U> src"
    else:
        signature = f"{_head(name)}({tensors('dst src')}"
    return cpp(f"{signature}{_TAIL})")(named(call, name, f"Elementwise `{name}` of a tensor."))


def _binary(name: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src0: Value,
        src1: Value,
        count: int | None = None,
        temp_buffer: Scratch = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(name, count, temp_buffer, dst, src0, src1)

    other = "U" if FUNCTIONS[name].any_type else "T"
    sources = tensors("src0 src1", other)
    if name == "power":
        sources = f"{{{sources}|Local<T> src0, Prim<T> src1|Prim<T> src0, Local<T> src1}}"
    head = _head(name, "typename T" + ", typename U" * (other == "U"))
    summary = f"Elementwise `{name}` of two tensors, or of a tensor and a scalar."
    return cpp(f"{head}(Local<T> dst, {sources}{_TAIL})")(named(call, name, summary))


def _with_one_value(name: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor, src0: Value, src1: Value, count: int | None = None, scalar_index: int = 1
    ) -> None:
        both = isinstance(src0, LocalTensor) and isinstance(src1, LocalTensor)
        _apply(name, count, None, dst, src0, src1, single=f"src{scalar_index}" * both)

    head = _head(name, "typename T, typename U, typename S")
    summary = (
        f"`{name[:-1]}` with a scalar. Of two tensors, source `scalar_index` gives only its first element."
    )
    return cpp(f"{head}(Local<T> dst, const U& src0, const S& src1, uint32_t count)")(
        named(call, name, summary)
    )


def _with_scalar(name: str, signature: str, summary: str) -> Callable[..., None]:
    def call(
        dst: LocalTensor,
        src: LocalTensor,
        scalar: float,
        count: int | None = None,
        temp_buffer: Scratch = None,
        is_reuse_source: bool = False,
    ) -> None:
        _apply(name, count, temp_buffer, dst, *[dst] * (name == "axpy"), src, scalar)

    return cpp(signature)(named(call, name, summary))


cpp_text("constexpr uint32_t FMOD_ITERATION_NUM_MAX = 11;", header=SHARED)
_LIMITED = f"({tensors('dst src')}, {TMP}Prim<T> scalar, uint32_t count)"
clamp_max = _with_scalar(
    "clamp_max", f"{TYPED} void ClampMax{_LIMITED}", "The smaller of each element and `scalar`."
)
clamp_min = _with_scalar(
    "clamp_min", f"{TYPED} void ClampMin{_LIMITED}", "The larger of each element and `scalar`."
)
swish = _with_scalar(
    "swish",
    f"{TYPED} void Swish({tensors('dst src')}, uint32_t count, Prim<T> scalar)",
    "`src / (1 + exp(-scalar * src))`.",
)
axpy = _with_scalar(
    "axpy",
    f"template <typename T, typename U, {REUSE}> void Axpy(Local<T> dst, Local<U> src, Prim<U> scalar, "
    "Local<uint8_t> temp_buffer, uint32_t count)",
    "`dst += src * scalar`.",
)


@cpp(
    f"template <typename T, uint8_t taylorExpandLevel, {REUSE}> void Exp({tensors('dst src')}, {TMP}uint32_t count)"
)
def exp(
    dst: LocalTensor,
    src: LocalTensor,
    count: int | None = None,
    taylor_expand_level: int = 0,
    temp_buffer: Scratch = None,
    is_reuse_source: bool = False,
) -> None:
    """Elementwise `exp`. The result is correctly rounded at every `taylor_expand_level`."""
    terms = min(max(integer(taylor_expand_level), 0), 255)  # a uint8_t in C++
    _apply("exp", count, temp_buffer, dst, src, row=None if terms else maths.PLAIN_EXP, terms=terms)


@cpp(f"{TYPED} void SwiGLU({tensors('dst src0 src1')}, float beta{_TAIL})")
def swiglu(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    beta: float = 1.0,
    count: int | None = None,
    temp_buffer: Scratch = None,
) -> None:
    """`src0 * swish(src1, beta)`."""
    _apply("swiglu", count, temp_buffer, dst, src0, src1, beta)


@cpp(f"{_head('sin_cos')}({tensors('dst0 dst1 src')}, {TMP}uint32_t count)")
def sin_cos(
    dst0: LocalTensor,
    dst1: LocalTensor,
    src: LocalTensor,
    count: int | None = None,
    temp_buffer: Scratch = None,
) -> None:
    """The sines into dst0 and the cosines into dst1."""
    _apply("sin_cos", count, temp_buffer, dst0, dst1, src)


@cpp(f"{_head('fma')}({tensors('dst src0 src1 src2')}, {TMP}uint32_t count)")
def fma(
    dst: LocalTensor,
    src0: LocalTensor,
    src1: LocalTensor,
    src2: LocalTensor,
    count: int | None = None,
    temp_buffer: Scratch = None,
) -> None:
    """`src0 * src1 + src2`, rounded once."""
    _apply("fma", count, temp_buffer, dst, src0, src1, src2)


@cpp(
    _head("clamp", "typename T, typename U, typename S")
    + f"({tensors('dst src')}, const U& min, const S& max, uint32_t count)"
)
def clamp(dst: LocalTensor, src: LocalTensor, min: Value, max: Value, count: int | None = None) -> None:
    """Each element held between the limits; `max` wins where they cross, and NaN stays."""
    _apply("clamp", count, None, dst, src, min, max)


@cpp(
    "template <typename T, typename U, typename S, typename V> "
    "void Where(Local<T> dst, const U& src0, const S& src1, Local<V> condition, uint32_t count)"
)
def where(
    dst: LocalTensor, src0: Value, src1: Value, condition: LocalTensor, count: int | None = None
) -> None:
    """src0 where the condition holds, and src1 elsewhere."""
    _apply("where", count, None, dst, src0, src1, condition)


_MAKERS: dict[tuple[str, ...], Callable[[str], Callable[..., None]]] = {
    ("dst", "src"): _unary,
    ("dst", "src0", "src1"): _binary,
}
globals().update(
    {
        name: _with_one_value(name)
        if name.endswith(("ands", "ors"))
        else _MAKERS[row.results + row.inputs](name)
        for name, row in FUNCTIONS.items()
        if name not in globals()
    }
)
__all__ = list(FUNCTIONS)
