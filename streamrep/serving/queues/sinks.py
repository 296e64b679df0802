"""What a queue's messages are applied to, a journal or shards, so that each takes effect once."""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias

from streamrep.core.errors import StateError
from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.journal.journal import Journal, QueueClock, folder_of
from streamrep.serving.journal.outbox import Letter, Offsets, Outbox
from streamrep.serving.json_requests import answer, reply_to
from streamrep.serving.queues.broker import Message
from streamrep.serving.shards.recommender import ShardedRecommender
from streamrep.storage.decision_log import Record

#: Beside HTTP, a batch ends after this many seconds on a journal, or this many messages on shards.
_BATCH_SECONDS, _BATCH_MESSAGES = 0.02, 64


class Entry(NamedTuple):
    """A message with the parts of its request, or with why it is refused."""

    message: Message
    parts: list[Request] | Exception

    @property
    def is_long(self) -> bool:
        """Whether it is applied by itself, so that others need not wait for it."""
        return isinstance(self.parts, list) and (len(self.parts) > 1 or self.parts[0].slow)


#: Gives what is published for a message, from its reply or its refusal.
Letters: TypeAlias = Callable[[Entry, Record | Exception], list[Letter]]


class Sink(Protocol):
    outbox: Outbox

    @property
    def embeds(self) -> bool: ...

    @property
    def offsets(self) -> Offsets: ...

    def now(self) -> float:
        """The date."""

    def has_read(self, date: float) -> None:
        """Every message that was sent by then has been applied."""

    def apply(self, waiting: deque[Entry], letters_of: Letters, shared: bool) -> None:
        """Take some from the left, and apply them. Their letters are stored first, and then their offsets."""


class JournalSink(QueueClock):
    """A batch goes into the log together with its offsets."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.journal, self.outbox = journal, folder_of(journal).checkpoints.outbox

    @property
    def embeds(self) -> bool:
        return folder_of(self.journal).target.embeds

    @property
    def offsets(self) -> Offsets:
        return self.journal.offsets

    def apply(self, waiting: deque[Entry], letters_of: Letters, shared: bool) -> None:
        early: Record | Exception | None = None
        if (first := waiting[0]).is_long and isinstance(first.parts, list):
            for part in first.parts[
                : None if first.parts[-1].slow else -1
            ]:  # after a crash, safe to do again
                if isinstance(early := self._answer(first.message, part), Exception):
                    break
            early = early if isinstance(early, Exception) or first.parts[-1].slow else None
        letters, offsets = list[Letter](), dict[str, str | int]()
        with self.journal.consuming(offsets):
            end = time.perf_counter() + (_BATCH_SECONDS if shared else math.inf)
            while waiting and (not offsets or (time.perf_counter() < end and not waiting[0].is_long)):
                message, parts = entry = waiting.popleft()
                reply = parts if isinstance(parts, Exception) else early or self._answer(message, parts[-1])
                letters, early = letters + letters_of(entry, reply), None
                offsets |= message.offsets
            self.outbox.put(letters, offsets)

    def _answer(self, message: Message, request: Request) -> Record | Exception:
        try:
            if request.slow:
                return answer(self.journal, request)
            with self.journal.batch(), self.sent_at(message.sent):
                return answer(self.journal, request)
        except Exception as error:
            if not folder_of(self.journal).log.closed:
                return error
            if isinstance(error, OSError | StateError):
                raise
            self.outbox.blame(message.source, f"it stopped the process with {error!r}")
            raise StateError(
                f"message {message.source} failed with {error!r}; a restart makes it a dead letter"
            ) from error


class ShardsSink:
    """A message's place in the queue is its key, so a batch that is read again after a crash counts once."""

    def __init__(self, shards: ShardedRecommender) -> None:
        self._shards, self.outbox = shards, shards.outbox
        self.outbox.drop_unless_stored(self.offsets)

    @property
    def embeds(self) -> bool:
        return self._shards.embeds

    @property
    def offsets(self) -> Offsets:
        return self._shards.offsets

    def now(self) -> float:
        return time.time()

    def has_read(self, date: float) -> None:
        self._shards.has_read(date)

    def apply(self, waiting: deque[Entry], letters_of: Letters, shared: bool) -> None:
        shorts = (at for at, entry in enumerate(islice(waiting, _BATCH_MESSAGES)) if entry.is_long)
        entries = [waiting.popleft() for _ in range(next(shorts, min(len(waiting), _BATCH_MESSAGES)) or 1)]
        replies: dict[int, Record | Exception] = {
            at: e.parts for at, e in enumerate(entries) if isinstance(e.parts, Exception)
        }
        for step in range(max(len(entry.parts) if isinstance(entry.parts, list) else 0 for entry in entries)):
            live = {
                at: (entry.message, entry.parts[step])
                for at, entry in enumerate(entries)
                if isinstance(entry.parts, list) and not isinstance(replies.get(at), Exception)
            }
            replies |= zip(live, self._answers(list(live.values()), step), strict=True)
        letters = [letter for at, entry in enumerate(entries) for letter in letters_of(entry, replies[at])]
        offsets = {name: offset for entry in entries for name, offset in entry.message.offsets.items()}
        self.outbox.put(letters, offsets)
        self._shards.commit(offsets)

    def _answers(self, requests: list[tuple[Message, Request]], step: int) -> list[Record | Exception]:
        keyed = [
            request.model_copy(update={"key": f"{message.source} {message.sent} {step}"})
            if request.key is None
            else request
            for message, request in requests
        ]
        sent = {each.key: message.sent for each, (message, _) in zip(keyed, requests, strict=True)}
        replies: list[Record | Exception] = []
        for (_, request), result in zip(
            requests, self._shards.begin(keyed, read=True, sent=sent)(), strict=True
        ):
            reply = result if isinstance(result, Exception) else reply_to(request, *result)
            replies.append(reply.work() if isinstance(reply, Deferred) else reply)
        return replies
