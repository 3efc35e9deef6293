"""Finding one's way around an operator project: which files are what, and how its build would compile them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from npusim.ascendc.operators.headers import header_options, written
from npusim.ascendc.toolchain.includes import included_files
from npusim.ascendc.toolchain.targets import SOURCE_SUFFIXES
from npusim.errors import InputError, did_you_mean

_NOT_THE_OPERATORS = re.compile(
    r"\..*|build(?:[_-].*)?|CMakeFiles|tests?|examples?|framework|op_api|third_party|op_kernel_aicpu"
)
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_HOST_WORDS = re.compile(r"\b(?:OP_ADD|TilingContext|IMPL_OP\w*|Infer\w+Context)\b")
_TILING_WORDS = re.compile(r"\b(?:OP_ADD|TilingContext|IMPL_OP_OPTILING|REGISTER_OP_AICORE_CONFIG)\b")
_GRAPH_WORDS = re.compile(
    r"\b(?:OpExecuteContext|OpExecutePrepareContext|aclOpExecutor|REGISTER_CUSTOM_OP)\b"
)
_ARCH_FOLDERS = {2002: ("arch20", "arch31"), 2201: ("arch22", "arch32"), 3510: ("arch35",)}
# Where the vendor's libraries of operators keep the headers that their operators share.
_SHARED_FOLDERS = ("common/include", "common/inc", "utils/inc", "common", "third_party/catlass/include")
_SHARED_BY_KERNELS = ("common/include/kernel", "common/include/op_kernel", "common/inc/op_kernel")
_LEVELS = 4  # of folders above a project that may belong to its library
_NEIGHBOUR = re.compile(r'#\s*include\s*"((?:\.\./){1,3})(\w+)/([\w./]+)"')
_CMAKE_KEYWORD = re.compile(r"(?<!\S)(OP_NAME|OP_TYPE|COMPUTE_UNIT|OPTIONS|KERNEL_DIR|KERNEL_FILE)(?!\S)")


def snake_name(operator: str) -> str:
    """CANN's name for an operator's files and its kernel."""
    return re.sub(r"(?<=[^A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", operator).lower()


def code_of(path: Path) -> str:
    return _COMMENT.sub(lambda found: found[1] or " ", path.read_text("utf-8", "replace"))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(it for it in folders if not _NOT_THE_OPERATORS.fullmatch(it))
        yield from (path for name in sorted(files) if (path := Path(parent, name)).is_file())


def _sources(folder: Path) -> list[Path]:
    return [path for path in _walk(folder) if path.suffix in SOURCE_SUFFIXES]


def operators_in(folder: Path) -> dict[str, Path]:
    """The project folder of each operator that is defined below this one."""
    found: dict[str, Path] = {}
    for path in _sources(folder):
        for name in re.findall(r"\bOP_ADD\s*\(\s*(\w+)", code_of(path)):
            hosts = [it for it in path.parents if it.name == "op_host" and it.is_relative_to(folder)]
            found.setdefault(name, hosts[0].parent if hosts else path.parent)
    return found


def locate(folder: Path, name: str | None) -> tuple[str, Path]:
    """An operator's own name and its project's folder."""
    if not folder.is_dir():
        raise InputError(f"an operator project is a folder with op_host and op_kernel, which {folder} is not")
    folder = folder.resolve()
    found = operators_in(folder.parent if folder.name in ("op_host", "op_kernel") else folder)
    for known, root in found.items():
        if name in (known, snake_name(known)) or (name is None and len(found) == 1):
            return known, root
    if not found:
        raise InputError(
            f"no source in {folder} defines an operator with OP_ADD; load a plain kernel with npusim.ascendc.load"
        )
    if name is None:
        raise InputError(f"{folder} has several operators; name one of {', '.join(found)}")
    raise InputError(
        f"{folder} has no operator {name!r}.{did_you_mean(name, found)} It has {', '.join(found)}"
    )


@dataclass(frozen=True)
class Project:
    name: str
    root: Path
    includes: tuple[Path, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    sources: tuple[Path, ...] = ()  # further ones for the host
    auto_sync: bool | None = None  # None leaves it to the project's CMake files

    def host_sources(self, arch: int) -> tuple[list[Path], list[Path]]:
        """Those that a tiling needs, and those that only infer shapes."""
        tiling, inference = list(self.sources), list[Path]()
        for path in _sources(self.root):
            folders, code = path.relative_to(self.root).parts[:-1], code_of(path)
            is_host = "op_host" in folders or _HOST_WORDS.search(code)
            if (
                is_host
                and "__global__" not in code
                and not _GRAPH_WORDS.search(code)
                and self._suits(path, arch)
            ):
                only_infers = _HOST_WORDS.search(code) and not _TILING_WORDS.search(code)
                (inference if only_infers else tiling).append(path)
        return tiling, inference

    def shared_sources(self, headers: Sequence[Path]) -> list[Path]:
        """The files of the project's library that are named like these headers of it."""
        stems = {header.stem for header in headers if not header.is_relative_to(self.root)}
        beside = [header.with_suffix(".cpp") for header in headers if not header.is_relative_to(self.root)]
        apart = [path for above in self._above() for path in _sources(above / "common" / "src")]
        return [path for path in dict.fromkeys(beside + apart) if path.stem in stems and path.is_file()]

    def kernel_file(self, arch: int, soc: str, entry: str, stem: str | None) -> Path:
        """`stem` is the name that the OpDef gives the file, if it does."""
        files = [
            path
            for path in _sources(self.root)
            if self._suits(path, arch) and "op_host" not in path.parts[len(self.root.parts) :]
        ]
        defines_entry = re.compile(rf"\b__global__\b[^;{{}}]*\b{re.escape(entry)}\s*\(")
        stated = [
            Path(*call.get("KERNEL_DIR", ()), *call["KERNEL_FILE"]).parts
            for call in self._cmake_calls("npu_op_kernel_sources", soc)
            if call.get("KERNEL_FILE")
        ]
        found = [path for path in files if any(path.parts[-len(it) :] == it for it in stated)]
        found = found or [path for path in files if path.stem == stem]
        found = found or [path for path in files if path.stem == entry]
        found = found or [path for path in files if defines_entry.search(code_of(path))]
        if not found:
            raise InputError(
                f"{self.name} has no kernel: no source in {self.root} is named {stem or entry}.cpp or defines "
                f"a __global__ function {entry}"
            )
        return max(found, key=lambda path: len(path.parts))  # the architecture's own folder comes first

    def include_folders(self, side: str) -> list[Path]:
        """For "op_host" or "op_kernel"."""
        shared = _SHARED_FOLDERS + _SHARED_BY_KERNELS * (side == "op_kernel")
        near = [
            self.root / side,
            self.root,
            *(above / it for above in self._above() for it in (*shared, ".")),
        ]
        return [*self.includes, *(folder for folder in near if folder.is_dir())]

    def neighbours(self, kernel: Path) -> list[Path]:
        """CANN's build puts the op_kernel folders side by side, so a kernel may include "../other/file.h"."""
        folders, links, waiting = self.include_folders("op_kernel"), {}, [kernel]
        for start in waiting:
            for path in included_files(start, folders):
                for up, other, rest in _NEIGHBOUR.findall(code_of(path)):
                    name = os.path.normpath(f"{other}/{rest}")
                    if name in links or name.startswith("..") or (path.parent / up / name).exists():
                        continue
                    if real := next(self._files_of_neighbour(other, rest), None):
                        links[name] = f'#include "{real}"\n'
                        waiting.append(real)
        if not links:
            return []
        side_by_side = written({**links, "_/_/_/.keep": ""})
        return [side_by_side / ("_/" * depth) for depth in (1, 2, 3)]  # for each number of "../"

    def options(self, folders: Sequence[Path]) -> tuple[str, ...]:
        defines = (f"-D{name}={value}" for name, value in self.defines)
        return *(f"-I{folder}" for folder in folders), *header_options(), *defines

    def kernel_options(self, soc: str) -> list[str]:
        """Those that the project's CMake files state outright."""
        calls = self._cmake_calls("add_ops_compile_options|npu_op_kernel_options", soc)
        options = [word for call in calls for word in call.get("OPTIONS", ()) if "${" not in word]
        is_off = re.search(r"\bAUTO_SYNC\s+(?i:false|off)\b", self._cmake_text())
        return options + ["--cce-auto-sync=off"] * bool(is_off)

    def _cmake_text(self) -> str:
        files = (path for path in _walk(self.root) if path.name == "CMakeLists.txt")
        return re.sub(r"#.*", "", "\n".join(path.read_text("utf-8", "replace") for path in files))

    def _cmake_calls(self, functions: str, soc: str) -> Iterator[dict[str, list[str]]]:
        """Those that are for this operator and chip, each with the words after each of its keywords."""
        for arguments in re.findall(rf"\b(?:{functions})\s*\(([^)]*)\)", self._cmake_text()):
            parts = ["", *_CMAKE_KEYWORD.split(re.sub(r'[";]', " ", arguments))]
            call = {keyword: words.split() for keyword, words in zip(parts[::2], parts[1::2], strict=True)}
            owners, units = (
                call[""] + call.get("OP_NAME", []) + call.get("OP_TYPE", []),
                call.get("COMPUTE_UNIT"),
            )
            is_meant = any(it in (self.name, "ALL") or "${" in it for it in owners[-1:])
            if is_meant and (not units or any(it.lower().startswith(soc) for it in units)):
                yield call

    def _suits(self, path: Path, arch: int) -> bool:
        named = [it for it in path.relative_to(self.root).parts if re.fullmatch(r"arch\d\d", it)]
        return all(it in _ARCH_FOLDERS.get(arch, ()) for it in named)

    def _above(self) -> Iterator[Path]:
        """The folders of the library of operators that the project is part of, up to its repository."""
        folder = self.root
        for _ in range(_LEVELS):
            if (folder / ".git").exists():
                return
            folder = folder.parent
            if (folder / "CMakeLists.txt").is_file() or (folder / "common").is_dir():
                yield folder

    def _files_of_neighbour(self, other: str, rest: str) -> Iterator[Path]:
        for above in self._above():
            yield from above.glob(f"{other}/op_kernel/{rest}")
            yield from sorted(above.glob(f"*/{other}/op_kernel/{rest}"))
            yield from (path for it in _SHARED_BY_KERNELS if (path := above / it / rest).is_file())
