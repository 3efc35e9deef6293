"""The shape of the package. `lint-imports` checks its layers."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import npusim
import npusim.asc as asc
from npusim.asc import facade

ROOT = Path(npusim.__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "npusim").rglob("*.py")
}
# A result's display methods, and a search's progress bar, import their renderer when they are used.
DISPLAYS = ("npusim.runtime.run", "npusim.tuning.")


def imports_of(module):
    """Those inside functions and those for the type checker count too."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                assert alias.name != "*", module
                yield inner if (inner := f"{node.module}.{alias.name}") in FILES else node.module


def test_there_is_no_circle_of_imports_and_no_star():
    graph = {
        module: {
            other
            for other in imports_of(module)
            if other in FILES and not (module.startswith(DISPLAYS) and other.startswith("npusim.report"))
        }
        for module in FILES
    }
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError, which lists the circle
    assert order.index("npusim.runtime.core") < order.index("npusim.api.copies")


def test_a_bare_import_loads_nothing_heavy_and_reaches_the_documented_modules():
    script = (
        "import sys, npusim; assert 'numpy' not in sys.modules;"
        "npusim.errors.InputError, npusim.chip.chip_names, npusim.asc.data_copy;"
        "assert 'npusim.api.loads' not in sys.modules; npusim.tuning.load_searches"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_kernel_of_ordinary_types_does_not_wait_for_ml_dtypes(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "npusim", "run", "examples/first_kernel.py"]
    command += ["--html", tmp_path / "run.html"]
    imported = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    assert "simpy" in imported and "ml_dtypes" not in imported


def test_a_call_that_the_stub_file_lacks_or_misplaces_is_still_found(tmp_path):
    (tmp_path / "__init__.pyi").write_text("from npusim.api.moved import mmad as mmad\n")
    for name in ("mmad", "data_copy"):
        gathered = facade.Facade({"__name__": "npusim.asc", "__file__": str(tmp_path / "__init__.py")})
        assert gathered.attribute(name) is getattr(asc, name)
