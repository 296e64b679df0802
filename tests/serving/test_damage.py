"""Damage to each file of a folder: what a start does, what a check says, and what a repair keeps."""

import os
import random
import shutil
import signal
import sqlite3
import tarfile
from contextlib import closing, suppress

import pytest
from serving.folders import ITEMS, crashed, flip, holders, shop_of, store_plainly
from slow import slow
from typer.testing import CliRunner

from streamrep import InputError, StateError
from streamrep.cli import app
from streamrep.serving.commands.monitoring import Pulse
from streamrep.serving.journal import checkpoints, repair
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.journal.outbox import Letter
from streamrep.storage import user_table

USERS = [f"<person {number}>" for number in range(12)]


def check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture
def killed(folder, monkeypatch):
    """A folder as a kill leaves it. Each user likes one item, and the last two are only in the log."""
    store_plainly(monkeypatch)
    with Journal(folder, shop_of("default", max_tasks=3, reward_timeout=600, default_reward=0)) as journal:
        journal.recommend("erased")
        journal.erase_user("erased")
        for user, item in zip(USERS, ITEMS, strict=True):
            journal.feedback(user, item, 1)
            journal.set_user(user, {"phone": f"phone of {user}"})
            journal.recommend(user, 2)
            if user == USERS[-3]:
                journal.checkpoint()
        folder_of(journal).checkpoints.outbox.put([Letter("replies", "ana", '{"type":"ok"}')], {})
        folder_of(journal)._table.close(10)
        return crashed(folder)


def likes(journal):
    return [journal.export_user(user)["likes"] for user in USERS]


def flip_record(folder, user):
    flip(table := folder / "users.db", table.read_bytes().index(f"phone of {user}".encode()))


@pytest.mark.parametrize("hurt", [0, 9], ids=["on the disk", "in memory at the checkpoint"])
def test_a_damaged_record_is_set_aside_and_can_be_erased(killed, tmp_path, hurt, caplog):
    flip_record(killed, USERS[hurt])
    assert check(killed)[1].startswith("users.db: 1 user with a damaged record\n")
    for start in range(2):
        with Journal(killed, clock=lambda: 2e9) as journal:  # every slate times out
            assert all(journal.recommend(user) for user in USERS)
            assert likes(journal) == [[item] for item in ITEMS]
            assert [user for user in USERS if not journal.export_user(user)["attributes"]] == [USERS[hurt]]
            assert (journal.run(Pulse())["damaged"], caplog.text.count("damaged_record")) == (1, 1)
            assert journal.backup(tmp_path / f"backup{start}") == ["users.db: 1 damaged record set aside"]
    assert check(killed)[0] == 0
    with Journal(killed) as journal:
        journal.erase_user(USERS[hurt])
    assert (holders(killed, USERS[hurt]), check(killed)) == ([], (0, "Every file is whole.\n"))


def test_a_user_whose_record_is_damaged_is_no_longer_revisited(folder, monkeypatch):
    def click(journal, users):
        with journal.batch():
            for user in users:
                for reward, place in enumerate(journal.recommend(user, 2)):
                    journal.observe(place.id, reward)

    store_plainly(monkeypatch)
    with Journal(folder, shop_of("default")) as journal:
        click(journal, USERS)
        journal.set_user(USERS[5], {"phone": f"phone of {USERS[5]}"})
    flip_record(folder, USERS[5])
    with Journal(folder) as journal:
        click(journal, USERS[:5] * 20)
        assert journal.run(Pulse())["damaged"] == 1


def test_a_backup_says_what_nobody_has_read_yet(killed, tmp_path):
    flip_record(killed, USERS[0])
    flip(killed / "decisions-00000000.jsonl", -50)
    with Journal(killed) as journal:
        users, log = journal.backup(tmp_path / "backup")
    assert users == "users.db: 1 user with a damaged record"
    assert log.startswith("decisions-00000000.jsonl: 1 damaged line: at byte")


@pytest.mark.parametrize("kept", [0, 0.5, "a line less"])
def test_a_log_that_lacks_answered_calls_is_refused_until_it_is_repaired(killed, kept):
    data = (log := killed / "decisions.jsonl").read_bytes()
    log.write_bytes(
        cut := data[: data.rindex(b"\n", 0, -1) + 1 if kept == "a line less" else int(kept * len(data))]
    )
    with pytest.raises(StateError, match=r"decisions\.jsonl is damaged.*streamrep check"):
        Journal(killed)
    assert log.read_bytes() == cut
    assert (check(killed)[0], "it is cut short" in check(killed)[1]) == (1, True)
    assert check(killed, "--repair")[0] == 0
    with Journal(killed) as journal:
        assert likes(journal)[:10] == [[item] for item in ITEMS[:10]]
        assert journal.recommend("new")[0].id > 25


