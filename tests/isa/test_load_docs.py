"""The manual's support table says what the code does."""

from pathlib import Path

from npusim.chip.architectures import ARCHITECTURES
from npusim.isa.load.support import LOADS

PAGE = Path(__file__).parents[2] / "docs" / "instructions" / "load-data.md"
FORMS = ("2D", "2Dv2", "Transpose", "TransposeV2", "3Dv1", "3Dv2", "Fill", "Image")
GROUPS = {
    "int4": "int4",
    "fp4": "float4_e2m1 float4_e1m2 float4_e2m1x2 float4_e1m2x2",
    "b8": "int8 uint8",
    "int8": "int8",
    "fp8": "float8 float8_e4m3fn float8_e5m2 hifloat8",
    "i16": "int16 uint16",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "b32": "int32 uint32 float32",
}


def grouped(types):
    left, groups = set(map(str, types)), []
    for group, members in GROUPS.items():
        if left >= set(members.split()):
            left -= set(members.split())
            groups.append(group)
    return ", ".join(groups + sorted(left))


def support_tables():
    lines = ["| Form | Architectures | Paths | Types |", "|---|---|---|---|"]
    for form in FORMS:
        rows = {}
        for arch in ARCHITECTURES:
            paths = {}
            for (source, target), types in LOADS[arch].forms.get(form, {}).items():
                name = target.name if form == "Fill" else f"{source.name}→{target.name}"
                paths.setdefault(grouped(types), []).append(name)
            for types, names in paths.items():
                rows.setdefault((", ".join(names), types), []).append(str(arch))
        lines += [
            f"| {form} | {', '.join(archs)} | {paths} | {types} |" for (paths, types), archs in rows.items()
        ]
    lines += ["", "| Register | Architectures |", "|---|---|"]
    for register in sorted({name for loads in LOADS.values() for name in loads.registers}):
        archs = [str(arch) for arch in ARCHITECTURES if register in LOADS[arch].registers]
        lines.append(f"| `{register}` | {', '.join(archs)} |")
    return "\n".join(lines)


def test_the_support_tables_are_current():
    page = PAGE.read_text(encoding="utf-8")
    assert page.partition("<!-- support -->")[2].partition("<!-- end -->")[0].strip() == support_tables()
