"""`load`: one C++ kernel, for `simulate`, `estimate` and `tune`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from npusim.ascendc.arguments import cpp_value, pack_arguments
from npusim.ascendc.bridge.memory import Pointers, Window
from npusim.ascendc.bridge.server import server
from npusim.ascendc.operators.keys import key_in, stated_type
from npusim.ascendc.toolchain.cache import digest
from npusim.ascendc.toolchain.compiler import find_compiler
from npusim.ascendc.toolchain.includes import included_files
from npusim.ascendc.toolchain.linking import link_image
from npusim.ascendc.toolchain.rewrite import IDENTITY, KernelText, split_arguments
from npusim.ascendc.toolchain.targets import DEFAULT_ARCH, TARGETS, target_of
from npusim.ascendc.toolchain.units import Settings, Source, Unit
from npusim.errors import InputError, did_you_mean
from npusim.runtime.host import current_host
from npusim.runtime.launch import Digest, Parameter, Prepared
from npusim.runtime.memory.arguments import GlobalMemory

PathLike = str | os.PathLike[str]
_NAME = re.compile(r"\s*((?:\w+::)*(\w+))\s*(?:<([^;{}#\n]*)>)?\s*")
_WANTED, _TILING_KEY = "NpusimWanted", "TILING_KEY_VAR"


def load(
    source: PathLike,
    name: str | None = None,
    *,
    defines: Mapping[str, Any] | None = None,
    includes: Iterable[PathLike] = (),
    auto_sync: bool = True,
) -> "CppKernel":
    """The `__global__` function `name` of a C++ file, which may be left out if there is only one.

    The name may have template arguments, as in "rope<half, 128>". Each variant is compiled when it is first launched.
    """
    return CppKernel(Path(source), name, dict(defines or {}), include_folders(includes), auto_sync)


def include_folders(includes: Iterable[PathLike]) -> list[Path]:
    folders = [includes] if isinstance(includes, str | os.PathLike) else list(includes)
    for folder in folders:
        if not os.path.isdir(folder):
            raise InputError(f"includes has {os.fspath(folder)!r}, which is not a folder")
    return [Path(it).absolute() for it in folders]


class CppKernel:
    """Keywords of a launch are the kernel's parameters, its template parameters, or macros of its source."""

    def __init__(
        self, path: Path, name: str | None, defines: dict[str, Any], includes: list[Path], auto_sync: bool
    ) -> None:
        self.path, self.includes, self.auto_sync = path.absolute(), includes, auto_sync
        self.defines = {macro_name(macro): cpp_value(value) for macro, value in defines.items()}
        found = None if name is None else _NAME.fullmatch(name)
        if name is not None and found is None:
            raise InputError(f"{name!r} is not a kernel's name, such as add or add<half, 128>")
        self._files = included_files(self.path, includes) if self.path.is_file() else []
        namesakes = self._find(found and found[2])
        self._text = namesakes[-1]
        self._is_plain = len(namesakes) == 1 and not self._text.template
        self.name = self._text.name
        self._qualified = found[1] if found else self.name
        self._template = dict(
            zip(self._template_names(), split_arguments((found and found[3]) or ""), strict=False)
        )
        if found and len(split_arguments(found[3] or "")) > len(self._template):
            raise InputError(
                f"{self.name} has {len(self._template)} template parameters, but {name!r} gives more"
            )

    def __repr__(self) -> str:
        return f"<C++ kernel {self.name}({', '.join(self._text.parameters)}) of {self.path.name}>"

    @property
    def parameters(self) -> list[Parameter]:
        constants = {name: self._template.get(name, default) for name, default in self._text.template}
        return [
            *map(Parameter, self._text.parameters),
            *(
                Parameter(name, _as_python(text), by_position=False)
                for name, text in (constants | self.defines).items()
            ),
        ]

    def digest(self) -> Digest:
        texts = [(path, path.read_bytes()) for path in included_files(self.path, self.includes)]
        settings = self._qualified, self._template, self.defines, self.includes, self.auto_sync
        return Digest(digest(find_compiler().identity, settings, texts), certain=True)

    def prepare(self, gm: GlobalMemory, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Prepared:
        named = {name: value for name, value in kwargs.items() if name in self._text.parameters}
        source = self.source(
            gm.chip.arch, {name: value for name, value in kwargs.items() if name not in named}
        )
        unit, host = _unit(source), server()
        text = next((it for it in unit.kernels if it.name == self.name), self._text)
        images = host.images.of(unit)
        ending = IDENTITY + self.name if self._is_plain else _WANTED
        identity = next(it for it in next(iter(images.values())).identities if it.endswith(ending))
        pointers = Pointers(Window(host.child.window), gm)
        packed = pack_arguments(text, host.images.parameters(images, identity), args, named, pointers)
        key = key_in(cpp_value(kwargs.get(_TILING_KEY, self.defines.get(_TILING_KEY, 0))))
        kernel_type = host.images.kernel_type(images, identity, stated_type(text, key))
        later = partial(_image_of_pass, source)
        return host.images.prepared(
            self.name, images, identity, kernel_type, pointers, packed, self.auto_sync, later
        )

    def source(self, arch: int, constants: Mapping[str, Any]) -> Source:
        """The variant with these macros and template arguments."""
        template, defines = dict(self._template), dict(self.defines)
        for name, value in constants.items():
            if name not in self._template_names() and name not in defines and not self._mentions(name):
                known = [parameter.name for parameter in self.parameters]
                raise InputError(
                    f"{self.name} has no parameter, template parameter or macro {name!r}.{did_you_mean(name, known)}"
                )
            (template if name in self._template_names() else defines)[name] = cpp_value(value)
        function = self._qualified + self._template_arguments(template)
        wanted = (
            f"struct {_WANTED} {{}}; void {_WANTED}() {{ auto kernel = &{function}; "
            f"auto listed = &npusim::Listed<struct {_WANTED}, &{function}>::entry; }}\n"
        )
        # One compilation serves all the plain kernels of a file.
        return self._variant(arch, defines, "" if self._is_plain else wanted)

    def _variant(self, arch: int, defines: Mapping[str, str], after: str = "") -> Source:
        after += "".join(
            f"NPUSIM_KEPT_MACRO({macro}, {value})\n" for macro, value in defines.items() if value
        )
        stamps = tuple(path.stat().st_mtime_ns for path in self._files if path.exists())
        after = after and f'#line 1 "the launch of {self.path.name}"\n{after}'
        return _source(self.path, self._settings(arch, defines), after, stamps)

    def _settings(self, arch: int, defines: Mapping[str, str]) -> Settings:
        options = [
            *(f"-I{folder}" for folder in self.includes),
            *(f"-D{name}={it}" for name, it in defines.items()),
        ]
        return Settings(arch, tuple(options))

    def _template_names(self) -> list[str]:
        return [name for name, _ in self._text.template]

    def _template_arguments(self, given: Mapping[str, str]) -> str:
        texts = [given.get(name, default) for name, default in self._text.template]
        missing = [name for name, text in zip(self._template_names(), texts, strict=True) if text is None]
        if missing:
            raise InputError(
                f"{self.name} is a template; give {', '.join(missing)} as a keyword of the launch, or in its name, "
                f'as in "{self.name}<...>"'
            )
        last = max((at for at, name in enumerate(self._template_names()) if name in given), default=-1)
        return f"<{', '.join(map(str, texts[: last + 1]))}>" if texts else ""

    def _mentions(self, macro: str) -> bool:
        word = re.compile(
            rb"\b%b\b" % (rb"TILING_KEY_\w+" if macro == _TILING_KEY else re.escape(macro.encode()))
        )
        return macro.isidentifier() and any(word.search(path.read_bytes()) for path in self._files)

    def _find(self, name: str | None) -> list[KernelText]:
        """The kernels of that name. One may be there for only one architecture."""
        seen: dict[str, list[KernelText]] = {}
        likely = current_host().chip.arch
        for arch in dict.fromkeys([likely if likely in TARGETS else DEFAULT_ARCH, DEFAULT_ARCH, 3510]):
            kernels = self._variant(arch, self.defines).text(next(iter(target_of(arch).passes))).kernels
            seen |= {kernel.name: [it for it in kernels if it.name == kernel.name] for kernel in kernels}
            if name in seen or (name is None and len(seen) == 1):
                return seen[name or next(iter(seen))]
        has = f"its kernels are {', '.join(seen)}" if seen else "it has no __global__ function"
        raise InputError(
            f"{self.path.name} has no kernel {name!r}; {has}"
            if name
            else f"name a kernel of {self.path.name}; {has}"
        )


def macro_name(name: str) -> str:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"{name!r} is not a macro's name")
    return name


def _as_python(text: str | None) -> Any:
    return (
        int(text)
        if text and re.fullmatch(r"-?(0|[1-9]\d*)", text)
        else {"true": True, "false": False}.get(text or "", text)
    )


@lru_cache(maxsize=64)
def _source(path: Path, settings: Settings, after: str, stamps: tuple[int, ...]) -> Source:
    return Source(path, settings, after=after)


@lru_cache(maxsize=64)
def _unit(source: Source) -> Unit:
    return source.unit()


def _image_of_pass(source: Source, name: str) -> Path:
    """A launch may name another kernel type than the source needs."""
    return link_image([source.unit([name]).objects[name]])
