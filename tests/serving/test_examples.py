"""The examples run as their users would run them."""

import re
import runpy
from pathlib import Path

from slow import slow

ROOT = Path(__file__).parents[2]


@slow
def test_the_feedback_loop_learns(capsys):
    runpy.run_path(str(ROOT / "examples/feedback_loop.py"), run_name="__main__")
    chance, *_, last = map(int, re.findall(r"(\d+)% clicks", capsys.readouterr().out))
    assert last > 1.4 * chance
