"""The manual says what the code does."""

import re
import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest
import typer

import npusim
from npusim.cli import COMMANDS

ROOT = Path(__file__).parents[1]
REFRESH = runpy.run_path(str(ROOT / "docs" / "refresh.py"))
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", [*REFRESH["STUBS"], REFRESH["RULES_PAGE"], *REFRESH["RUNNABLE"]])
def test_generated_parts_are_current(page):
    assert (ROOT / page).read_text(encoding="utf-8") == REFRESH["refreshed"](page), "run docs/refresh.py"


def code_blocks(page):
    blocks = re.findall(r"^```.*?^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [re.sub(r" +# .*", "", block) for block in blocks]


def test_the_chinese_readme_has_the_same_code_links_and_figures():
    english, chinese = (
        (ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "README.zh-CN.md")
    )
    assert code_blocks("README.zh-CN.md") == code_blocks("README.md")
    for pattern in (r"`[^`\n]+`", r"\]\((?!README)(.*?)\)", r"\d[\d.,]*\d"):
        assert set(re.findall(pattern, chinese)) == set(re.findall(pattern, english))
    assert "(README.zh-CN.md)" in english
    assert "(README.md)" in chinese


def test_the_readmes_kernel_is_that_of_its_example():
    kernel = code_blocks("README.md")[0].removeprefix("```cpp\n").removesuffix("```")
    assert kernel in (ROOT / "examples/cpp/bugs/missing_flag.asc").read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    fields = [name for name in dir(npusim.Run) if not name.startswith("_")]
    public = [name for name in npusim.__all__ if not isinstance(getattr(npusim, name), ModuleType)]
    names = [*public, *fields, *npusim.Options.__annotations__, *npusim.Finding.__struct_fields__]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_option(name):
    """Except for the fields of a ready-made kernel, which its own page has."""
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    top = typer.main.get_command(import_module(f"npusim.cli.{name}").app)
    commands = [top, *getattr(top, "commands", {}).values()]
    options = {
        option
        for command in commands
        for parameter in command.params
        if getattr(parameter, "rich_help_panel", None) != "Shape"
        for option in (*parameter.opts, *parameter.secondary_opts)
        if option.startswith("-") and not option.endswith("-completion")
    }
    assert [option for option in options if f"`{option}`" not in reference] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples_verify_their_results_and_draw_no_finding(example, tmp_path):
    command = [sys.executable, "-m", "npusim", "run", example, "--warnings-as-errors"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
