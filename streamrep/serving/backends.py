"""What holds a service's model: a journal, or shards. Either takes requests in short turns."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.json_requests import attempt, reply_to
from streamrep.serving.shards.recommender import Result, ShardedRecommender
from streamrep.storage.decision_log import Record

#: A journal begins no request once a turn has taken this many seconds.
_TURN_SECONDS = 0.002
#: The seconds that a service leaves between checkpoints which only its work brings on. Without this pause,
#: they take a fifth of its capacity just when it has none to spare.
_CHECKPOINT_SPACING = 10.0
#: Shards are sent a turn all at once, so one of these fills it, as does a slate of this many places.
_SLOW, _PLACES = (
    ("erase_user", "export_user", "add_items", "check_items", "similar", "merge_users", "import_history"),
    2_000,
)

#: A reply, an `InputError` or a fault of this package that changed nothing, or the work that gives a reply.
Answer: TypeAlias = Record | Exception | Deferred


class Turn(NamedTuple):
    """How many requests were begun. `finish` waits for the disk. Other turns may begin before it."""

    size: int
    finish: Callable[[], list[Answer]]


class Backend(Protocol):
    @property
    def path(self) -> Path:
        """Its folder."""

    @property
    def embeds(self) -> bool:
        """Whether it makes sentence embeddings of the items."""

    def begin(self, requests: Sequence[Request]) -> Turn:
        """Start on the first of the requests, as many as suit one turn."""

    def backup(self, folder: Path) -> list[str]:
        """Copy the state to a new folder, while another thread goes on answering. Returns any damage."""


class JournalBackend:
    def __init__(self, journal: Journal) -> None:
        self._journal, folder = journal, folder_of(journal)
        self.path, self._target = folder.path, folder.target
        folder.checkpoints.spacing = _CHECKPOINT_SPACING

    @property
    def embeds(self) -> bool:
        return self._target.embeds

    def begin(self, requests: Sequence[Request]) -> Turn:
        results = []
        with self._journal.batch(sync=False):
            end = time.perf_counter() + _TURN_SECONDS
            for request in requests:
                results.append(attempt(self._journal, request, read=True))
                if time.perf_counter() > end:
                    break
        return Turn(len(results), partial(self._finish, requests, results))

    def _finish(self, requests: Sequence[Request], results: list[Result]) -> list[Answer]:
        self._journal.sync()
        return _answers(requests, results)

    def backup(self, folder: Path) -> list[str]:
        return self._journal.backup(folder)


class ShardsBackend:
    def __init__(self, shards: ShardedRecommender) -> None:
        self._shards, self.path = shards, shards.path

    @property
    def embeds(self) -> bool:
        return self._shards.embeds

    def begin(self, requests: Sequence[Request]) -> Turn:
        sizes = (_PLACES if each.type in _SLOW else getattr(each, "k", 0) for each in requests)
        taken = requests[: 1 + bisect_left(list(accumulate(sizes)), _PLACES)]
        # At once, since what follows from a reward must not come after a later turn's erasure.
        answers = _answers(taken, self._shards.begin(taken, read=True)())
        return Turn(len(taken), lambda: answers)

    def backup(self, folder: Path) -> list[str]:
        return self._shards.backup(folder)


def _answers(requests: Sequence[Request], results: list[Result]) -> list[Answer]:
    pairs = zip(requests, results, strict=False)
    return [
        result if isinstance(result, Exception) else reply_to(request, *result) for request, result in pairs
    ]
