"""The agent's own log, as the journal writes it."""

import itertools
import json

import numpy as np
import pytest
from slow import slow

from streamrep import Agent, InputError, Recommender
from streamrep.adapters.journal import Journal
from streamrep.adapters.logs import replay
from streamrep.serving.commands import REQUESTS

CANDIDATES = np.array([[1.0, 0], [0, 1], [0.5, 0.5]])


def test_each_reward_goes_to_its_own_decision(tmp_path, read):
    with Journal(tmp_path, Agent(2, seed=0, min_exploration=0.5)) as journal:
        made = [journal.choose(CANDIDATES[: 2 + at % 2], task) for at, task in enumerate(["7", 7, None, "7"])]
        for at, reward in [(2, 2.0), (0, 0.5), (2, 9.0), (1, 1.0)]:
            journal.observe(made[at].id, reward)
    expected = [
        (d.task, d.index, reward, d.propensity) for d, reward in zip(made, [0.5, 1, 2, 0], strict=True)
    ]
    found = read(tmp_path)
    assert found.seen == read(tmp_path / "decisions.jsonl").seen == expected[:3]
    assert np.array_equal(found.candidates(1), CANDIDATES)
    assert (found.log.users, found.log.items) == (2, 3)
    assert sorted((+found.log.skipped).values()) == [1, 1]
    assert "--default-reward" in found.log.notes[0]
    assert read(tmp_path, default_reward=0).seen == expected


@pytest.mark.parametrize("limit", [{"reward_timeout": 25}, {"max_pending": 2}])
@pytest.mark.parametrize("default", [-1.0, None])
def test_decisions_expire_as_they_did_in_the_agent(limit, default, tmp_path, read):
    start = Agent(2, seed=0, default_reward=default, **limit)
    with Journal(tmp_path, start, clock=itertools.count(10, 10).__next__) as journal:
        made = [journal.choose(CANDIDATES) for _ in range(6)]
        journal.observe(made[5].id, 5.0)
        journal.observe(made[0].id, 9.0)  # too late
        stats = journal.agent.stats
    found = read(tmp_path)
    assert stats.expired_decisions >= 4
    silent, left_out = (stats.expired_decisions + stats.pending, 0) if default else (0, stats.pending)
    assert [row[2] for row in found.seen] == [default] * silent + [5]
    assert found.log.rows == stats.rewards + stats.pending - left_out
    assert found.log.skipped["decisions that still await their reward"] == left_out


def test_a_recommenders_slates_name_their_items(tmp_path, read):
    with Journal(tmp_path, Recommender(["tea", "jam", "oil"], seed=0, dim=4)) as journal:
        slate = journal.recommend("ana", 2)
        for place in slate:
            journal.feedback("ana", place.item, 1)
    found = read(tmp_path)
    assert [len(found.candidates(row)) for row in (0, 1)] == [3, 2]
    shown = [found.candidates(at)[row[1]].argmax() for at, row in enumerate(found.seen)]
    assert [found.log.features[column] for column in shown] == [place.item for place in slate]


@slow
def test_rows_without_candidates_teach_but_are_not_scored(tmp_path):
    with Journal(tmp_path, Agent(2, seed=0)) as journal:
        journal.observe(journal.choose().id, 1.0)
        journal.learn([1, 0], 1.0, "ana")
    report = replay(tmp_path, policies=["adaptive"])
    assert (report.rows, report.agent.stats.rewards, report.policies["adaptive"].value) == (2, 2, None)
    assert "No row offers a choice" in report.warnings[0]


def test_an_ended_task_starts_afresh_and_a_log_without_exploration_is_doubted(tmp_path):
    with Journal(tmp_path, Agent(2, seed=0)) as journal, journal.batch():
        for _ in range(40):
            for _ in range(3):
                decision = journal.choose(CANDIDATES[:2])
                journal.observe(decision.id, float(decision.index))
            journal.end_task()
    report = replay(tmp_path, policies=["random", "adaptive"])
    assert len(report.cold_start["logging"]) == 3
    assert report.agent.stats.tasks == 0
    assert not report.policies["random"].supported
    assert "min_exploration" in report.warnings[0]
    assert "cannot tell the policies apart" in report.verdict


def test_every_segment_of_a_folder_is_read(tmp_path, read):
    with Journal(tmp_path, Agent(2, seed=0)) as journal:
        for reward in range(3):
            decision = journal.choose(CANDIDATES)
            journal.erase_user("bob")  # which makes the next checkpoint start a segment
            journal.checkpoint()
            journal.observe(decision.id, reward)
    assert len(list(tmp_path.glob("decisions*.jsonl"))) > 1
    assert [row[2] for row in read(tmp_path).seen] == [0, 1, 2]


