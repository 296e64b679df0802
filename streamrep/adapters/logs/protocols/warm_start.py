"""Have a new recommender or agent learn every row of a log, and write it for the live loop."""

import json
import os
import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.protocols.candidate_policies import new_shop, warm
from streamrep.adapters.logs.readers.formats import log_file
from streamrep.agent import Agent
from streamrep.agent.agent import decisions_of
from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_DIM
from streamrep.evaluation.candidate_policies import Learning, Rows
from streamrep.evaluation.item_policies import Deployed
from streamrep.policies.base import Policy
from streamrep.recommender.catalogue.feature_rows import Catalogue
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.recommender import recommender_over
from streamrep.storage.files import write_atomically


def check_target(path: Path, inputs: Iterable[Any], what: str = "the state") -> None:
    """Refuse, before the long work, a path that cannot be written or that holds the input."""
    for source in inputs:
        if isinstance(source, str | os.PathLike) and log_file(source).resolve() == path.resolve():
            raise InputError(f"cannot save {what} to {path}: that is a file being read")
    if path.is_dir():
        raise InputError(f"cannot save {what} to {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"cannot save {what} to {path}: {error.strerror}") from None


def save_catalogue(log: Log, judged: object, options: LogOptions, path: Path) -> None:
    """On a bandit log the judged recommender has learned every row. Otherwise a new one takes the history,
    so that the state holds none of the lists that only the replay showed.
    """
    if log.history is None:
        assert isinstance(judged, Deployed)
        shop = judged.shop
        shop.add_items(dict(islice(log.described().items(), log.items, None)))
        for change in log.last_changes:
            change(shop)
    else:
        warm(shop := new_shop(log, options), log, log.history)
    shop.retire_items(log.hidden)
    shop.save(path)


class WarmStart:
    """For a policy over features. A table gives a recommender, which knows ids, and other logs an agent."""

    def __init__(self, log: Log, policy: Policy, options: LogOptions) -> None:
        self._log, items = log, log.catalogue
        if options.spare_items and not (items and items.bare):
            raise InputError("--spare-items is for bare ids; items with features need no spare columns")
        dim = min(len(log.features) + options.spare_items, MAX_DIM)
        self._agent = Agent(dim, options.seed, policy=policy)
        self._student = Learning(self._agent, 1e6 * options.user_memory)
        self._state = items and FeatureState(decisions_of(self._agent), Catalogue(dim))
        if self._state and items:
            self._state.add(list(items.ids), None if items.bare else items.rows)

    def learn(self, batches: Iterable[Rows]) -> None:
        student, items = self._student, self._log.catalogue
        for rows in batches:
            for task, candidates, numbers, index, reward in zip(*rows[:5], strict=True):
                student.meet(task)
                student.learn(task, candidates, numbers, index, reward)
                if self._state and items and isinstance(task, str):
                    self._state.mark(task, str(items.ids[index]), None)
            for task in rows.ended:
                student.end(task)

    def save(self, path: Path) -> list[str]:
        """Write the state, and return notes on it."""
        if self._state:
            self._state.retire(self._log.hidden)
        (recommender_over(self._state) if self._state else self._agent).save(path)
        if self._log.format in ("dsjson", "cb_adf", "cb"):
            names = json.dumps(self._log.features, indent=0).encode()
            write_atomically(path.with_name(f"{path.name}.features.json"), names)
        stats = self._agent.stats
        kept = (
            f"The saved state has learned from every row, but remembers only the latest {stats.tasks:,} "
            "users' own tastes. --user-memory allows more."
        )
        return [kept] if stats.evicted_tasks else []
