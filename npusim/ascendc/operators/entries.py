"""The header aclnn_NAME.h, which CANN's build generates from an OpDef. Its functions call aclnn.py."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npusim.ascendc.host.graph import GraphType
from npusim.ascendc.operators.definition import Definition, Option, Port
from npusim.ascendc.operators.headers import written
from npusim.ascendc.operators.operator import Operator
from npusim.ascendc.operators.project import Project, code_of, operators_in, snake_name
from npusim.ascendc.toolchain.includes import included_files
from npusim.runtime.host import current_host

_ATTRIBUTE_TYPES = {
    "Bool": "bool", "Float": "double", "Int": "int64_t", "String": "const char*", "ListBool": "aclBoolArray",
    "ListFloat": "aclFloatArray", "ListInt": "aclIntArray",
}  # fmt: skip
_ARRAYS = {(GraphType.DT_FLOAT,): "aclFloatArray", (GraphType.DT_BOOL,): "aclBoolArray"}
_INCLUDED = re.compile(r'#\s*include\s*["<]((?:aclnnop/)?aclnn_(\w+?)(?:_v\d+)?\.h)[">]')


class _Parameter(NamedTuple):
    name: str
    type: str
    version: int


def _parameters(definition: Definition, takes_arrays: bool) -> Iterator[_Parameter]:
    """The inputs, the attributes, and the outputs that are not inputs."""

    def of(port: Port) -> _Parameter:
        kind = port.scalar or ("aclTensorList" if port.option is Option.DYNAMIC else "aclTensor")
        if port.is_read_by_host and takes_arrays and kind == "aclTensor":
            kind = _ARRAYS.get(tuple(set(port.dtypes)), "aclIntArray")  # type: ignore[arg-type]
        return _Parameter(port.name, kind, port.version)

    inputs = {port.name for port in definition.inputs}
    yield from (of(port) for port in definition.inputs if port.option is not Option.VIRTUAL)
    yield from (_Parameter(it.name, _ATTRIBUTE_TYPES[it.kind], it.version) for it in definition.attributes)
    yield from (of(port) for port in definition.outputs if port.name not in inputs)


def _literal(text: str) -> str:
    return (
        '"'
        + "".join(chr(it) if chr(it).isalnum() and it < 128 else f"\\{it:03o}" for it in text.encode())
        + '"'
    )


def _first_stage(function: str, project: Project, parameters: Sequence[_Parameter]) -> str:
    place = [project.name, str(project.root), list(map(str, project.includes)), project.defines]
    described = _literal(json.dumps([place, [it[:2] for it in parameters]]))
    declared, passed = [], []
    for at, it in enumerate(parameters):
        is_pointer = it.type.startswith("acl")
        declared.append(f"const {it.type}* given{at}, " if is_pointer else f"{it.type} given{at}, ")
        passed.append(f", npusim::pointee(given{at})" if is_pointer else f", given{at}")
    return (
        f"inline aclnnStatus {function}GetWorkspaceSize({''.join(declared)}uint64_t* size, aclOpExecutor** executor)\n"
        f'{{ return npusim::call<aclnnStatus>("npusim.ascendc.operators.aclnn:plan", {described}{"".join(passed)}, '
        "npusim::out(*size), npusim::out(*executor)); }\n"
    )


def entry_header(project: Project) -> str:
    definition = Operator(project).definition(current_host().chip)
    if any(it.kind not in _ATTRIBUTE_TYPES for it in definition.attributes):
        return f'#error "{project.name} has a list of lists as an attribute, which no aclnn entry can take"\n'
    text = f'#ifndef NPUSIM_ACLNN_{project.name}\n#define NPUSIM_ACLNN_{project.name}\n#include "aclnn/acl_meta.h"\n'
    text += '#line 1 "<npusim>"\nextern "C++" {\n'
    with_arrays, with_tensors = (
        list(_parameters(definition, takes_arrays)) for takes_arrays in (True, False)
    )
    for version in sorted({0, *(it.version for it in with_arrays)}):
        function = f"aclnn{project.name}{f'V{version}' * bool(version)}"
        forms = {function: with_arrays} | (
            {f"{function}Tensor": with_tensors} if with_arrays != with_tensors else {}
        )
        for name, parameters in forms.items():
            text += _first_stage(name, project, [it for it in parameters if it.version <= version])
        text += (
            f"inline aclnnStatus {function}(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream)\n"
            '{ fflush(nullptr); return npusim::call<aclnnStatus>("npusim.ascendc.operators.aclnn:execute", '
            "uint64_t(executor), uint64_t(workspace), size); }\n"
        )
    return f"#include <cstdio>\n{text}}}\n#endif\n"


def entry_options(sources: Sequence[Path], folders: Sequence[Path], defines: Sequence[str] = ()) -> list[str]:
    """For a program that includes aclnn entries: those of the project around it, or of one among its `folders`."""
    wanted = {
        (header, stem)
        for source in sources
        if source.is_file()
        for path in included_files(source, folders)
        for header, stem in _INCLUDED.findall(code_of(path))
        if not any((folder / header).is_file() for folder in (path.parent, *folders))
    }
    if not wanted:
        return []
    around = [it for source in sources for it in source.resolve().parents if (it / "op_host").is_dir()]
    found = [pair for it in dict.fromkeys([*around, *folders]) for pair in operators_in(it.resolve()).items()]
    macros = tuple(
        (name, value if equals else "1") for name, equals, value in (it.partition("=") for it in defines)
    )
    headers = {}
    for header, stem in sorted(wanted):
        names = (stem, os.path.basename(header).removeprefix("aclnn_").removesuffix(".h"))
        for name, root in sorted((it for it in found if snake_name(it[0]) in names), reverse=True)[:1]:
            headers[header] = entry_header(
                Project(name, root, tuple(it.absolute() for it in folders), macros)
            )
            if own := next(root.rglob(f"op_api/aclnn_{snake_name(name)}.cpp"), None):
                print(
                    f"npusim: {own} is unsupported, so the entry is made from the OpDef instead. It takes the inputs, "
                    "then the attributes, then the outputs, and neither casts nor transposes",
                    file=sys.stderr,
                )
    return [f"-I{written(headers)}"] if headers else []
