"""An operator's kernel, compiled for one tiling key and one set of dtypes."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from npusim.ascendc.arguments import cpp_type
from npusim.ascendc.errors import CompileError
from npusim.ascendc.host.graph import FORMATS, element_with, type_name
from npusim.ascendc.operators.calls import Call
from npusim.ascendc.operators.definition import Definition, socs_of
from npusim.ascendc.operators.fields import declarations, plain_name
from npusim.ascendc.operators.headers import KERNEL_TYPES
from npusim.ascendc.operators.keys import INPUTS, OUTPUTS, Choices, TemplateKeys, key_in, keys_in, stated_type
from npusim.ascendc.operators.project import Project, code_of, snake_name
from npusim.ascendc.toolchain.includes import included_files
from npusim.ascendc.toolchain.rewrite import KernelText, Rewritten
from npusim.ascendc.toolchain.targets import CUBE, VECTOR, target_of
from npusim.ascendc.toolchain.units import Settings, Source, Unit
from npusim.chip import Chip
from npusim.errors import InputError, Unsupported

ENTRY = "NpusimOperator"
_MARKS = re.compile(r"\bnpusim_(declared_keys|selected_keys|tiling_struct)\s*\{([^{}]*)\}")
_KEY_TEST = re.compile(r"0x4B4559 == \(((?:[^()]|\([^()]*\))*)\)")
_PASSES = {"AIV_ONLY": [VECTOR], "MIX_AIV_1_0": [VECTOR], "AIC_ONLY": [CUBE], "MIX_AIC_1_0": [CUBE]}
_OTHER_TYPES = {"DT_COMPLEX32": "complex32", "DT_COMPLEX64": "complex64", "DT_UINT1": "uint8_t"}


@dataclass(frozen=True)
class KernelSpec:
    """All that a kernel's code depends on, but for the tiling key."""

    path: Path
    entry: str
    settings: Settings
    folders: tuple[Path, ...]
    structs: str  # the host's tiling classes
    default_structs: tuple[tuple[str, str], ...]  # by tiling key, or by "" for any other
    tensors: tuple[tuple[int, int, int], ...]  # ASCENDC_TPL_INPUT's number, the dtype and the format of each
    parameters: tuple[str, ...]

    @classmethod
    def of(cls, project: Project, definition: Definition, call: Call, chip: Chip) -> Self:
        entry = definition.settings.get("opInterface.value", snake_name(project.name))
        soc = socs_of(chip)[0]
        path = project.kernel_file(chip.arch, soc, entry, definition.settings.get("opFile.value"))
        folders = (*project.include_folders("op_kernel"), *project.neighbours(path))
        stated = project.kernel_options(soc)
        options = (*(it for it in stated if it.startswith("-D")), *_macros(call), *project.options(folders))
        auto_sync = "--cce-auto-sync=off" not in stated if project.auto_sync is None else project.auto_sync
        owners = {owner: re.fullmatch(rf"{project.name}(?:_(\d+))?", owner) for owner in definition.classes}
        defaults = [
            (it[1] or "", plain_name(definition.classes[name].name)) for name, it in owners.items() if it
        ]
        code = " ".join(map(code_of, included_files(path, folders)))
        wanted = set(re.findall(r"\w+", code)) | {name for _, name in defaults}
        its_own = set(re.findall(r"\b(?:struct|class|using)\s+(?:alignas\(\w+\)\s*)?(\w+)\s*[{=:]", code))
        layouts = [it for it in definition.classes.values() if plain_name(it.name) in wanted - its_own]
        structs = dict(pair for layout in layouts for pair in declarations(layout))
        sides = ((INPUTS, call.inputs), (OUTPUTS, call.outputs))
        names = [it.port.name for it in (*call.inputs, *call.outputs)]
        names += ["shapes"] * any(it.port.has_computed_shape for it in call.outputs)
        return cls(
            path,
            entry,
            Settings(chip.arch, options, auto_sync=auto_sync),
            folders,
            "".join(structs.values()),
            tuple(defaults),
            tuple((first + at, it.dtype, it.format) for first, side in sides for at, it in enumerate(side)),
            (*names, "workspace", "tiling"),
        )

    def files(self) -> list[Path]:
        return included_files(self.path, self.folders)

    def variant(self, key: int) -> "Variant":
        return _variant(self, key, tuple(path.stat().st_mtime_ns for path in self.files()))


def _macros(call: Call) -> list[str]:
    macros: dict[str, str] = {}
    for bound in (*call.inputs, *call.outputs):
        name = bound.port.name.upper()
        name += "_REF" * (f"DTYPE_{name}" in macros)
        macros[f"DTYPE_{name}"] = _cpp_type(bound.dtype)
        macros[f"ORIG_DTYPE_{name}"] = type_name(bound.dtype)
        macros[f"FORMAT_{name}"] = f"FORMAT_{FORMATS[bound.format]}"
    return [f"-D{name}={value}" for name, value in macros.items()]


def _cpp_type(cann_id: int) -> str:
    try:
        return cpp_type(element_with(cann_id))
    except Unsupported:  # of an input that is left out
        return _OTHER_TYPES.get(type_name(cann_id), "void")


@lru_cache(maxsize=64)
def _variant(spec: KernelSpec, key: int, stamps: tuple[int, ...]) -> "Variant":
    return Variant(spec, key)


