"""Headers that are made when a source first asks for one: launchers, and the many small ones of CANN's tree."""

import os
import re
from pathlib import Path
from tempfile import NamedTemporaryFile

from npusim.ascendc.toolchain.cache import root

_MISSING = re.compile(r"'((?:\w+/)*\w+\.h)' file not found")
_LAUNCHER = re.compile(r"aclrtlaunch_(\w+)\.h")
_UNSUPPORTED = re.compile(r"hccl|hcomm|conv[\d_/]|cube_group|gemm|context_builder")
_LIBRARY = (
    r"(?:adv_api|lib|tiling)/(?:activation|filter|index|math|normalization|pad|quantization|reduce|select|sort"
    r"|transpose)/|adv_api/"
)
# The start of a path, and the header of ours that has all which npusim has of it.
_PARTS = {
    r"(?:\w+/)*(?:simt|c|tensor)_api/": "",  # see families.py
    rf"(?:{_LIBRARY}).*_tiling(?:_intf|data)?\.h": "tiling/tiling_api.h",
    r"(?:adv_api|lib)/matmul/": "lib/matmul_intf.h",
    r"basic_api/kernel_operator_list_tensor_intf": "kernel_operator_list_tensor_intf.h",
    rf"{_LIBRARY}|basic_api/": "kernel_operator.h",
    r"(?:\w+/)*kernel_(?:operator_\w+_(?:intf|impl)|reg_compute_\w+|struct_\w+)\.h": "kernel_operator.h",
    r"(?:\w+/)*kernel_(?:operator_(?:layout|coord|tensor_trait)|log|base_types|utils_\w+)\.h": "kernel_operator.h",
    r"(?:external/)?(?:register|graph|exe_graph/runtime)/|runtime/(?:base|rt\w*)\.h": "",
}


def folder() -> Path:
    """The last in which the compiler looks."""
    return root() / "stand-ins"


def supply(errors: str) -> bool:
    """Make the header that the preprocessor has missed, if it is such a one."""
    wanted = _MISSING.search(errors)
    if wanted is None or (folder() / wanted[1]).exists():
        return False
    if launcher := _LAUNCHER.fullmatch(wanted[1]):
        write_launcher(folder(), launcher[1])
        return True
    ours = next((ours for start, ours in _PARTS.items() if re.match(start, wanted[1])), None)
    if ours is None or (ours and _UNSUPPORTED.search(wanted[1].replace("vconv", ""))):
        return False
    _write(folder() / wanted[1], ours and f"#include <{ours}>\n")
    return True


def write_launcher(where: Path, kernel: str) -> None:
    """The header that CANN's build generates for each kernel."""
    text = f'#pragma once\n#include "acl/launcher.h"\nNPUSIM_DECLARE_LAUNCHER({kernel})\n'
    _write(where / f"aclrtlaunch_{kernel}.h", text)


def _write(path: Path, text: str) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(text)
        os.chmod(draft.name, 0o644)
        os.replace(draft.name, path)
