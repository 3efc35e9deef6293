"""Running a user's script as `python SCRIPT` would, with `import asc` giving npusim's."""

import os
import runpy
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from traceback import TracebackException
from typing import Annotated, Any

import typer

from npusim.asc.alias import install
from npusim.ascendc.toolchain.targets import SOURCE_SUFFIXES
from npusim.cli.once import OnceOnly
from npusim.errors import InputError, Unsupported
from npusim.report.text import printable

SCRIPT_FAILED = 1
KERNEL_ERRORS = 3
SCRIPT_ARGUMENTS = "script arguments"

Script = Annotated[
    Path, typer.Argument(help="A C++ source, a program built against npusim, or a Python script.")
]
ChipName = Annotated[str | None, typer.Option(help="A chip's name or file; overrides set_platform.")]
WarmL2 = Annotated[bool, typer.Option("--warm-l2", help="Start with the arguments in L2.")]
Warm = Annotated[
    list[str] | None,
    typer.Option(help="Start with only this argument in L2; may be repeated.", metavar="NAME"),
]
DirtyL2 = Annotated[
    bool, typer.Option("--dirty-l2", help="Start with L2 full of dirty lines, as in a model.")
]

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
# The library code that stands between the command, the script and the simulator.
_PLUMBING = {function.__code__.co_filename for function in (runpy.run_path, contextmanager)}


class ScriptCommand(OnceOnly):
    """Keeps what follows `--` for the script; it would otherwise be taken for more sources or profiles."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[SCRIPT_ARGUMENTS] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


class Console:
    """The command's own output, which a script cannot redirect. It has colours on a terminal only."""

    def __init__(self) -> None:
        self._out, self._err = sys.stdout, sys.stderr
        self._colour = False if os.environ.get("NO_COLOR") else None

    def show(self, text: str) -> None:
        encoding = self._out.encoding or "utf-8"
        try:
            typer.echo(
                text.encode(encoding, "backslashreplace").decode(encoding), self._out, color=self._colour
            )
        except BrokenPipeError:
            # As after `| head`. The files and the exit status are still wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._out.fileno())

    def remark(self, text: str) -> None:
        typer.echo(f"npusim: {printable(text)}", self._err)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | str | None], folder: Path | None = None
) -> None:
    """Refuse, before any work is done, files that cannot be written or that would replace one that is in use.

    `folder` is to hold further outputs, and is made if need be.
    """
    taken = {Path(path).resolve(): "an input" for path in inputs if path is not None and os.path.exists(path)}
    if folder is not None:
        with _writing(folder):
            if folder.exists() and not folder.is_dir():
                raise InputError(f"cannot write {folder}: it is not a folder")
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
    for path in filter(None, outputs):
        with _writing(path):
            target = path.resolve()
            if target.exists() and not target.is_file():
                raise InputError(f"cannot write {path}: it is not a regular file")
            if target in taken:
                raise InputError(f"cannot write {path}: it is also {taken[target]} of this command")
            if target.exists() and not os.access(target, os.W_OK):
                raise InputError(f"cannot write {path}: it is read-only")
            TemporaryFile(dir=target.parent).close()
        taken[target] = "another output"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def check_script(script: Path) -> None:
    if (script / "op_host").is_dir():
        raise InputError(
            f"{script} is an operator project; run a source of it that calls its aclnn entry, "
            "or load it in Python with npusim.ascendc.load_op"
        )
    if not script.is_file():
        raise InputError(
            f"cannot run {script}: {'it is not a file' if script.exists() else 'there is no such file'}"
        )
    if script.suffix.lower() in (".h", ".hpp"):
        raise InputError(
            f"{script} is a C++ header; run the source that has main, "
            "or load a kernel of it in Python with npusim.ascendc.load"
        )


def run_script(script: Path, arguments: Sequence[str]) -> bool:
    """Whether the script ran to its end, or exited with status 0. Its traceback, if any, is printed."""
    check_script(script)
    if script.suffix.lower() in SOURCE_SUFFIXES:
        raise InputError(
            f"{script} is C++, and a search needs its kernel's arguments. In Python, call "
            f'npusim.tune(npusim.ascendc.load("{script}", "NAME"), *arguments, space={{"TILE": [...]}}), '
            "whose keys are the kernel's parameters, template parameters or macros"
        )
    install()
    saved = sys.argv, sys.path[:], sys.stdout, sys.stderr
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        with chdir(os.curdir):  # comes back, wherever the script goes
            runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return stop.code in (None, 0)
    except Exception as error:
        sys.stderr.writelines(_traceback(error).format())
        return False
    finally:
        sys.argv, sys.path[:], sys.stdout, sys.stderr = saved
    return True


def _traceback(error: Exception) -> TracebackException:
    """Without the simulator's frames, unless the fault may lie in them."""
    report = TracebackException.from_exception(error)
    frames = [frame for frame in report.stack[1:] if frame.filename not in _PLUMBING]
    if isinstance(error, InputError | Unsupported) or not (
        frames and frames[-1].filename.startswith(_PACKAGE)
    ):
        frames = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]
    report.stack[:] = frames
    return report
