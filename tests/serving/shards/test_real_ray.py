import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamrep import InputError, StateError
from streamrep.adapters.ray import ShardedAgent
from streamrep.serving.shards.actors import Actors


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_on_a_real_local_ray(python_on_loopback, tmp_path):
    checks = Path(__file__).with_name("inside_namespace.py")
    options = ["-q", "-o", "addopts=", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inside"]
    done = python_on_loopback("-m", "pytest", checks, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "4 passed" in done.stdout


def test_a_missing_ray_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="`ray` extra"):
        ShardedAgent(tmp_path, 2)


@pytest.mark.parametrize("address", ["", 6379])
def test_a_bad_address_is_refused_before_ray_is_imported(monkeypatch, tmp_path, address):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match="address must be"):
        ShardedAgent(tmp_path, 2, address=address)


def test_a_call_after_ray_has_shut_down_does_not_start_it_again():
    actors = Actors.__new__(Actors)
    actors._ray = SimpleNamespace(is_initialized=lambda: False)
    with pytest.raises(StateError, match="shut down"):
        actors.start("stats", {0: ()})
