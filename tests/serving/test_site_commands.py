"""The lists of a site, sign-ins and settings, in a folder, over HTTP's JSON and on shards."""

import json
import threading

import pytest
from serving.folders import crashed, holders, lines_of, store_plainly
from serving.shards.conftest import plain_actors  # noqa: F401

from streamrep import Agent, InputError, Recommender
from streamrep.adapters.ray import ShardedRecommender
from streamrep.native import threads
from streamrep.recommender.shard_merging import shard_of
from streamrep.serving.bootstrap import Sources, open_folder, open_shards
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, parse

pytestmark = pytest.mark.usefixtures("plain_actors")

ITEMS = {f"i{n}": {"kind": f"kind {n % 3}"} for n in range(30)}
KINDS = {"click": 1, "buy": 5}
DAY = 86_400


def shop(**settings):
    return Recommender(ITEMS, seed=0, rewards=KINDS, reward_timeout=600, **settings)


def ask(journal, **fields):
    return json.loads(json.dumps(answer(journal, parse(json.loads(json.dumps(fields))))))


def test_every_rule_goes_through_json_and_the_log_and_survives_a_crash(folder):
    rules = {
        "pin": {"i7": 0},
        "boost": [{"where": {"kind": "kind 1"}, "by": 2}],
        "where": {"kind": {"not": "kind 2"}},
    }
    with Journal(folder, shop(), clock=lambda: 1e9) as journal:
        settings = ask(
            journal, type="configure", placements={"email": {"k": 4, "reward_timeout": DAY} | rules}
        )
        assert (settings["type"], settings["rewards"], settings["retention_days"]) == (
            "settings",
            KINDS,
            None,
        )
        request = {
            "user": "cookie",
            "placement": "email",
            "page": "p",
            "strategy": "trending",
            "skip_liked": True,
        }
        first = ask(journal, type="recommend", key=1, **request)["decisions"]
        assert (len(first), first[0]["item"], len(journal.recommend("bo", 1, placement="email"))) == (
            4,
            "i7",
            1,
        )
        ask(journal, type="merge_users", user="cookie", into="ana")
        copy = crashed(folder)
    (line,) = (line for line in lines_of(copy) if line.get("page"))
    assert (line["k"], line["pin"], line["shown"][0][1:]) == (4, {"i7": 0}, ["i7", 1])
    with Journal(copy, clock=lambda: 1e9 + 3_600) as journal:
        assert ask(journal, type="recommend", key=1, **request)["decisions"] == first
        second = ask(journal, type="preview", **request | {"user": "ana", "k": 30})["items"]
        assert len({each["item"] for each in first + second}) == len(first + second) == 20
        assert ask(journal, type="reward", id=first[1]["id"], reward="buy")["events"] == []
        assert ask(journal, type="audience", item=first[1]["item"], k=5)["users"][0].keys() == {
            "user",
            "score",
        }
        email = ask(journal, type="placements")["placements"][1]
        assert (email["name"], email["slates"], email["earned"]) == ("email", 2, 5)


@pytest.mark.parametrize("ended", [False, True])
def test_erasing_a_user_erases_the_ids_that_were_merged_into_them(folder, monkeypatch, ended):
    store_plainly(monkeypatch)
    with Journal(folder, shop(max_tasks=1)) as journal:
        for user, into in ("first-cookie", "second-cookie"), ("second-cookie", "ana@example.org"):
            journal.observe(journal.recommend(user, page=f"{user}/1")[0].id, "buy", 12.3456)
            journal.checkpoint()
            journal.merge_users(user, into=into)
        journal.recommend("other")
        journal.checkpoint()
        assert len(journal.export_user("ana@example.org")["likes"]) >= 1
        if ended:
            journal.end_task("ana@example.org")
        journal.erase_user("ana@example.org")
    assert holders(folder, "cookie") == holders(folder, "ana@") == holders(folder, "12.3456") == []


def test_the_audience_has_the_users_on_disk_and_lets_other_calls_through(folder, monkeypatch):
    monkeypatch.setattr(threads, "_TURN", 0)
    with Journal(folder, shop(max_tasks=5)) as journal:
        with journal.batch():
            for user in range(90):
                for step in range(4):
                    journal.feedback(user, f"i{user % 3 + 3 * ((user // 3 + step) % 10)}", "buy")
        journal.checkpoint()
        journal.erase_user(4)
        found, served = [], 0
        (thread := threading.Thread(target=lambda: found.extend(journal.audience("i1", 200)))).start()
        while thread.is_alive() and served < 10_000:
            served += len(journal.preview(None))
        thread.join()
        assert (sorted(int(user) for user, _ in found), served > 5) == (sorted({*range(90)} - {4}), True)
        assert sum(int(user) % 3 == 1 for user, _ in found[:15]) >= 13
        assert journal.agent._ledger.user_cache.changed < 10


def on_other_shards(count):
    names = (f"user-{n}-x" for n in range(100))
    return [next(name for name in names if shard_of(name, 3) == shard) for shard in range(count)]


