"""Drive a journal with random commands and faults, beside a plain model of what must be true.

    python tests/serving/simulation.py --commands 1000000
    python tests/serving/simulation.py --first 17 --runs 1      # the run that a failure named

The faults are steps of the clock, kills and failed writes at any step of a write, restores from a backup, and
the upgrade of an older release's folder. What must hold: nothing answered is lost or doubled, no id is issued
twice, no reward reaches another user, timeouts go by the time that really passed, and no erased value is on
the disk. One seed always gives the same run. A new command is one more method, with its weight in `COMMANDS`.
"""

import argparse
import copy
import errno
import logging
import os
import random
import shutil
import sys
import tempfile
import zlib
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from streamrep import InputError, Recommender, StateError
from streamrep.ledger import clock
from streamrep.recommender.recommender import state_of
from streamrep.serving.commands.experiments import Results
from streamrep.serving.figures.sums import grouped
from streamrep.serving.journal import checkpoints, copies, repair
from streamrep.serving.journal.journal import Journal
from streamrep.storage import user_table
from streamrep.storage.log_position import read_position

COMMANDS = {
    "recommend": 300, "reward": 300, "feedback": 120, "set_user": 40, "retry": 40, "stray_reward": 30,
    "verify_user": 80, "wait": 60, "erase": 6, "step_clock": 6, "checkpoint": 2, "restart": 1, "backup": 1,
    "restore": 0.7, "long_wait": 0.3, "sign_in": 6, "configure": 2, "experiment": 5,
}  # fmt: skip
#: The share of the commands that meet a kill or a failed write.
FAULTS = 0.003
#: Slates are of the first items, and the others are only found.
SHOWN, FOUND, WAIT, DAY = range(20), range(20, 40), 600, 86_400
STRATEGIES = "personal", "personal", "trending", "new"
OLD_FOLDER = Path(__file__).with_name("stored") / "2" / "catalogue"


@dataclass
class Place:
    user: str | None
    item: int
    time: float
    life: int
    wait: float
    kinds: set = field(default_factory=set)


@dataclass
class Truth:
    """What the answered commands have done. A restore takes it back to the backup's."""

    likes: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)
    places: dict = field(default_factory=dict)
    #: Each user's id and the values that they gave; and those of erased users.
    given: dict = field(default_factory=dict)
    erased: list = field(default_factory=list)
    #: The latest commands, each with its user and its first answer.
    recent: list = field(default_factory=list)
    decisions: int = 0
    #: The slates and rewards that the figures must have, and each experiment's slates. The last may run.
    slates: int = 0
    rewards: int = 0
    experiments: dict = field(default_factory=dict)
    running: str | None = None


