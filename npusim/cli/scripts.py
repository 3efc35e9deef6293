"""Running a user's script as `python SCRIPT` would, with `import asc` giving npusim's."""

import runpy
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from npusim.asc.alias import install
from npusim.errors import InputError


def run_script(script: Path, arguments: Sequence[str]) -> bool:
    """Whether the script ran to its end, or exited with status 0. Its traceback, if any, is printed."""
    if not script.is_file():
        raise InputError(
            f"cannot run {script}: {'it is not a file' if script.exists() else 'there is no such file'}"
        )
    install()
    saved = sys.argv, sys.path[:]
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script.absolute()), run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        return not stop.code
    except Exception as error:
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != str(script.absolute()):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return False
    finally:
        sys.argv, sys.path[:] = saved
    return True
