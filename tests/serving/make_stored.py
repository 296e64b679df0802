"""Write a recommender file and journal folders for test_stored.py: `python make_stored.py FOLDER`.

Run it once for each release that changes a stored format, into a new folder of tests/serving/stored. What a
release has written is never made again, since it stands for the files that users hold.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from streamrep import Agent, Recommender, policies
from streamrep.adapters.journal import Journal
from streamrep.agent import shard_merging
from streamrep.serving.commands.agent import ChooseMany, EndTask, RewardMany
from streamrep.serving.commands.shard_merging import AdoptModel, MergeEvidence, TakeEvidence
from streamrep.serving.shards.shard import Shard

ROWS = np.eye(3)
WORTH = {"tea": 5, "jam": 1, 7: 2}


def rated(features=None):
    """Forty users have rated everything, and all like tea."""
    shop = Recommender(
        list(WORTH), features, dim=4 if features is None else 3, seed=0, policy=policies.Adaptive()
    )
    rng = np.random.default_rng(0)
    for user in range(40):
        for item, worth in WORTH.items():
            shop.feedback(user, item, worth + 0.3 * rng.normal())
        shop.end_user(user)
    return shop


def serve_shop(shop, oil):
    """Leaves decisions 0 and 1 pending. `oil` is the features of a new item."""
    shop.add_items(["oil"], oil)
    shop.retire_items(["jam"])
    shop.recommend("ana", 2, exclude=["oil"])
    shop.feedback("bo", "oil", 2)


def stocked():
    """The catalogue policy, with a history, attributes, context and kinds. Ana's slate is still waiting."""
    items = {n: {"brand": f"brand {n % 3}", "price": 1.0 + n, "tags": ["odd"] * (n % 2)} for n in range(120)}
    shop = Recommender(items, seed=0, rewards={"click": 1, "buy": 5}, reward_timeout=1e12)
    likes = [(user, item) for user in range(60) for item in range(user % 3, 120, 3) if (user + item) % 4]
    shop.warm_start(pd.DataFrame(likes, columns=["user", "item"]))
    return shop


def serve_catalogue(shop):
    shop.set_user("ana", {"country": "NZ"})
    first, *_ = shop.recommend("ana", 3, context={"device": "phone", "hour": 9})
    shop.observe(first.id, "click")
    shop.retire_items([119])


def serve_agent(journal):
    """Every kind of line, on both sides of a checkpoint. Leaves decisions 3 to 6 pending."""
    journal.observe(journal.choose(ROWS, "ana", key="first").id, 1)
    journal.checkpoint()
    journal.choose_slate(csr_array(ROWS), 2, "é", key="slate")
    journal.choose_many(ROWS, ["ana", 7], key="batch")
    journal.choose(task="bo", key="point")
    journal.choose(ROWS)
    journal.observe_many([1, 2, 2], [0, 1, 1])
    journal.learn(ROWS[0], 1, "cy")
    journal.end_task("cy")
    journal.advance()


def serve_shards(folder):
    """Forty rewards on each of two shards, and then a merge. They are left open."""
    starts, rng = [Agent(3, 0), Agent(3, 1)], np.random.default_rng(0)
    shard_merging.start_sharing(starts[1])
    lead, other = shards = [Shard(folder, number, 2, start) for number, start in enumerate(starts)]
    for shard in shards:
        for user in range(4):
            (made,) = shard.run(ChooseMany.of(ROWS, [user] * 10, key=f"choose {user}"))
            rewards = (np.array([d.index for d in made]) == 0) + rng.normal(0, 0.1, 10)
            shard.run(RewardMany.of([d.id for d in made], rewards, key=f"observe {user}"))
            shard.run(EndTask.of(user, key=f"end {user}"))
    ((_, model),) = lead.run(MergeEvidence.of(other.run(TakeEvidence.of(key="take")), key="merge"))
    other.run(AdoptModel.of(model, key="adopt"))
    return shards


def copy(folder, target):
    """Without SQLite's scratch files, which are empty between checkpoints."""
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("*-wal", "*-shm"))


def main(target):
    """Folders are copied while they are open, as a crash leaves them, so that their logs must be read."""
    target.mkdir(parents=True)
    shop = rated()
    serve_shop(shop, None)
    shop.save(target / "recommender")
    with tempfile.TemporaryDirectory() as scratch:
        for name, keep_log in (("kept", True), ("trimmed", False)):
            with Journal(Path(scratch, name), Agent(3, 0), keep_log=keep_log, clock=lambda: 1e9) as journal:
                serve_agent(journal)
                copy(Path(scratch, name), target / name)
        with Journal(Path(scratch, "shop"), rated(ROWS), clock=lambda: 1e9) as journal:
            serve_shop(journal, [[0, 0.5, 0.5]])
            copy(Path(scratch, "shop"), target / "shop")
        with Journal(Path(scratch, "catalogue"), stocked(), clock=lambda: 1e9) as journal:
            serve_catalogue(journal)
            journal.checkpoint()
            journal.recommend("bo", 2, where={"brand": "brand 1"}, key="retry")
            copy(Path(scratch, "catalogue"), target / "catalogue")
        shards = serve_shards(Path(scratch, "shards"))
        copy(Path(scratch, "shards"), target / "shards")
        for shard in shards:
            shard.close()


def reports(stored):
    """What each file and folder holds once it is opened, which may change a folder."""
    from states.report import report

    found = {"recommender": report(Recommender.load(stored / "recommender").agent)}
    for name in ("kept", "trimmed", "shop"):
        with Journal(stored / name) as journal:
            found[name] = report(journal.agent)
    for number in range(2):
        shard = Shard(stored / "shards", number, 2, Agent(3, number))
        found[f"shard {number}"] = report(shard._journal.agent)
        shard.close()
    return found


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    if not (target := Path(sys.argv[1])).exists():
        main(target)
    with tempfile.TemporaryDirectory() as scratch:
        found = reports(shutil.copytree(target, Path(scratch, "stored")))
    with (target / "reports.json").open("x") as file:
        print(json.dumps(found), file=file)