@slow
def test_a_flipped_bit_in_any_file_is_harmless_or_found_and_a_repair_keeps_the_rest(killed, monkeypatch):
    monkeypatch.setattr(os, "fsync", int)
    draw, names = random.Random(0), sorted(path.name for path in killed.iterdir())
    assert {"users.db", "synced", "outbox", "items-00000000.jsonl", "decisions-00000000.jsonl"} <= {*names}
    for name in [*names, *["users.db", "decisions.jsonl"] * 3] * 3:
        path = (copy := crashed(killed)) / name
        flip(
            path, draw.choice([n for n, byte in enumerate(path.read_bytes()) if byte]), 1 << draw.randrange(8)
        )
        status, said = check(copy)
        if name == "checkpoint":
            assert (status, check(copy, "--repair")[0], "Restore a backup" in said) == (1, 1, True)
            continue
        assert status or name in ("users.db", "synced"), name
        assert (check(copy, "--repair")[0], check(copy)[0]) == (0, 0), said
        with Journal(copy) as journal:
            wrong = [own for own, item in zip(likes(journal), ITEMS, strict=True) if own != [item]]
            assert wrong in ([], [[]] * status) or "SQLite" in said or "missing" in said, said
            assert not any(wrong)


def test_a_table_that_cannot_be_read_is_rebuilt_and_the_next_erasure_removes_the_old_one(killed):
    table = killed / "users.db"
    with closing(sqlite3.connect(table)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'by_hash'").fetchone()
    flip(table, 512 * (page - 1), 64)
    with suppress(StateError), Journal(copy := crashed(killed)) as journal:
        assert journal.recommend(USERS[0])
        with pytest.raises(StateError, match="damaged"):
            journal.erase_user(USERS[1])
    assert check(copy)[0] == 1
    assert check(killed, "--repair")[0] == 0
    with Journal(killed) as journal:
        assert (likes(journal), (killed / "set-aside" / "users.db").exists()) == ([[i] for i in ITEMS], True)
        journal.erase_user(USERS[0])
    assert holders(killed, USERS[0]) == []


def test_a_damaged_line_gives_a_late_reward_to_nobody_else(folder):
    with Journal(folder, shop_of("default", reward_timeout=1), clock=lambda: 1e9) as journal:
        (place,) = journal.recommend("user-1")
        journal.agent._ledger.withdraw_everything()
        flip(log := folder / "decisions.jsonl", log.read_bytes().index(b"user-1") + 5, 2)
        assert [event.kind for event in journal.observe(place.id, 1)] == ["ignored_reward"]
        assert journal.export_user("user-3")["likes"] == []


@pytest.mark.parametrize("release", [1, 2])
def test_every_released_folder_is_whole(tmp_path, release):
    stored = shutil.copytree(
        os.path.join(os.path.dirname(__file__), "stored", str(release)), tmp_path / "old"
    )
    for path in filter(os.path.isdir, stored.iterdir()):
        assert check(path) == (0, "Every file is whole.\n")


def test_an_archive_is_checked_and_what_cannot_be_is_refused(killed, tmp_path):
    with Journal(killed) as journal:
        journal.backup(backup := tmp_path / "backup")
        with pytest.raises(StateError, match="in use"):
            repair.check(killed)
    with tarfile.open(archive := tmp_path / "shop.tar", "w") as tar:
        tar.add(backup, ".")
    assert check(archive) == (0, "Every file is whole.\n")
    os.truncate(archive, 3_000)
    for path, words in (
        (archive, "not a whole tar"),
        (tmp_path, "not a state folder"),
        (tmp_path / "x", "no folder"),
    ):
        with pytest.raises(InputError, match=words):
            check(path)
    assert not list(tmp_path.glob(".*"))


def test_a_kill_during_a_backup_leaves_no_copy_after_the_next_start(killed, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    if (child := os.fork()) == 0:
        try:
            checkpoints.files.sync_all = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            Journal(killed).backup(elsewhere / "backup")
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert len(list(elsewhere.iterdir())) == 1
    Journal(killed).close()
    assert [*elsewhere.iterdir(), *killed.glob(".*")] == []


def test_an_old_sqlite_with_few_variables_stores_every_user(folder, monkeypatch):
    def limited(table):
        (database := connect(table)).setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return database

    connect = user_table.UserTable._connect
    monkeypatch.setattr(user_table.UserTable, "_connect", limited)
    with Journal(folder, shop_of("default")) as journal:
        with journal.batch():
            for user in range(300):
                journal.recommend(user)
        journal.checkpoint()
        assert journal.status()["users"] == 300
