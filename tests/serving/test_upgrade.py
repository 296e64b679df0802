"""Folders of an older format are upgraded as they open, whole or not at all."""

import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from serving.make_stored import reports
from slow import slow
from states.report import assert_alike, report

from streamrep import Agent
from streamrep.serving.journal.journal import Journal
from streamrep.serving.shards.shard import Shard
from streamrep.storage.statefile import FORMAT_VERSION, read

STORED = Path(__file__).with_name("stored")
WRITES = {"open", "write", "writelines", "flush", "fsync", "replace", "truncate", "unlink"}


def tolerance(name, version):
    """The lead shard's log has a merge, from which today's policy fits a somewhat different prior."""
    return 0.1 if (name, version) == ("shard 0", 1) else 1e-6


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_keeps_its_counts_posterior_means_and_pending_decisions(version, tmp_path):
    stored = shutil.copytree(STORED / str(version), tmp_path / "stored")
    assert {read(path).version for path in stored.rglob("checkpoint")} == {version}
    for _ in ("as stored", "once upgraded"):
        found = reports(stored)
        for name, expected in json.loads((stored / "reports.json").read_text()).items():
            assert_alike(found[name], expected, tolerance(name, version))
        opened = [path for path in stored.rglob("checkpoint") if path.parent.name != "catalogue"]
        assert {read(path).version for path in opened} == {FORMAT_VERSION}


def open_journal(stored, name):
    if name.startswith("shard"):
        number = int(name[-1])
        return Shard(stored / "shards", number, 2, Agent(3, number))._journal
    return Journal(stored / name)


def open_and_die(stored, name, step):
    """Be killed just after that many calls on files."""
    steps = itertools.count()

    def watch(frame, event, function):
        if event == "c_return" and function.__name__ in WRITES and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(watch)
        open_journal(stored, name)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("name", ["kept", "trimmed", "shop", "shard 0", "shard 1"])
@slow
def test_a_kill_at_any_step_of_an_upgrade_leaves_a_folder_that_opens_whole(name, tmp_path):
    expected, versions = json.loads((STORED / "1" / "reports.json").read_text())[name], []
    folder = f"shards/shard-{name[-1]}-of-2" if name.startswith("shard") else name
    # Once in this process, so that the children have nothing to import or compile.
    open_journal(shutil.copytree(STORED / "1", tmp_path / "warm"), name).close()
    for step in itertools.count():
        stored = tmp_path / str(step)
        shutil.copytree(STORED / "1" / folder, stored / folder)
        if (child := os.fork()) == 0:
            open_and_die(stored, name, step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        versions.append(read(stored / folder / "checkpoint").version)
        with open_journal(stored, name) as journal:
            assert_alike(report(journal.agent), expected, tolerance(name, 1))
        assert not list(stored.rglob("*.tmp"))
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert set(versions[:-1]) == {1, FORMAT_VERSION}