HEADER = {"type": "header", "format": 1, "dim": 2}
DECISION = {"type": "decision", "id": 0, "candidates": [[1, 0], [0, 1]], "index": 1, "propensity": 0.5}
REWARD = {"type": "reward", "id": 0, "reward": 1}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_a_torn_last_line_and_unknown_types_are_counted(write, read):
    text = lines(HEADER, DECISION, {"type": "future"}, REWARD, REWARD | {"reward": 3}) + '{"type":"rew'
    found = read(write(text, "log.jsonl"))
    assert found.seen == [(None, 1, 1, 0.5)]
    assert list((+found.log.skipped).values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([HEADER | {"format": 2}], "line 1: the log has the newer format 2"),
        ([HEADER, HEADER | {"dim": 3}], "second header"),
        ([HEADER, DECISION | {"propensity": 0}], "line 2: propensity is 0"),
        ([HEADER, DECISION | {"index": 2}], "line 2: index is 2"),
        ([HEADER, DECISION | {"candidates": [[1], [2]]}], "line 2: candidates must"),
        ([HEADER, DECISION | {"candidates": [{"indices": [2], "values": [1]}]}], "line 2: candidates must"),
        ([HEADER, DECISION, REWARD | {"reward": "1"}], "line 3: reward is '1'"),
        ([HEADER, DECISION], "no row to replay"),
    ],
)
def test_a_fault_is_named(records, message, write, read):
    with pytest.raises(InputError, match=message):
        read(write(lines(*records), "log.jsonl"))


def test_a_young_folder_of_clicks_alone_counts_waiting_slates_as_its_default(tmp_path):
    def replayed(folder, **settings):
        clicked = np.random.default_rng(0).random(200) < 0.15
        with Journal(folder, Recommender(range(9), seed=0, **settings)) as journal, journal.batch():
            for user, click in enumerate(clicked):
                (place,) = journal.recommend(user)
                if click:
                    journal.observe(place.id, 1)
        return replay(folder, policies=["random"]), clicked.mean()

    report, truth = replayed(tmp_path / "service", reward_timeout=600, default_reward=0)
    assert (report.rows, report.policies["logging"].value) == (200, pytest.approx(truth))
    assert "still await their reward" in report.warnings[0]
    assert report.source == str(tmp_path / "service")
    assert "--default-reward 0" in replayed(tmp_path / "no default")[0].warnings[0]


def test_lines_of_every_command_are_understood(write, read, monkeypatch):
    monkeypatch.setitem(REQUESTS, "later_command", REQUESTS["set_holdout"])
    idle = [
        {"type": kind} for kind in ("set_holdout", "keep_event", "adopt_model", "offsets", "later_command")
    ]
    jump = [DECISION | {"id": 10**9, "placement": "home"}, REWARD | {"id": 10**9, "reward": 2}]
    found = read(write(lines(HEADER, DECISION, *idle, REWARD, *jump), "log.jsonl"))
    assert [row[2] for row in found.seen] == [1, 2]
    assert not +found.log.skipped


def test_a_log_with_every_rule_of_a_site_is_read_and_only_the_models_own_choices_are_scored(tmp_path, read):
    shop = Recommender(
        {f"i{n}": {"odd": n % 2} for n in range(12)}, seed=0, rewards={"click": 1}, min_exploration=0.5
    )
    with Journal(tmp_path / "shop", shop) as journal:
        journal.configure(rewards={"click": 1, "wish": 3}, placements={"email": {"k": 2, "skip_liked": True}})
        journal.feedback("cookie", "i1", "wish")
        journal.merge_users("cookie", into="ana")
        journal.recommend("ana", placement="email", page=1, pin={"i0": 0}, where={"odd": {"not": 5}})
        second = journal.recommend("ana", placement="email", page=1)
        journal.recommend("ana", 1, strategy="trending")
        journal.observe(second[0].id, "wish")
    found = read(tmp_path / "shop")
    assert not +found.log.skipped
    assert found.weights[-5:] == [0, 1, 1, 1, 0]
    assert [len(found.candidates(row)) for row in range(-5, 0)] == [11, 10, 9, 8, 12]
    assert [row[2] for row in found.seen[-5:]] == [0, 0, 3, 0, 0]
