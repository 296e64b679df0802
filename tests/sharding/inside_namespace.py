"""Tests that start Ray. test_real_ray.py runs them in a network namespace that has only loopback."""

import os
import signal
import socket
import threading
from pathlib import Path

import numpy as np
import pytest

from streamrep import InputError
from streamrep.adapters.ray import ShardedAgent
from streamrep.adapters.ray._cluster import connect
from streamrep.adapters.ray._sweep import sweep_on_ray
from streamrep.adapters.simulation import resized
from streamrep.adapters.sweep import sweep


@pytest.fixture(scope="module")
def ray():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray is started only in a network namespace that has only loopback")
    before = dict(os.environ)
    module = connect(None)
    assert all(os.environ.get(name) == before.get(name) for name in ("HOME", "RAY_USAGE_STATS_ENABLED"))
    yield module
    module.shutdown()


def test_a_private_ray_has_the_settings_that_keep_it_on_loopback(ray):
    def settings():
        provider = Path("~/ray_bootstrap_config.yaml").expanduser().read_text()
        return (
            provider,
            os.environ["RAY_USAGE_STATS_ENABLED"],
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"],
        )

    assert ray.get(ray.remote(settings).remote()) == ("provider: {type: local}\n", "0", "0")
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]


def test_killed_actors_lose_nothing(ray, tmp_path):
    """The lead is killed between calls, and the other shard while calls are under way."""
    rng, ids = np.random.default_rng(0), []
    thetas = rng.standard_normal((40, 2)) @ rng.standard_normal((2, 6))

    def serve(batches):
        for _ in range(batches):
            made = agent.choose_many(rng.standard_normal((40, 5, 6)), range(40))
            agent.observe_many([d.id for d in made], np.sum(thetas * [d.action for d in made], axis=1))
            ids.extend(decision.id for decision in made)

    def pids():
        return ray.get([actor.__ray_call__.remote(lambda _: os.getpid()) for actor in agent._actors.handles])

    with ShardedAgent(tmp_path, 6, 0, shards=2, merge_every=120) as agent:
        serve(10)
        first, waiting = pids(), agent.choose_many(np.eye(6), range(40))
        stats, basis = agent.stats, agent.representation.basis
        os.kill(first[0], signal.SIGKILL)
        assert agent.stats == stats
        np.testing.assert_array_equal(agent.representation.basis, basis)
        killer = threading.Timer(0.02, os.kill, (first[1], signal.SIGKILL))
        killer.start()
        serve(20)
        killer.join()
        events = agent.observe_many(
            [d.id for d in waiting], np.sum(thetas * [d.action for d in waiting], axis=1)
        )
        assert not [event for event in events if event.kind == "ignored_reward"]
        stats = agent.stats
        assert (stats.decisions, stats.rewards, stats.pending, stats.ignored_rewards) == (1_240, 1_240, 0, 0)
        assert len(set(ids)) == 1_200
        assert not set(first) & set(pids())
        with pytest.raises(InputError, match="started with 2 shards, not 1"):
            ShardedAgent(tmp_path, 6, 0, shards=1)


def test_a_sweep_on_ray_gives_the_local_results(ray):
    shape, finished = resized("cold-start", tasks=4), []
    assert sweep_on_ray(shape, ["random"], [0, 1], "local", finished.append) == sweep(
        shape, ["random"], [0, 1]
    )
    assert sum(finished) == 8
