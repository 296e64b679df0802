"""A history with times, played in time order."""

import json

import numpy as np
import pandas as pd
import pytest
from slow import slow

from streamrep import InputError, Recommender
from streamrep.adapters.logs import replay

EPOCH = 1_700_000_000
BASELINES = ["trending", "rules", "again", "popularity"]


def frame(users, items, gap=60):
    return pd.DataFrame({"user": users, "item": items, "time": EPOCH + gap * np.arange(len(items))})


@pytest.fixture(scope="module")
def news():
    """A story is read for about an hour, and never again."""
    rng = np.random.default_rng(0)
    return frame(rng.integers(600, size=1_500), np.arange(1_500) // 12 + rng.integers(5, size=1_500))


@pytest.fixture(scope="module")
def report(news):
    return replay(news, items=pd.DataFrame({"item": range(140), "title": [f"Story {n}" for n in range(140)]}))


def test_news_is_played_in_time_order_by_default(news, report):
    assert list(report.policies) == ["catalogue", *BASELINES, "random"]
    ranking, live = report.ranking, report.live
    assert (ranking.split, ranking.since, ranking.learned_rows) == ("live", EPOCH + 60 * 1_200, 1_200)
    assert (
        min(report.policies[x].low for x in ("catalogue", "trending"))
        > 5 * report.policies["popularity"].high
    )
    assert live.half_life <= 3_600
    assert report.policies["trending"].value == pytest.approx(max(x["ndcg"] for x in live.half_lives))
    assert live.best_baseline == "trending"
    assert "the trending list, the best of the baselines" in report.verdict
    assert live.signals[0].signal == "trend"
    frozen = replay(news, split="time", policies=["catalogue"])
    assert (frozen.live, frozen.ranking.split) == (None, "time")
    assert frozen.policies["catalogue"].high < report.policies["catalogue"].low / 2


def test_groups_and_periods_add_up_to_the_whole(report):
    groups, total = report.ranking.groups, report.policies["catalogue"].value * report.ranking.hidden_likes
    halves = [
        ("first_visits", "later_visits"),
        ("returning_users", "new_users"),
        ("known_items", "new_items"),
    ]
    for parts in [*([groups[a], groups[b]] for a, b in halves), report.live.periods]:
        assert len(parts) > 1
        assert sum(part.likes * part.policies["catalogue"].value for part in parts) == pytest.approx(total)
    assert groups["all"].users < groups["all"].likes


def test_examples_are_by_title_and_the_report_is_json(news, report):
    assert len(report.live.examples) == 3
    for example in json.loads(json.dumps(report.to_dict(), allow_nan=False))["live"]["examples"]:
        row = news[news.time == example["time"]].iloc[0]
        earlier = news[(news.user == row.user) & (news.time < row.time)].item[-3:]
        assert (example["chosen"], example["recent"]) == (
            f"Story {row['item']}",
            [f"Story {x}" for x in earlier],
        )
        assert {name: len(titles) for name, titles in example["lists"].items()} == {
            "catalogue": 10,
            "trending": 10,
        }


def test_a_loss_is_said_plainly(news):
    report = replay(news, policies=["popularity", "random", "trending", "rules"])
    assert report.verdict.startswith(
        "The popularity policy lost: it would have done worse than the trending list, the best"
    )
    assert "It did worse than the rules list" in report.verdict


def test_repeats_are_scored_apart_unless_they_are_asked_for():
    rng = np.random.default_rng(0)
    users = rng.integers(60, size=1_500)
    habits = np.where(
        rng.random(1_500) < 0.7, 3 * users + rng.integers(3, size=1_500), rng.integers(180, size=1_500)
    )
    apart, both = (
        replay(frame(users, habits), policies=["trending", "again"], repeats=x) for x in (False, True)
    )
    groups = apart.ranking.groups
    assert groups["all"] == groups["new_to_user"]
    assert groups["repeats"].policies["again"].low > 0.6 > 0.2 > apart.policies["again"].high
    assert "of the likes, it did worse than the again list" in apart.verdict
    assert both.ranking.hidden_likes == groups["all"].likes + groups["repeats"].likes
    assert both.policies["again"].low > 0.4
    assert "lost" in both.verdict


def test_the_order_of_a_files_ties_tells_nothing():
    """Each order lists five random items by id. In that order, the next id would be easy to foresee."""
    rng = np.random.default_rng(0)
    lines = [
        (n, (start + step) % 400, n)
        for n, start in enumerate(rng.integers(80, size=600) * 5)
        for step in range(5)
    ]
    log = pd.DataFrame(lines, columns=["user", "item", "time"])
    report = replay(log, policies=["rules"], top=1)
    assert report.policies["rules"].high < 0.6  # 0.8 if the lines came as listed
    assert replay(log.sample(frac=1, random_state=0), policies=["rules"], top=1).policies == report.policies
    assert "complete a basket" in report.notes[-1]


def test_a_baseline_with_times_is_scored_on_its_latest_list_before_each_event(news):
    def value(lists):
        return replay(news, baseline=lists, policies=["random"])

    just_before = value(news.assign(time=news.time - 1))
    assert just_before.policies["baseline"].value == 1
    assert "worse than the baseline" in just_before.verdict
    assert not just_before.warnings
    assert value(news).policies["baseline"].value == 0  # a list made at the event's own time is too late
    dates = pd.to_datetime(news.time - 1, unit="s").astype(str)
    assert value(pd.DataFrame({"item": news.item, "date": dates})).policies["baseline"].value == 1
    assert "stands still" in value(news[["item"]]).warnings[1]
    assert "times are not used" in replay(news, baseline=news, split="time", policies=["random"]).warnings[1]
    with pytest.raises(InputError, match="not of the log's kind"):
        value(news.assign(time=25_569 + news.time / 86_400))  # a spreadsheet's days
    with pytest.raises(InputError, match="no list from before the log's end"):
        value(news.assign(time=2 * EPOCH))


def test_the_saved_state_is_at_the_logs_end_and_has_shown_nothing(news, tmp_path):
    report = replay(news, policies=["catalogue"], scored=20, save=tmp_path / "state")
    shop = Recommender.load(tmp_path / "state")
    assert 20 <= report.ranking.hidden_likes < 40
    assert (shop.agent.stats.rewards, shop.agent.stats.decisions) == (1_500, 0)
    assert shop.preview(None)[0].item in set(news.item[-30:])


@pytest.mark.parametrize(
    ("extra", "options", "likes"),
    [
        ({"event": ["view", "purchase", "dislike"]}, {}, 2),
        ({"event": ["view", "purchase", "wish"]}, {"worth": {"purchase": 5, "view": 0}}, 1),
        ({"view": [1, 1, 0], "buy": [0, 1, 0]}, {"worth": {"view": 1, "buy": 5}, "liked": 1}, 2),
        ({"rating": [1, 5, 3]}, {"liked": 4}, 1),
    ],
)
def test_kinds_and_ratings_all_teach_and_only_likes_are_scored(extra, options, likes):
    log = frame(np.arange(150), np.arange(150) % 7).assign(**{name: x * 50 for name, x in extra.items()})
    report = replay(log, policies=["catalogue", "adaptive", "trending"], **options)
    assert report.ranking.hidden_likes == 10 * likes
    assert report.policies["catalogue"].value > 0.3
    assert report.agent.stats.rewards == 150


def test_a_log_whose_rows_share_one_time_is_split_by_user(news):
    assert replay(news.assign(time=EPOCH), policies=["random"]).ranking.split == "user"
    with pytest.raises(InputError, match="share its first time"):
        replay(news.assign(time=EPOCH), split="live")


@pytest.mark.parametrize(
    "options", [{"repeats": True}, {"scored": 9}, {"policies": ["rules"]}, {"policies": ["trending"]}]
)
def test_what_needs_time_order_is_refused_elsewhere(options, news):
    with pytest.raises(InputError, match="--split live"):
        replay(news[:50], split="user", **options)


def test_a_log_with_nothing_to_score_gives_no_verdict(tmp_path):
    report = replay(frame([1] * 5, [2] * 5))
    report.write_html(tmp_path / "page.html")
    report.plot(tmp_path / "plot.png")
    assert report.verdict.startswith("This log cannot tell")
    assert "<img" not in (tmp_path / "page.html").read_text()


@slow
def test_a_change_in_tastes_is_marked(tmp_path):
    rng = np.random.default_rng(0)
    users, change = rng.integers(400, size=15_000), 13_500
    clubs = (users + 3 * (np.arange(15_000) >= change)) % 8
    report = replay(frame(users, 40 * clubs + rng.integers(40, size=15_000)), repeats=True)
    (switch,) = report.live.switches
    assert change < (switch.time - EPOCH) / 60 < change + 1_000
    report.write_html(tmp_path / "page.html")
    assert "tastes had changed" in (tmp_path / "page.html").read_text()


@slow
def test_globo(public):
    report = replay(public / "globo" / "views.csv.gz")
    assert report.policies["catalogue"].low < 0.336 < report.policies["catalogue"].high
    assert {x["seconds"]: x["ndcg"] for x in report.live.half_lives}[3_600] == pytest.approx(0.289, abs=0.005)
    assert report.policies["popularity"].high < 0.01
