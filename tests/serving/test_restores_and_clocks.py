"""A restored folder's ids, a system clock that steps, and visitors who only looked."""

import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest
from serving.folders import ITEMS, crashed, either_shop, holders, shop_of, store_plainly

from streamrep import Agent, Recommender
from streamrep.ledger import clock
from streamrep.serving.bootstrap import Sources, open_folder
from streamrep.serving.journal import copies
from streamrep.serving.journal.journal import Journal, folder_of

HOUR, DAY, YEAR = 3_600, 86_400, 365 * 86_400


def kinds(events):
    return [event.kind for event in events]


@either_shop
def test_no_id_is_issued_twice_however_often_a_backup_is_restored(folder, tmp_path, kind):
    with Journal(folder, shop_of(kind)) as journal:
        (before,) = journal.recommend("ana")
        journal.backup(backup := tmp_path / "backup")
        lost = [place.id for place in journal.recommend("bo", 3)]
    for number in range(3):
        with Journal(restored := shutil.copytree(backup, tmp_path / f"restored{number}")) as journal:
            ids = [place.id for place in journal.recommend("cy", 3)]
            assert max(lost) < min(ids) < 2**53
            assert {event.kind for id in lost for event in journal.observe(id, 1)} == {"ignored_reward"}
            assert (journal.observe(before.id, 1), journal.agent.stats.decisions) == ((), 4)
            with Journal(crashed(restored)) as again:
                assert again.recommend("cy")[0].id == ids[-1] + 1
        lost += ids


@pytest.mark.parametrize("date", [0, 1.8e9, 1e11])
@pytest.mark.parametrize("shards", [1, 1_024])
def test_ids_stay_exact_in_javascript_whatever_the_clock_says(monkeypatch, date, shards):
    monkeypatch.setattr(time, "time_ns", lambda: int(date * 1e9))
    ids = [0]
    for _ in range(200):
        ids.append(copies.first_unused_id(ids[-1] + 10, shards))
    assert min(np.diff(ids)) > 10**9
    assert (ids[-1] + 1) * shards < 2**53


@pytest.mark.parametrize("saved", [False, True], ids=["a folder", "a file"])
def test_a_source_and_the_folder_begun_from_it_share_no_id(folder, tmp_path, saved):
    with Journal(folder, shop_of("default")) as journal:
        journal.recommend("ana")
        journal.recommender.save(file := tmp_path / "saved")
    with (
        open_folder(tmp_path / "new", Sources(source=file if saved else folder), {}) as new,
        Journal(folder) as old,
    ):
        assert new.recommend("bo")[0].id != old.recommend("bo")[0].id


@pytest.fixture
def system(monkeypatch):
    """The machine's clocks. `passed` moves both, and `error` only the date."""
    now = SimpleNamespace(passed=0.0, error=0.0)
    now.time, now.monotonic = lambda: 1.8e9 + now.passed + now.error, lambda: now.passed
    monkeypatch.setattr(clock, "time", now)
    monkeypatch.setattr(time, "time", now.time)
    return now


def dated_shop(system):
    shop = Recommender(ITEMS, seed=0, reward_timeout=600, task_timeout=30 * DAY)
    shop.add_items(["offer"], expires=system.time() + DAY)
    return shop


@pytest.mark.parametrize("in_folder", [True, False])
def test_a_clock_that_is_a_year_ahead_for_a_moment_deletes_nothing(folder, system, in_folder, caplog):
    shop = Journal(folder, dated_shop(system), retention_days=7) if in_folder else dated_shop(system)
    first, second = shop.recommend("ana", 2)
    system.passed, system.error = 1, YEAR
    shop.recommend("bo")
    assert "offer" in [entry.item for entry in shop.preview("bo", 20)]
    system.passed, system.error = 4, 0
    assert kinds(shop.observe(first.id, 1)) == ["clock_step"] * 2
    assert (shop.agent.stats.tasks, shop.agent.stats.pending) == (2, 2)
    assert "stepped forward by 31,536,000 s" in caplog.text
    system.passed = 601
    assert kinds(shop.observe(second.id, 1)) == ["late_reward"]
    if in_folder:
        shop.close()
        assert '"ana"' in (folder / "decisions.jsonl").read_text()


@pytest.mark.parametrize("restart", [None, "clean", "crash"])
def test_timeouts_and_erasures_go_on_after_the_clock_goes_back(folder, system, restart, monkeypatch):
    store_plainly(monkeypatch)
    journal = Journal(folder, dated_shop(system))
    journal.recommend("ana@example.org")
    system.error = -HOUR
    journal.stats()
    if restart:
        folder = crashed(folder) if restart == "crash" else folder
        journal.close()
        journal = Journal(folder)
    with journal:
        journal.add_items(["brief"], expires=system.time() + 700)
        journal.recommend("bo")
        journal.erase_user("ana@example.org")
        system.passed = 601
        assert journal.stats().pending == 0
        with folder_of(journal).checkpoints.turn:
            assert holders(folder, "ana@example.org") == []
        assert "brief" in journal.recommender.items
        system.passed = 701
        journal.stats()
        assert "brief" not in journal.recommender.items


def test_time_that_the_machine_slept_has_passed(folder, system, monkeypatch):
    monkeypatch.setattr(clock, "_time_asleep", lambda: system.error)
    with Journal(folder, Agent(2, 0, reward_timeout=600)) as journal:
        journal.choose(np.eye(2))
        system.error = HOUR
        assert (journal.stats().pending, journal.advance()) == (0, ())


@pytest.mark.parametrize("in_memory", [2, 100])
def test_visitors_who_only_looked_go_after_thirty_days(folder, system, in_memory, monkeypatch):
    store_plainly(monkeypatch)
    with Journal(folder, Recommender(ITEMS, seed=0, reward_timeout=600, max_tasks=in_memory)) as journal:
        slates = {user: journal.recommend(user, 2) for user in ("clicked", "zero", "found", "set", "looked")}
        journal.observe(slates["clicked"][0].id, 1)
        journal.observe(slates["zero"][0].id, 0)
        journal.feedback("found", next(iter({*ITEMS} - {place.item for place in slates["found"]})), 1)
        journal.set_user("set", {"country": "nz"})
        for user in [*slates, "returns"]:
            journal.recommend(user)
    for day, known in (29, {*slates, "returns"}), (31, {*slates, "returns"} - {"looked"}):
        system.passed = day * DAY
        with Journal(folder) as journal:
            journal.recommend("returns")
            assert {user for user in [*slates, "returns"] if journal.export_user(user)["profiles"]} == known
            journal.checkpoint()
            assert journal.status()["users"] == len(known)
    assert "users.db" not in holders(folder, "looked")


@pytest.mark.parametrize("wait", [None, 600])
def test_a_visitor_who_was_forgotten_comes_back_with_their_click(folder, wait):
    now, shop = [1.8e9], Recommender(["tea", "jam"], seed=0, rewards={"click": 1}, reward_timeout=wait)
    with Journal(folder, shop, clock=lambda: now[0]) as journal:
        [place] = journal.recommend("ana")
        now[0] += 40 * 86_400
        journal.observe(place.id, "click")
        assert journal.export_user("ana")["likes"] == [place.item]


def test_time_passes_from_the_start_although_the_date_is_behind(folder, system):
    with Journal(folder, dated_shop(system)) as journal:
        journal.recommend("ana")
    system.error = -YEAR
    with Journal(folder) as journal:
        system.passed += 601
        assert kinds(journal.advance()) == ["clock_step"]
        assert journal.stats().pending == 0