class Run:
    def __init__(self, seed, root):
        self.random, self.root, self.truth, self.numbers = (
            random.Random(seed),
            root,
            Truth(),
            iter(range(10**9)),
        )
        self.time, self.error, self.life, self.issued, self.saved = 1.8e9, 0.0, 0, {}, None
        self.users, self.fault, self.killed, self.counts = (
            [self.name("user") for _ in range(12)],
            None,
            None,
            Counter(),
        )
        self.folder, self.journal = root / "state", None

    def name(self, kind):
        return f"{kind}-{next(self.numbers)}-of-a-person"

    def play(self, commands):
        start = None
        if self.random.random() < 0.25:
            shutil.copytree(OLD_FOLDER, self.folder)
            self.counts["upgrade"], self.truth.decisions = 1, 5
        else:
            settings = {"reward_timeout": WAIT, "default_reward": 0, "max_tasks": 5, "seed": 0}
            start = Recommender([*SHOWN, *FOUND], rewards={"click": 1, "buy": 5}, **settings)
        self.open(start, faulty=start is None)
        self.truth.slates, self.truth.rewards = self.figures()
        self.send(None, "configure", placements={"email": {"reward_timeout": 5 * WAIT}})
        for name in self.random.choices(list(COMMANDS), list(COMMANDS.values()), k=commands):
            self.time += self.random.expovariate(2)
            self.counts[name] += 1
            getattr(self, name)()
        self.restart()
        self.journal.close()
        assert repair.check(self.folder) == []

    # Faults

    def patches(self):
        now = SimpleNamespace(time=lambda: self.time + self.error, monotonic=lambda: self.time)
        now.time_ns = lambda: int(1e9 * now.time())
        yield patch.object(clock, "time", now)
        yield patch.object(copies, "time", now)
        yield patch.object(copies, "secrets", SimpleNamespace(randbits=self.random.getrandbits))
        yield patch.multiple(checkpoints, _SMALL=10**12, _BUSY_CALLS=10**12, _RETRY_SECONDS=0)
        # Uncompressed, so that a record's values can be searched for.
        yield patch.object(user_table.isal_zlib, "compress", lambda data, _: zlib.compress(data, 0))
        yield patch.object(os, "fsync", lambda _: self.step())
        for name in "rename", "replace", "unlink":
            yield patch.object(Path, name, self.stepping(getattr(Path, name)))

    def stepping(self, change):
        def changed(*arguments, **options):
            self.step(can_fail=False)
            return change(*arguments, **options)

        return changed

    def step(self, can_fail=True):
        """A write is about to take a step. A kill leaves the files as they are, but for the log's end."""
        if self.fault is None or (self.fault[0] == "fail" and not can_fail):
            return
        kind, left = self.fault
        self.fault = (kind, left - 1) if left else None
        if not left:
            self.counts[kind] += 1
            if kind == "fail":
                raise OSError(errno.ENOSPC, "No space left on device")
            self.killed = shutil.copytree(self.folder, self.root / self.name("killed"))
            log, synced = self.killed / "decisions.jsonl", read_position(self.killed)
            if log.exists() and 0 < synced.size < log.stat().st_size and self.is_active(synced.segment):
                os.truncate(log, self.random.randint(synced.size, log.stat().st_size))

    def is_active(self, segment):
        return self.journal is not None and self.journal._log.segment == segment

    def attempt(self, work, chance=FAULTS, steps=1):
        """What `work` returns, or None if a fault kept it from being answered."""
        if self.random.random() < chance:
            self.fault = self.random.choice(["kill", "fail"]), self.random.randrange(steps)
        try:
            answer = [work()]
        except OSError:
            answer = None
        finally:
            self.fault = None
        if self.killed or answer is None or self.journal._log.closed:
            self.abandon()
            return None
        return answer

    def abandon(self):
        if self.journal is not None:
            self.journal._folder.close()
        self.journal = None
        if self.killed:
            shutil.rmtree(self.folder)
            os.rename(self.killed, self.folder)
            self.killed = None

    def open(self, start=None, faulty=True):
        def begin():
            self.journal = Journal(self.folder, start, checkpoint_bytes=200_000)

        self.life += 1
        self.attempt(begin, 0.3 * faulty, steps=20)
        if self.journal is None:
            begin()
        assert not list(self.folder.glob(".*")), "a scratch file outlived a start"

    def send(self, user, name, *arguments, **options):
        """A command with a key that names its user, sent again if it gets no answer."""

        def command():
            return getattr(self.journal, name)(*arguments, **options, key=key)

        key, life = f"{user}/{next(self.numbers)}", self.life
        while (answer := self.attempt(command)) is None:
            self.open()
        self.truth.recent = [*self.truth.recent[-20:], (user, name, command, answer[0])]
        return answer[0], life == self.life

    # Commands

    def user(self):
        self.truth.given.setdefault(user := self.random.choice(self.users), [user])
        return user

    def recommend(self):
        user, context = self.user() if self.random.random() < 0.9 else None, None
        if user and self.random.random() < 0.2:
            self.truth.given[user].append(word := self.name("search"))
            context = {"search": word}
        life = self.life
        rules = {"placement": self.random.choice([None, "email"]), "strategy": self.random.choice(STRATEGIES)}
        rules |= (
            {"pin": {self.random.choice(SHOWN): 0}, "page": f"{user} {next(self.numbers)}"}
            if self.random.random() < 0.2
            else {}
        )
        slate, _ = self.send(user, "recommend", user, 3, eligible=SHOWN, context=context, **rules)
        assert len(slate) == 3
        for place in slate:
            assert place.id < 2**53
            assert self.issued.setdefault(place.id, place) is place, f"id {place.id} was issued twice"
            self.truth.places[place.id] = Place(
                user, place.item, self.time, life, 5 * WAIT if rules["placement"] else WAIT
            )
        self.truth.decisions += 3
        self.truth.slates += 1
        assert bool(slate.arm) == bool(self.truth.running and user and rules["strategy"] == "personal")
        if slate.arm:
            self.truth.experiments[self.truth.running][slate.arm] += 1

    def reward(self):
        if not (places := self.truth.places):
            return
        back = min(int(self.random.paretovariate(0.3)), len(places))
        number = next(islice(reversed(places), back - 1, None))
        place, kind = places[number], self.random.choice(["click", "buy"])
        events, first = self.send(place.user, "observe", number, kind)
        said = {event.kind for event in events if event.evidence.get("decision") == number}
        if kind not in place.kinds:
            place.kinds.add(kind)
            self.truth.rewards += 1
            self.truth.likes.setdefault(place.user, Counter())[place.item] += 1
            assert "ignored_reward" not in said or not first
            if (
                first
                and place.life == self.life
                and self.journal.agent._ledger.settings.reward_timeout == WAIT
            ):
                assert ("late_reward" in said) == (self.time - place.time >= place.wait), (
                    "a timeout was not on time"
                )

    def stray_reward(self):
        """For a slate that a restore has undone, or whose user was erased."""
        for number in self.random.sample(list(self.issued), min(len(self.issued), 1)):
            if number not in self.truth.places and self.issued[number] is not None:
                with suppress(InputError):  # a restore under a wrong clock may go on from a lower id
                    self.send(self.random.choice([None, *self.truth.erased]), "observe", number, "buy")

    def feedback(self):
        user, item = self.user(), self.random.choice(FOUND)
        self.send(user, "feedback", user, item, "buy")
        self.truth.likes.setdefault(user, Counter())[item] += 1

    def set_user(self):
        user, phone = self.user(), self.name("phone")
        values = {"phone": phone, self.name("number"): 447_700_900_000.0 + next(self.numbers)}
        self.truth.given[user] += [phone, list(values)[1], str(int(list(values.values())[1]))]
        earlier = dict.fromkeys(self.truth.attributes.get(user) or ())
        self.send(user, "set_user", user, earlier | values)
        self.truth.attributes[user] = values

    def retry(self):
        if self.truth.recent:
            _, name, command, answer = self.random.choice(self.truth.recent)
            expected = answer if name in ("recommend", "retire_items") else ()
            assert command() == expected or name == "configure", name

    def erase(self):
        user = self.user()
        self.send(user, "erase_user", user)
        truth, self.users[self.users.index(user)] = self.truth, self.name("user")
        truth.erased = [*truth.erased[-40:], *truth.given.pop(user)]
        truth.places = {number: place for number, place in truth.places.items() if place.user != user}
        truth.recent = [entry for entry in truth.recent if entry[0] != user]
        truth.likes.pop(user, None)
        truth.attributes.pop(user, None)
        if self.random.random() < 0.3:
            self.time += 31
            self.send(None, "retire_items", [])
            self.verify_erased()

    def sign_in(self):
        user, into, truth = self.user(), self.user(), self.truth
        if user != into:
            self.send(user, "merge_users", user, into=into)
            self.users[self.users.index(user)] = self.name("user")
            truth.given[into] += truth.given.pop(user)
            truth.likes[into] = truth.likes.pop(user, Counter()) + truth.likes.get(into, Counter())
            truth.attributes[into] = (truth.attributes.pop(user, None) or {}) | (
                truth.attributes.get(into) or {}
            ) or None
            for place in truth.places.values():
                place.user = into if place.user == user else place.user
            truth.recent = [entry for entry in truth.recent if entry[0] != user]

    def configure(self):
        kinds = {"click": self.random.choice([1, 2]), "buy": 5, self.random.choice(["wish", "share"]): 3}
        self.send(
            None,
            "configure",
            rewards=dict(self.random.sample(list(kinds.items()), 3)),
            max_tasks=self.random.randint(2, 9),
        )

    def experiment(self):
        truth = self.truth
        if truth.running:
            self.send(None, "end_experiment", truth.running)
            truth.running = None
        else:
            truth.running = f"test {next(self.numbers)}"
            arms = [{"name": "a", "share": 0.5}, {"name": "b", "share": 0.5, "defaults": {"strategy": "new"}}]
            self.send(None, "start_experiment", truth.running, arms)
            truth.experiments[truth.running] = Counter()

    def wait(self):
        self.time += self.random.choice([5, 60, 400])

    def long_wait(self):
        """Visitors who were only shown things go, and the clicks on their slates no longer reach them."""
        self.time += 31 * DAY
        for number in self.truth.places:
            self.issued[number] = None
        self.truth.places = {}
        self.saved = None

    def step_clock(self):
        self.error = self.random.choice([0, 0, 0, 365 * DAY, -3_600, -365 * DAY, 40])

    def checkpoint(self):
        if self.attempt(self.journal.checkpoint, 0.5, steps=25) is None:
            return self.open()
        self.verify_erased()

    def restart(self):
        self.attempt(self.journal.close, 0.5, steps=25)
        self.time += self.random.choice([1, 700])
        self.open()
        self.verify()

    def backup(self):
        path = self.root / self.name("backup")
        if (answer := self.attempt(lambda: self.journal.backup(path), 0.3, steps=40)) is None:
            return self.open()
        assert answer == [[]]
        self.saved = path, copy.deepcopy(self.truth.__dict__ | {"recent": []}), list(self.users)

    def restore(self):
        if self.saved is not None:
            self.abandon()
            shutil.rmtree(self.folder)
            shutil.copytree(self.saved[0], self.folder)
            self.truth, self.users = Truth(**copy.deepcopy(self.saved[1])), list(self.saved[2])
            self.counts["restored"] += 1
            self.open()
            self.verify()

    # What must be true

    def figures(self):
        sums = grouped(self.journal._target.service.figures.totals(), lambda _: None)[None]
        return sums.slates, sums.rewards

    def verify(self):
        assert self.figures() == (self.truth.slates, self.truth.rewards)
        found = Results.of(self.journal._target).reports()
        slates = {
            each["name"]: Counter({arm["name"]: arm["slates"] for arm in each["arms"]}) for each in found
        }
        assert slates == self.truth.experiments
        assert self.journal.agent.stats.decisions == self.truth.decisions
        for user in self.users:
            self.verify_user(user)

    def verify_user(self, user=None):
        state, user = state_of(self.journal.recommender), user or self.random.choice(self.users)
        held = state.ledger.task(user).state if state.ledger.find(user) else state.model.open()
        likes = Counter(state.catalogue.ids[row] for row in held.choices["item"].tolist())
        assert likes == self.truth.likes.get(user, Counter()), f"the likes of {user} are not theirs"
        assert held.attributes == self.truth.attributes.get(user)

    def verify_erased(self):
        for path in self.folder.iterdir():
            data = path.read_bytes()
            assert not [value for value in self.truth.erased if value.encode() in data], path.name


def simulate(seed, commands, root):
    """How many of each command and fault there were."""
    run = Run(seed, root)
    with ExitStack() as stack:
        for each in run.patches():
            stack.enter_context(each)
        try:
            run.play(commands)
        except (AssertionError, InputError, StateError, OSError) as error:
            error.add_note(f"seed {seed}, after {run.counts.total():,} commands")
            raise
        finally:
            run.abandon()
    return run.counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--commands", type=int, default=100_000, help="in all")
    parser.add_argument("--each", type=int, default=2_000, help="commands in one run")
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    parser.add_argument("--runs", type=int, help="in the place of --commands")
    options, total = parser.parse_args(), Counter()
    logging.disable(logging.WARNING)
    for seed in range(options.first, options.first + (options.runs or options.commands // options.each)):
        with tempfile.TemporaryDirectory() as scratch:
            total += simulate(seed, options.each, Path(scratch))
        print(f"seed {seed} found nothing", end="\r", file=sys.stderr)
    print(", ".join(f"{count:,} {name}" for name, count in total.most_common()))