class Variant(Source):
    """The kernel's file, between what CANN's build puts before it and an entry like the one that it generates."""

    def __init__(self, spec: KernelSpec, key: int) -> None:
        self._spec, self._key = spec, key
        before = (
            f"#define NPUSIM_OPERATOR_KERNEL\n#define TILING_KEY_VAR {key}ULL\n"
            '#include "kernel_tiling/kernel_tiling.h"\n'
            f'#include "npusim/op/kernel.h"\n{spec.structs}'
        )
        names = [f"pointer{at}" for at in range(len(spec.parameters))]
        passed = [*names[:-2], f"{names[-2]} + AscendC::RESERVED_WORKSPACE", names[-1]]
        after = f"""# 1 "<npusim>"
            struct {ENTRY} {{
                static void run({", ".join(f"uint8_t* {name}" for name in names)}) {{
                    AscendC::SetSysWorkspaceForce({names[-2]});
                    npusim_entry({", ".join(f"npusim::AnyPointer({it})" for it in passed)});
                }}
            }};
            void* {ENTRY}Listed() {{ return &npusim::Listed<{ENTRY}>::entry; }}
        """
        super().__init__(spec.path, spec.settings, before, after)
        self._first_pass = next(iter(target_of(spec.settings.arch).passes))

    @cached_property
    def keys(self) -> TemplateKeys | None:
        marks = dict(_MARKS.findall(super().text(self._first_pass).text))
        return (
            keys_in(marks["declared_keys"], marks.get("selected_keys", ""))
            if "declared_keys" in marks
            else None
        )

    @cached_property
    def arguments(self) -> dict[str, int]:
        """The template arguments in the tiling key."""
        return self.keys.unpack(self._key) if self.keys else {}

    @cached_property
    def kernel_type(self) -> str | None:
        """What the source states for this key."""
        for choices in self.selection():
            if choices.kind == "kernel_type":
                return KERNEL_TYPES[self.arguments.get(choices.name, choices.values[0])]
        return stated_type(self._kernel(), self._key)

    @cached_property
    def compiled(self) -> Unit:
        tested = {key_in(it) for it in _KEY_TEST.findall(super().text(self._first_pass).text)}
        if tested and not tested & {self._key, None} and not self.keys:
            raise InputError(
                f"the tiling key is {self._key}, but {self.path.name} has branches only for "
                f"{', '.join(map(str, sorted(it or 0 for it in tested)))}, so CANN has no kernel to launch"
            )
        passes = list(target_of(self.settings.arch).passes)
        if CUBE in passes:
            passes = _PASSES.get(self.kernel_type, passes) if self.kernel_type else self.device_passes()
        return self.unit(passes)

    def selection(self) -> list[Choices]:
        return self.keys.selection(self.arguments) if self.keys else []

    def text(self, name: str) -> Rewritten:
        rewritten = super().text(name)
        text = _MARKS.sub(lambda found: "\n".join(re.findall(r"(?m)^(?:# .*)?", found[0])), rewritten.text)
        text = text.replace("npusim_entry", self._kernel().name + self._template_arguments())
        if "npusim_tiling_type" in text:
            text = text.replace("npusim_tiling_type", self._tiling_type(rewritten.text))
        return rewritten._replace(text=text)

    def _kernel(self) -> KernelText:
        spec, kernels = self._spec, super().text(self._first_pass).kernels
        found = [it for it in kernels if it.name == spec.entry] or kernels * (len(kernels) == 1)
        if not found:
            raise CompileError(f"{self.path}: error: there is no __global__ function {spec.entry}")
        if len(found[0].parameters) != len(spec.parameters):
            raise CompileError(
                f"{self.path}: error: {found[0].name} has {len(found[0].parameters)} parameters, but its OpDef makes "
                f"that {len(spec.parameters)}: {', '.join(spec.parameters)}"
            )
        return found[0]

    def _template_arguments(self) -> str:
        if not self.keys:
            return ""
        tensors = {number: {"dtype": dtype, "format": stored} for number, dtype, stored in self._spec.tensors}
        texts = []
        for it in self.keys.declared:
            value = tensors[it.values[0]][it.kind] if it.follows_a_tensor else self.arguments[it.name]
            texts.append(_cpp_type(value) if it.kind == "dtype" else str(value))
        return f"<{', '.join(texts)}>"

    def _tiling_type(self, text: str) -> str:
        """The struct of GET_TILING_DATA. C++ decides the conditions of REGISTER_TILING_FOR_TILINGKEY."""
        if selected := [it.name for it in self.selection() if it.kind == "struct"]:
            return selected[0]
        defaults = dict(self._spec.default_structs)
        chosen = defaults.get(str(self._key), defaults.get(""))
        marks = [
            re.sub(r"(?m)^#.*|\n", " ", mark)
            for kind, mark in _MARKS.findall(text)
            if kind == "tiling_struct"
        ]
        for condition, _, name in sorted(mark.strip()[1:].partition('"') for mark in marks):
            name, condition = name.strip(" ,"), condition.replace("TILING_KEY_VAR", f"{self._key}ULL")
            chosen = (
                f"std::conditional_t<bool({condition}), {name}, {chosen or 'void'}>" if condition else name
            )
        if chosen is None:
            raise CompileError(
                f"{self.path}: error: GET_TILING_DATA has no struct to read; register one with "
                "REGISTER_TILING_DEFAULT in the kernel, or with REGISTER_TILING_DATA_CLASS on the host"
            )
        return chosen
