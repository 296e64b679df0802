"""The Python blocks of each page run as written, in order, in a folder that has only the examples."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from slow import slow

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(?:python|py)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


def program(text):
    """The blocks at their own line numbers, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(block[2])
    return code


def test_only_python_blocks_are_taken():
    page = "Text\n```sh\nls\n```\n- Item\n  ```python\n  a = 1\n  ```\n```python\nb = a\n```\n"
    assert program(page) == "\n" * 6 + "a = 1\n\n\nb = a\n"


@pytest.mark.parametrize(
    "page",
    [PAGES[0], *(pytest.param(page, marks=slow) for page in PAGES[1:])],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_snippets_run(page, tmp_path, python_on_loopback):
    code = program(page.read_text("utf-8"))
    script = tmp_path / f"{page.stem}_snippets.py"
    script.write_text(code, "utf-8")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if re.search(r"\bray\b", code):
        pytest.importorskip("ray")
        done = python_on_loopback(script, cwd=tmp_path)
    else:
        done = subprocess.run(
            [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=280
        )
    assert done.returncode == 0, done.stderr
