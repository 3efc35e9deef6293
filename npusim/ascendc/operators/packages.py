"""What CANN's installation and an operator package hold, for builds that expect them."""

import platform
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from npusim.ascendc.operators.entries import entry_header
from npusim.ascendc.operators.project import Project, operators_in, snake_name
from npusim.ascendc.signatures import choices
from npusim.ascendc.toolchain.compiler import binary_tool, run_tool
from npusim.ascendc.toolchain.linking import program_objects
from npusim.ascendc.toolchain.support import HOME, INCLUDE, generated
from npusim.chip import chip_names
from npusim.errors import InputError

_MARK = "npusim-home"
_TWIN = "tools/tikicpulib/lib/cmake"
_CMAKE_FILES = {
    "{compiler|tools}/tikcpp/ascendc_kernel_cmake/ascendc.cmake": "ascendc.cmake",
    f"{_TWIN}/tikicpulibConfig.cmake": "tikicpulib.cmake",
}
_INSTALLER = """#!/bin/sh
# Installs the aclnn entries of an operator package that npusim built. They run the project's sources.
set -e
opp=$ASCEND_OPP_PATH
for word in "$@"; do case $word in --install-path=*) opp=${{word#*=}};; esac; done
if [ -z "$opp" ]; then echo "give --install-path=FOLDER, or see npusim-cc --help for --make-home" >&2; exit 1; fi
if [ -z "$word" ] && [ ! -e "$opp/../{mark}" ]; then echo "$opp is not npusim's; give --install-path" >&2; exit 1; fi
api=$opp/vendors/{name}/op_api
mkdir -p "$api/include" "$api/lib"
echo '/* The entries are in the headers. */' > "$api/lib/libcust_opapi.so"
{headers}echo SUCCESS
"""
_CONFIG = """get_filename_component(npusim_package "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
add_library({name}::{name} INTERFACE IMPORTED)
target_include_directories({name}::{name} INTERFACE "${{npusim_package}}/include" "${{npusim_package}}/npusim/include")
target_link_directories({name}::{name} INTERFACE "${{npusim_package}}/npusim/lib64")
target_link_libraries({name}::{name} INTERFACE acl_rt)
"""


def make_home(home: Path, libraries: Sequence[str]) -> None:
    """A folder to serve as ASCEND_HOME_PATH, in which each of CANN's libraries stands for npusim's runtime."""
    home = home.absolute()
    if home.exists() and any(home.iterdir()) and not (home / _MARK).exists():
        raise InputError(f"{home} holds other files; give a new or empty folder")
    for folder in ("lib64", "opp"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    (home / _MARK).write_text("1\n")
    for headers in (INCLUDE, generated()):
        shutil.copytree(headers, home / "include", dirs_exist_ok=True, copy_function=shutil.copyfile)
    (home / "include/acl/acl_mdl.h").write_text('#error "offline models are unsupported by npusim"\n')
    runtime, archive = home / "lib64" / "runtime.o", home / "lib64" / "libnpusim.a"
    run_tool([binary_tool("ld"), "-r", *program_objects(), "-o", runtime])
    run_tool([binary_tool("ar"), "rcs", archive, runtime])
    runtime.unlink()
    for library in libraries:
        (home / "lib64" / f"lib{library}.so").write_text("INPUT(-lnpusim -lstdc++ -ldl -lpthread)\n")
    settings = {"ASCEND_HOME_PATH": home, "ASCEND_TOOLKIT_HOME": home, "ASCEND_OPP_PATH": home / "opp"}
    lines = [f"export {name}={shlex.quote(str(value))}\n" for name, value in settings.items()]
    lines.append(f'export PATH={shlex.quote(f"{home}/bin:{Path(sys.executable).parent}")}:"$PATH"\n')
    lines.append(
        f'export CMAKE_PREFIX_PATH={shlex.quote(str(home / _TWIN))}"${{CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}}"\n'
    )
    files = dict.fromkeys(("set_env.sh", "bin/setenv.bash"), "".join(lines))
    socs = " ".join(f"Ascend{name}" for name in chip_names())
    opening = f"list(APPEND CMAKE_PREFIX_PATH [==[{sys.prefix}]==] [==[{home / _TWIN}]==])\nset(NPUSIM_SOCS {socs})\n"
    for path, ours in _CMAKE_FILES.items():
        files |= dict.fromkeys(choices(path), f"{opening}include([==[{HOME}/cmake/{ours}]==])\n")
    compilers = list(choices("{|compiler/ccec_compiler/|tools/ccec_compiler/}bin/{bisheng|ccec}"))
    driver = shlex.quote(str(Path(sys.executable).with_name("npusim-cc")))
    files |= dict.fromkeys(compilers, f'#!/bin/sh\nexec {driver} "$@"\n')
    _write(home, files)
    for compiler in compilers:
        (home / compiler).chmod(0o755)


def make_package(arguments: Sequence[str], libraries: Sequence[str]) -> None:
    """The arguments are its name, its type, the project's folder, the folder for it, and folders to include."""
    name, kind, source, target, *includes = arguments
    if not name.replace("-", "_").isidentifier():
        raise InputError(f"{name!r} is not a package's name")
    folders = tuple(dict.fromkeys(Path(it) for it in includes if it))
    headers = {
        f"aclnn_{snake_name(operator)}.h": entry_header(Project(operator, root, folders))
        for operator, root in operators_in(Path(source).resolve()).items()
    }
    if not headers:
        raise InputError(f"no source in {source} defines an operator with OP_ADD")
    if kind == "RUN":
        copies = "".join(
            f"cat > \"$api/include/{file}\" <<'END'\n{text}END\n" for file, text in headers.items()
        )
        installer = Path(target, f"custom_opp_linux_{platform.machine()}.run")
        installer.parent.mkdir(parents=True, exist_ok=True)
        installer.write_text(_INSTALLER.format(name=name, headers=copies, mark=_MARK))
        installer.chmod(0o755)
        return
    make_home(Path(target, "npusim"), libraries)
    files = {f"include/{file}": text for file, text in headers.items()}
    files[f"lib/cmake/{name}/{name}Config.cmake"] = _CONFIG.format(name=name)
    files[f"lib/lib{name}.a" if kind == "STATIC" else "lib/libcust_opapi.so"] = (
        "/* The entries are in the headers. */\n"
    )
    _write(Path(target), files)


def _write(folder: Path, files: dict[str, str]) -> None:
    for file, text in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text, errors="surrogateescape")