def test_a_sign_in_across_shards_moves_likes_and_later_clicks_and_erasure_finds_both(tmp_path, monkeypatch):
    store_plainly(monkeypatch)
    cookie, ana = on_other_shards(2)
    with ShardedRecommender(tmp_path / "shards", shop(), shards=3) as shards:
        shards._actors.crashes = iter([False, True] * 1_000).__next__
        shards.feedback(ana, "i0", "buy")
        shards.feedback(cookie, "i1", "buy")
        shards.set_user(cookie, {"device": "phone"})
        first, second = shards.recommend(cookie, 2, exclude=["i0", "i1"])
        for _ in range(2):
            shards.merge_users(cookie, into=ana)
        shards._actors.crashes = lambda: False
        assert shards.observe(first.id, "click") == ()
        held = shards.export_user(ana)
        assert (held["likes"], held["attributes"]) == (["i0", "i1", first.item], {"device": "phone"})
        assert shards.preview(ana, eligible=[second.item], skip_seen=True) == []
        assert [user for user, _ in shards.audience("i1")] == [ana]
        shards.merge()
        for user in cookie, ana:
            assert shards.preview(user, eligible=["i1"], strategy="bestsellers")[0].score == pytest.approx(1)
        shards.feedback(cookie, "i2", "buy")
        shards.erase_user(ana)
        assert shards.stats().tasks == 0
    assert [
        name
        for path in (tmp_path / "shards").iterdir()
        for user in (cookie, ana)
        for name in holders(path, user)
    ] == []


def test_shards_share_their_settings_and_keep_an_anonymous_page_together(tmp_path):
    with ShardedRecommender(tmp_path / "shards", shop(), shards=3) as shards:
        assert shards.configure(placements={"home": {"k": 5}})["placements"] == {"home": {"k": 5}}
        slates = [shards.recommend(None, placement="home", page="view") for _ in range(6)]
        assert len({place.item for slate in slates for place in slate}) == 30
        assert [len(slate) for slate in shards.recommend_many(on_other_shards(3), placement="home")] == [
            5
        ] * 3
        assert shards.placements()["home"].slates == 9
    with open_shards(tmp_path / "shards", Sources(rewards={"wish": 2}), {"reward_timeout": 60}) as shards:
        assert (shards.configure()["rewards"], shards.configure()["reward_timeout"]) == ({"wish": 2}, 60)


def test_options_at_a_restart_are_configured_and_then_kept(folder):
    with Journal(folder, shop()) as journal:
        journal.feedback("ana", "i0", "buy")
    given = {"min_exploration": 0.1, "retention_days": 7}
    for sources, options in (
        (Sources(rewards=KINDS | {"wish": 3}), given),
        (Sources(), given),
        (Sources(), {}),
    ):
        with open_folder(folder, sources, options) as journal:
            assert journal.configure().items() >= (given | {"rewards": KINDS | {"wish": 3}}).items()
            assert journal.export_user("ana")["likes"] == ["i0"]
    assert sum(line["type"] == "configure" for line in lines_of(folder)) == 1
    with pytest.raises(InputError, match="seed 0, not 1"):
        open_folder(folder, Sources(), {"seed": 1})


@pytest.mark.parametrize("kept", [None, 10 * DAY, DAY])
def test_users_on_disk_follow_a_new_timeout(folder, kept):
    now = [1e9]
    with Journal(folder, Agent(2, 0, task_timeout=2 * DAY, max_tasks=1), clock=lambda: now[0]) as journal:
        for user in range(5):
            journal.learn([1, 0], 1, user)
        journal.checkpoint()
        journal.configure(task_timeout=kept)
        now[0] += 1.5 * DAY if kept == DAY else 3 * DAY
        journal.stats()
        journal.checkpoint()
        assert journal.status()["users"] == (0 if kept == DAY else 5)


def test_a_folder_that_begins_from_another_has_its_keys_and_settings_and_new_rewards(folder, tmp_path):
    with Journal(folder, shop()) as journal:
        journal.configure(retention_days=30)
        slate = journal.recommend("ana", 2, key="once")
    sources = Sources(source=folder, rewards={"wish": 3})
    with open_folder(tmp_path / "new", sources, {}) as journal:
        crash = crashed(tmp_path / "new")
    with Journal(crash) as journal:
        assert journal.recommend("ana", 2, key="once") == slate
        settings = journal.configure()
        assert (settings["retention_days"], settings["rewards"]["wish"]) == (30, 3)


@pytest.mark.parametrize("begin", [open_folder, open_shards])
def test_an_experiment_goes_on_in_a_folder_that_begins_from_its_own(folder, tmp_path, begin):
    def trade(service, users):
        for user in users:
            service.observe((slate := service.recommend(user, 2))[0].id, "buy")
            yield slate.arm

    with Journal(folder, shop()) as journal:
        arms = [{"name": "a", "share": 0.5, "defaults": {"strategy": "new"}}, {"name": "b", "share": 0.5}]
        journal.start_experiment("first", arms, cap=100)
        before = list(trade(journal, range(20)))
    with begin(tmp_path / "new", Sources(source=folder), {}) as service:
        assert list(trade(service, range(30)))[:20] == before
        [found] = service.experiments()
    assert [sum(arm[name] for arm in found["arms"]) for name in ("users", "slates")] == [30, 50]
    assert sum(arm["users"] * arm["outcome"]["per_user"] for arm in found["arms"]) == pytest.approx(250)
