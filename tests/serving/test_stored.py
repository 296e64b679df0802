"""What earlier releases stored still opens. make_stored.py wrote these files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from streamrep import Agent, Recommender
from streamrep.adapters.journal import Journal
from streamrep.serving.shards.shard import Shard
from streamrep.storage.statefile import FORMAT_VERSION

ROWS = np.eye(3)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored") / str(request.param), tmp_path / "stored")


def check_shop(shop, model):
    assert model.items == ["tea", 7, "oil"]
    assert (model.agent.stats.rewards, model.agent.stats.pending) == (121, 2)
    assert [place.item for place in shop.recommend("ana", 3, skip_seen=True)] == ["oil"]
    assert shop.feedback("ana", "tea", 5) == ()
    assert (model.agent.stats.rewards, model.agent.stats.pending) == (122, 2)
    assert {shop.recommend(user, eligible=["tea", 7])[0].item for user in range(100, 110)} == {"tea"}


def test_a_recommender_file(stored):
    shop = Recommender.load(stored / "recommender")
    check_shop(shop, shop)


def test_a_recommenders_journal(stored):
    with Journal(stored / "shop") as journal:
        check_shop(journal, journal.recommender)


@pytest.mark.parametrize("name", ["kept", "trimmed"])
def test_an_agents_journal(stored, name, logged):
    lines = {line["id"]: line for line in logged(stored / name) if "propensity" in line}
    with Journal(stored / name, Agent(3, 0)) as journal:
        stats = journal.agent.stats
        assert (stats.decisions, stats.rewards, stats.pending, stats.ignored_rewards) == (7, 4, 4, 1)
        assert journal.choose(ROWS, "ana", key="first").id == 0
        assert [d.id for d in journal.choose_slate(csr_array(ROWS), 2, "é", key="slate")] == [1, 2]
        batch = journal.choose_many(ROWS, ["ana", 7], key="batch")
        assert [(d.id, d.index) for d in batch] == [(3, lines[3]["index"]), (4, lines[4]["index"])]
        assert journal.choose(task="bo", key="point").action.tolist() == lines[5]["action"]
        journal.observe_many([3, 4, 5, 6], [1, 0, 1, 0])
        assert (journal.agent.stats.rewards, journal.choose(ROWS).id) == (8, 7)


@pytest.mark.parametrize("stored", range(2, FORMAT_VERSION + 1), indirect=True)
def test_a_journal_of_the_catalogue_policy(stored):
    with Journal(stored / "catalogue", clock=lambda: 1e9) as journal:
        shop = journal.recommender
        assert (shop.items, shop.agent.stats.decisions) == (list(range(119)), 5)
        assert {place.item % 3 for place in shop.preview(7, 4)} == {1}
        assert shop.export_user("ana")["attributes"] == {"country": "nz"}
        assert [
            place.id for place in journal.recommend("bo", 2, where={"brand": "brand 1"}, key="retry")
        ] == [3, 4]
        assert [event.kind for event in journal.observe(0, "click")] == ["ignored_reward"]
        assert journal.observe(0, "buy") == ()


def test_a_folder_of_shards(stored):
    shards = [Shard(stored / "shards", number, 2, Agent(3, number)) for number in range(2)]
    assert [shard.stats().rewards for shard in shards] == [40, 40]
    lead, other = (shard.representation().mean for shard in shards)
    # The lead learns its log again with today's policy, and the other has the model that it was sent.
    np.testing.assert_allclose(other, lead, atol=0.1)
    assert lead.argmax() == other.argmax() == 0
    for shard in shards:
        shard.close()
