"""Tests that start Ray. test_real_ray.py runs them in a network namespace that has only loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from streamrep import InputError, Recommender
from streamrep.adapters.ray import ShardedAgent, ShardedRecommender
from streamrep.experiments.simulation import resized
from streamrep.experiments.sweep import report, sweep
from streamrep.serving.backends import ShardsBackend
from streamrep.serving.json_requests import parse
from streamrep.serving.shards.ray_cluster import connect


@pytest.fixture(scope="module")
def ray():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray is started only in a network namespace that has only loopback")
    before = dict(os.environ)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    module = connect(None)
    assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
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
    """The lead is killed between calls, and the other shard while calls are under way.

    Candidates reach the actors read-only, both dense and sparse.
    """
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
        first, waiting = pids(), agent.choose_many(csr_array(np.eye(6)), range(40))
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


def test_a_service_on_shards_merges_and_outlives_a_killed_actor(ray, tmp_path):
    with ShardedRecommender(tmp_path / "shards", Recommender(range(6), seed=0), shards=2) as shop:
        backend, handles = ShardsBackend(shop), shop._actors.handles
        for turn in range(8):
            slates = backend.begin(
                [parse({"type": "recommend", "user": user, "k": 2}) for user in range(30)]
            ).finish()
            if turn == 4:
                os.kill(ray.get(handles[1].__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
            places = [place for slate in slates for place in slate["decisions"]]
            shop.observe_many([place["id"] for place in places], [place["item"] == 3 for place in places])
        shop.merge()
        assert (shop.stats().decisions, shop.stats().rewards, shop.stats().pending) == (480, 480, 0)
        clicks = ray.get(
            [
                h.__ray_call__.remote(lambda s: s._shop.model.response.quality.totals(np.array([3]))[0, 0, 0])
                for h in handles
            ]
        )
        assert clicks[0] == pytest.approx(clicks[1])
        assert shop.preview("new")[0].item == 3


JOINER = """
import sys
from streamrep.adapters.ray import ShardedAgent
from streamrep.cli import main

with ShardedAgent(sys.argv.pop(), 2, shards=1, address=sys.argv[-1]) as agent:
    agent.observe(agent.choose([[1, 0]], "ana").id, 1)
main()
"""


def test_another_process_joins_by_address_for_shards_and_for_a_sweep(ray, tmp_path):
    options = ["cold-start", "--tasks", "4", "--policy", "random", "--seeds", "2", "--json"]
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, "-c", JOINER, "simulate", *options, "--ray", address, tmp_path]
    # The cluster's own settings, whose HOME also holds the token that Ray made for it.
    names = "HOME", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    settings = ray.get(ray.remote(lambda: {name: os.environ[name] for name in names}).remote())
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    shape = resized("cold-start", tasks=4)
    assert json.loads(done.stdout) == report("cold-start", shape, sweep(shape, ["random"], [0, 1]))
    with ShardedAgent(tmp_path, 2, shards=1) as agent:
        assert agent.stats.rewards == 1
