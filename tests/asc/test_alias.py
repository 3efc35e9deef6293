"""`import asc`. Each case has a process of its own, as the alias lasts."""

import subprocess
import sys
from importlib.util import find_spec
from textwrap import dedent

import pytest


@pytest.fixture
def python(tmp_path):
    """Runs a script beside a stand-in for the real pyasc, and gives what it prints."""
    (tmp_path / "asc").mkdir()
    (tmp_path / "asc" / "__init__.py").write_text("REAL = True\n")
    (tmp_path / "asc" / "codegen.py").write_text("")

    def run(script):
        (tmp_path / "script.py").write_text(dedent(script))
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run


def test_the_alias_holds_only_once_installed_and_serves_every_path(python):
    printed = python("""
        import sys, npusim, npusim.asc as ours
        import asc, asc.codegen
        print(asc.REAL)

        npusim.install()
        npusim.install()
        import asc
        import asc.runtime.config as config
        import asc.lib.runtime as rt
        import asc.lib.host as host
        import asc.language.basic.data_copy
        from asc.adv import Matmul
        from asc.runtime import config as same
        from asc.runtime.jit import jit
        from asc.lib.runtime.support import DeviceInfoType
        from asc.language.adv.tiling import TCubeTiling
        from asc.language.basic import data_copy
        from asc.language.core.dtype import KnownTypes
        from asc.language.core.struct import Field, Struct, StructField
        from asc.language.fwk import *

        print(asc is ours, config is same is ours.runtime.config, rt is ours.lib.runtime, host is ours.lib.host)
        print(TCubeTiling is ours.adv.TCubeTiling, data_copy is ours.data_copy, TPipe is asc.language.TPipe)
        print(asc.core.struct.Struct is Struct, ours.__spec__.name == "npusim.asc", "torch" not in sys.modules)
        try:
            import asc.codegen
        except ModuleNotFoundError as error:
            print(error.name == "asc.codegen")
    """)
    assert printed == ["True"] * 12


@pytest.mark.skipif(find_spec("torch") is None, reason="torch is not installed")
@pytest.mark.parametrize("start", ["import torch; npusim.install()", "npusim.install(); import torch"])
def test_the_npu_device_is_the_cpu(python, start):
    printed = python(f"""
        import npusim
        {start}
        x = torch.rand(4, dtype=torch.float16, device="npu")
        made = [x, torch.randint(0, 5, (2,), device="npu:0"), torch.zeros_like(x, device="npu"), x.to("npu")]
        made += [torch.empty((2, 2), device=torch.device("npu")), x.npu(), x.to(torch.float32)]
        print(*[tensor.device for tensor in made], torch.ones(1, device="meta").device, made[-1].dtype)
    """)
    assert printed == ["cpu"] * 7 + ["meta", "torch.float32"]


def test_a_small_kernel_loads_no_family_that_it_does_not_use():
    script = """
import sys, npusim
npusim.install()
import asc
asc.add, asc.TPipe
print([name for name in ("adv", "loads", "vector.sorting") if f"npusim.api.{name}" in sys.modules])
print("sort32" in dir(asc), hasattr(asc, "no_such_call"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\nTrue False\n"
