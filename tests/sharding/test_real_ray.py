import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from streamrep import InputError
from streamrep.adapters.ray import ShardedAgent


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_on_a_real_local_ray(python_on_loopback, tmp_path):
    checks = Path(__file__).with_name("inside_namespace.py")
    options = ["-q", "-o", "addopts=", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inside"]
    done = python_on_loopback("-m", "pytest", checks, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 passed" in done.stdout


def test_a_missing_ray_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="`ray` extra"):
        ShardedAgent(tmp_path, 2)
