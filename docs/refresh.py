"""Rewrites the parts of the manual that come from the code. A test fails while any is out of date.

They are the table of rules.md, the output shown after each Python snippet and command of the pages in `RUNNABLE`,
and the stub files that show the names of `asc` to editors and type checkers.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import get_args

from npusim.asc.facade import homes
from npusim.program.catalogue import all_rules
from npusim.program.findings import Kind

ROOT = Path(__file__).resolve().parents[1]
RULES_PAGE = "docs/rules.md"
RUNNABLE = ("README.md", "README.zh-CN.md", "docs/tutorial.md", "docs/session.md")
STUBS = {"npusim/asc/__init__.pyi": "npusim.asc", "npusim/asc/adv/__init__.pyi": "npusim.asc.adv"}

_SNIPPET = re.compile(r"```python\n(?P<code>.*?)```\n(\n```text\n.*?```\n)?", re.DOTALL)
_COMMAND = re.compile(r"```console\n\$ npusim (?P<arguments>.*)\n(?s:.*?)```\n")
_TABLE_HEAD = "| Rule | Kind | Severity | What is wrong |\n|---|---|---|---|\n"


def refreshed(page):
    if page in STUBS:
        return _stub(STUBS[page])
    text = (ROOT / page).read_text(encoding="utf-8")
    return _with_rules(text) if page == RULES_PAGE else _with_outputs(text, f"{Path(page).stem.lower()}.py")


def _stub(package):
    names = homes(package) | (dict.fromkeys(("adv", "runtime"), package) if package == "npusim.asc" else {})
    lines = sorted(f"from {home} import {name} as {name}\n" for name, home in names.items())
    head = "# Written by docs/refresh.py. Calls that are made from a table have no static type.\n"
    return head + '# mypy: disable-error-code="attr-defined"\n' + "".join(lines)


def _with_rules(text):
    rules = sorted(all_rules().values(), key=lambda rule: (get_args(Kind).index(rule.kind), rule.name))
    rows = [f"| `{rule.name}` | {rule.kind} | {rule.severity} | {rule.summary} |\n" for rule in rules]
    return text.partition(_TABLE_HEAD)[0] + _TABLE_HEAD + "".join(rows)


def _with_outputs(text, script):
    """The snippets run one after the other, as a script of that name in an empty folder."""
    namespace, so_far = {"__name__": "__main__"}, []

    def run(snippet):
        placed = "\n" * "".join(so_far).count("\n") + snippet["code"]
        so_far.append(snippet["code"])
        Path(script).write_text("".join(so_far), encoding="utf-8")
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(placed, os.path.abspath(script), "exec"), namespace)
        output = printed.getvalue().replace(os.getcwd() + os.sep, "")
        return f"```python\n{snippet['code']}```\n" + (output and f"\n```text\n{output}```\n")

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return _SNIPPET.sub(run, _COMMAND.sub(_with_report, text))


def _with_report(command):
    """What the command prints, up to its first launch's time. C++ runs on Linux only."""
    if sys.platform != "linux":
        return command[0]
    words = [sys.executable, "-m", "npusim", *command["arguments"].split()]
    printed = subprocess.run(words, cwd=ROOT, capture_output=True, text=True).stdout
    head = re.match(r"(?s:.*?)bottleneck: .*\n", printed)[0]
    return f"```console\n$ npusim {command['arguments']}\n{head}```\n"


if __name__ == "__main__":
    for page in (*STUBS, RULES_PAGE, *RUNNABLE):
        (ROOT / page).write_text(refreshed(page), encoding="utf-8")
