"""A backup is taken while clients go on, and a service restored from it has all that came before."""

import asyncio
import io
import shutil
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import patch

from streamrep import Recommender
from streamrep.adapters.journal import Journal
from streamrep.serving.backends import JournalBackend
from streamrep.serving.http import backup
from streamrep.storage import files, segments


def test_a_backup_under_traffic_is_restored(serve, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    client = serve()

    def ask(client, number):
        return client.post("/v1/recommend", json={"user": number % 9, "k": 2, "key": number}).json()

    before = [ask(client, number) for number in range(20)]
    with ThreadPoolExecutor(3) as pool:
        during = pool.map(lambda number: ask(client, number), range(20, 200))
        archive = client.get("/v1/backup")
        assert {reply["type"] for reply in during} == {"slate"}
    assert not [*scratch.iterdir(), *(tmp_path / "shop").glob(".*")]
    with tarfile.open(fileobj=io.BytesIO(archive.content)) as tar:
        (tmp_path / "restored").mkdir()
        for member in tar:
            (tmp_path / "restored" / member.name).write_bytes(tar.extractfile(member).read())

    restored = serve(folder="restored")
    assert [ask(restored, number) for number in range(20)] == before
    assert restored.post("/v1/reward", json={"id": 39, "reward": 1}).json()["events"] == []
    for number in range(20, 200):
        ask(restored, number)
    assert restored.post("/v1/stats").json()["decisions"] == 400


def test_a_backup_with_no_room_fails_alone(serve, monkeypatch):
    client = serve()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000))
    reply = client.get("/v1/backup")
    assert (reply.status_code, "1,000 free" in reply.json()["message"]) == (503, True)
    assert client.post("/v1/recommend", json={"user": "ana"}).status_code == 200


def test_a_backup_that_is_not_read_to_its_end_leaves_nothing_and_harms_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_padding", lambda entry: 50_000_000)
    client = serve()
    with client.stream("GET", "/v1/backup") as reply:
        next(pieces := reply.iter_bytes())
        assert list((tmp_path / "shop").glob(".backup*"))
        pieces.close()
    for _ in range(100):
        if not (left := list((tmp_path / "shop").glob(".*"))):
            break
        time.sleep(0.05)
    assert not left
    monkeypatch.undo()
    assert "streamrep-damage" not in client.get("/v1/backup").raise_for_status().headers


def test_sending_a_backup_does_not_cut_short_a_segment_that_another_still_reads(tmp_path):
    with Journal(tmp_path / "shop", Recommender(range(5), seed=0)) as journal:
        journal.feedback("bob", 1, 1)
        journal.erase_user("bob")
        journal.checkpoint()
        archive = backup._archive(JournalBackend(journal))
        segment = segments.sealed_path(tmp_path / "shop", segments.sealed(tmp_path / "shop")[0])
        with segment.open("rb") as reader, patch.object(files, "PIECE", 10):
            size = segment.stat().st_size
            segment.unlink()
            asyncio.run(read_all(archive))
            assert len(reader.read()) == size


async def read_all(archive):
    return [piece async for piece in archive.body_iterator]


def test_a_backup_into_any_folder_of_the_callers_shares_no_file(tmp_path):
    with Journal(tmp_path / "shop", Recommender(range(5), seed=0)) as journal:
        journal.backup(copy := tmp_path / ".nightly.tmp" / "state")
    assert {path.stat().st_nlink for path in copy.iterdir()} == {1}
