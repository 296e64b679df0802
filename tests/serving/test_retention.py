"""The log is kept in segments, within a size or an age."""

import numpy as np
import pytest
from serving.folders import crashed, either_shop, lines_of, shop_of, visit

from streamrep import Agent, InputError
from streamrep.serving.journal.journal import Journal
from streamrep.storage import segments


def log_bytes(folder):
    return sum(path.stat().st_size for path in folder.glob("*.jsonl"))


@either_shop
def test_the_log_stays_within_its_size_and_keeps_the_latest_calls(folder, kind):
    sizes, limit = [], 60_000 if kind == "default" else 200_000
    with Journal(folder, shop_of(kind, max_pending=5), retention_bytes=limit) as journal:
        while min(segments.sealed(folder), default=0) < 3:
            assert len(sizes) < 1_000
            with journal.batch():
                for user in range(3):
                    last = visit(journal, user)[0].id
            with journal._checkpoints.turn:
                sizes.append(log_bytes(folder))
        assert 0.7 * limit < max(sizes) < 1.1 * limit
        assert journal.status()["log_bytes"] == sizes[-1]
        with Journal(crashed(folder)) as recovered:
            assert recovered.agent.stats == journal.agent.stats
    lines = list(lines_of(folder))
    assert lines[0]["type"] == "header"
    rewarded = [line["id"] for line in lines if line["type"] == "reward"]
    assert rewarded == list(range(rewarded[0], last + 1, 2))
    assert rewarded[0] > 0


def test_lines_go_once_they_are_older_than_the_limit(folder):
    now = [1e9]
    with Journal(folder, Agent(3, 0), retention_days=8, clock=lambda: now[0]) as journal:
        for _ in range(60):
            now[0] += 43_200
            journal.choose(np.eye(3))
    days = [(now[0] - line["time"]) / 86_400 for line in lines_of(folder) if "time" in line]
    assert 7.5 <= max(days) <= 10


def test_a_limit_can_be_set_on_a_folder_that_had_none(folder):
    with Journal(folder, Agent(3, 0)) as journal:
        journal.choose_many(np.eye(3), range(300))
    assert segments.sealed(folder) == []
    with Journal(folder, retention_bytes=10_000) as journal:
        journal.choose(np.eye(3))
    assert log_bytes(folder) < 10_000


@pytest.mark.parametrize("value", [0, -1, "1", float("nan"), True])
@pytest.mark.parametrize("name", ["retention_bytes", "retention_days"])
def test_a_bad_limit_is_refused(folder, name, value):
    with pytest.raises(InputError, match=name):
        Journal(folder, Agent(3, 0), **{name: value})
    assert not folder.exists()
