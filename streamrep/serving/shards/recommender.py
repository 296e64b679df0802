"""A recommender over Ray actors: it sends each request to its shard, and starts merges."""

import glob
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias, cast

from numpy.typing import ArrayLike

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.core.records import Event
from streamrep.recommender import Recommendation, Recommender, shard_merging
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.recommender import state_of
from streamrep.recommender.requests import UNSET, with_slate_signature
from streamrep.recommender.slate_ledger import FOR_ANOTHER_SHARD
from streamrep.recommender.state import NEEDS_CATALOGUE
from streamrep.serving.commands import Command, Request
from streamrep.serving.commands.agent import Reward
from streamrep.serving.commands.base import Deferred
from streamrep.serving.commands.importing import ImportHistory
from streamrep.serving.commands.privacy import EraseUser
from streamrep.serving.commands.recommender import Listed, Recommend
from streamrep.serving.commands.users import Belongings, EarlierIds, GiveUpUser, MergeUsers, ReceiveUser
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.journal.outbox import Offsets, Outbox
from streamrep.serving.request_methods import Calls, Events, Key
from streamrep.serving.service_state import ServiceState
from streamrep.serving.shards.actors import Layout
from streamrep.serving.shards.router import LEAD, MAX_BATCH, Router
from streamrep.serving.shards.shard import Job, count_in, path_of
from streamrep.storage.files import SCRATCH, sweep, sync_folder

#: What a request returned and the events that came with it, or why it was refused.
Result: TypeAlias = tuple[Any, Events] | Exception

_FIRST_MERGE = 100
#: Trends move fast, so choices are passed on this many times for each whole merge.
_PASSES = 25
_POLL = 0.02
_NOT_QUEUED: Mapping[Any, float | None] = {}


class ShardedRecommender(Router, Calls):
    """Spread a recommender's users over Ray actors that pool what they learn of the items.

    The methods are those of a `Journal`, and a call returns once it is on the disk of each shard concerned.
    Threads may share this object. See docs/guides/sharding.md.

    Args:
        folder: Where the shards keep their journals. Every machine must see it at the same path.
        start: The recommender to divide among the shards of a new folder. An older folder ignores it.
            A closed journal gives its settings, figures and experiments too.
        shards: How many actors, by default 4. It is fixed for the life of the folder.
        address: An existing Ray cluster. By default the one already connected, or else a private local one.
        merge_every: Commands between merges. They come sooner while little has been learned.
        queued: Whether a queue's consumer will read into it, so that timeouts must wait for that.
        options: Further arguments of each shard's `Journal`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        start: Recommender | Journal | None = None,
        *,
        shards: int | None = None,
        address: str | None = None,
        merge_every: int = 5_000,
        queued: bool = False,
        **options: Any,
    ) -> None:
        self.path = path = Path(folder).resolve()
        held = count_in(path)
        layout = Layout(shards=held or 4 if shards is None else shards, merge_every=merge_every)
        if held is None:
            _divide(path, start, layout.shards, options)
        self._turns, self._passed = itertools.cycle(range(layout.shards)), 0
        self._merging: Callable[[], object] = lambda: None
        super().__init__(path, layout, [None] * layout.shards, address, queued=queued, **options)

    def _open(self) -> None:
        self._call_all("prepare")
        self._embeds: bool | None = None
        sweep(self.path)
        self.outbox = Outbox(self.path)

    @property
    def embeds(self) -> bool:
        """Whether the shards make sentence embeddings of the items."""
        if (embeds := self._embeds) is None:
            embeds = self._embeds = self._call_all("embeds")[0]
        return bool(embeds)

    @property
    def offsets(self) -> Offsets:
        """How far each queue has been read, as `commit` was last told."""
        return cast(Offsets, self._start("offsets", {LEAD: ()})()[LEAD])

    def commit(self, offsets: Offsets) -> None:
        self._start("commit", {LEAD: (offsets,)})()

    def has_read(self, date: float) -> None:
        """Let the waits that a queue's messages up to that date could have answered end."""
        self._start("has_read", dict.fromkeys(range(self._count), (date,)))()

    def run(self, request: Request) -> Any:
        return self._run_all([request])[0]

    @with_slate_signature
    def recommend_many(
        self, users: Iterable[Id | None], k: int = UNSET, **rules: Any
    ) -> list[list[Recommendation]]:
        """A slate for each user, with one round trip to each shard. `rules` are those of `recommend`."""
        rules |= {} if k is UNSET else {"k": k}
        return self._run_all([Recommend.of(user, **rules) for user in inputs.as_list(users, "users")])

    def observe_many(self, decision_ids: Iterable[int], rewards: ArrayLike, *, key: Key = None) -> Events:
        """Each reward is a number or a kind. One that is refused does not hold back the others."""
        ids, values = inputs.as_list(decision_ids, "decision_ids"), inputs.as_list(rewards, "rewards")
        if len(ids) != len(values):
            raise InputError(f"rewards has {len(values):,} entries for {len(ids):,} ids")
        requests = [
            Reward.of(number, value, key=None if key is None else f"{key}-{place}")
            for place, (number, value) in enumerate(zip(ids, values, strict=True))
        ]
        return tuple(itertools.chain.from_iterable(self._run_all(requests)))

    def begin(
        self,
        requests: Sequence[Request],
        *,
        read: bool = False,
        sent: Mapping[Any, float | None] = _NOT_QUEUED,
    ) -> Callable[[], list[Result]]:
        """Send requests on their way. The result waits for them. With `read`, unread events come too.

        `sent` has, by key, the time at which each request from a queue was sent.
        """
        if len(requests) > MAX_BATCH:
            raise InputError(f"a batch may have at most {MAX_BATCH:,} requests")
        if not any(isinstance(request, MergeUsers | EraseUser) for request in requests):
            return self._begin(requests, read, sent)
        results: list[Result] = []
        for alone, group in itertools.groupby(
            requests, lambda each: isinstance(each, MergeUsers | EraseUser)
        ):
            run = list(group)
            results += (
                [self._in_steps(each, read) for each in run] if alone else self._begin(run, read, sent)()
            )
        return lambda: results

    def _begin(
        self, requests: Sequence[Request], read: bool, sent: Mapping[Any, float | None] = _NOT_QUEUED
    ) -> Callable[[], list[Result]]:
        parts: dict[int, list[Request]] = {}
        routes: list[list[tuple[int, int]] | InputError] = []
        with self._lock:
            for request in requests:
                try:
                    own = self._route(request)
                except InputError as error:
                    routes.append(error)
                    continue
                routes.append([(shard, len(parts.setdefault(shard, []))) for shard in own])
                for shard, part in own.items():
                    parts[shard].append(part)
            wait = self._start("attempt", {shard: (own, read, sent) for shard, own in parts.items()})
            if any(request.type == "configure" for request in requests):
                self._embeds = None
            self._learned += sum(isinstance(request, Command) for request in requests)
            if self._merge_is_due(_FIRST_MERGE):
                self._start_merge(whole=True)
            elif self._learned - self._passed >= max(self._merge_every // _PASSES, _FIRST_MERGE):
                self._start_merge(whole=False)

        def finish() -> list[Result]:
            found = wait()
            return [
                route
                if isinstance(route, InputError)
                else self._join(request, {s: found[s][n] for s, n in route})
                for request, route in zip(requests, routes, strict=True)
            ]

        return finish

    def merge(self) -> None:
        """Pool what the shards have learned now, and wait until that is done."""
        with self._lock:
            self._start_merge(whole=True)
            self._merging()

    def backup(self, folder: str | os.PathLike[str]) -> list[str]:
        """Copy each shard, with every call answered so far, into a new folder that every machine can see.

        Returns a line for each damaged file, if there is any.
        """
        paths = [path_of(Path(folder).resolve(), shard, self._count) for shard in range(self._count)]
        damage = self._await(self._start("backup", {shard: (path,) for shard, path in enumerate(paths)})())
        return [f"{paths[shard].name}/{line}" for shard, lines in damage.items() for line in lines]

    def checkpoint(self) -> None:
        """As a journal's, on every shard."""
        self._call_all("checkpoint")

    def _run_all(self, requests: Sequence[Request]) -> list[Any]:
        results = []
        for result in self.begin(requests)():
            if isinstance(result, Exception):
                raise result
            results.append(result[0].work() if isinstance(result[0], Deferred) else result[0])
        return results

    def _start_merge(self, whole: bool) -> None:
        """The shards pass their shares to each other between requests. The caller waits for none of it."""
        self._merging()
        self._passed, self._merged = self._learned, self._learned if whole else self._merged
        self._merging = self._actors.exchange("give", "take", whole)

    def _route(self, request: Request) -> dict[int, Request]:
        """By its fields: to its user's shard or its decision's, and otherwise a command goes to all."""
        if isinstance(request, ImportHistory) and request.rows:
            return self._divide_rows(request)
        fields = vars(request)
        shards: Sequence[int] = range(self._count)
        if "id" in fields:
            number, shard = self._locate(fields["id"])
            shards, request = [shard], request.model_copy(update={"id": number})
        elif request.everywhere:
            pass
        elif named := fields.keys() & {"user", "task"}:
            user = fields[named.pop()]
            # An anonymous request may go to any shard, but its retry and its page must go to the same one.
            name = (
                as_id(user, "user")
                if user is not None
                else request.key
                if fields.get("page") is None
                else fields["page"]
            )
            shards = [next(self._turns) if name is None else self._home(name)]
        elif not isinstance(request, Command):
            shards = [LEAD]
        return dict.fromkeys(shards, self._keyed(request))

    def _divide_rows(self, request: ImportHistory) -> dict[int, Request]:
        """An anonymous row goes by its item."""
        rows: dict[int, list[Any]] = {}
        for row in request.rows:
            fields = row if isinstance(row, dict) else vars(row)
            rows.setdefault(
                self._home(fields.get("item", "") if fields.get("user") is None else fields["user"]), []
            ).append(row)
        return {shard: self._keyed(request.model_copy(update={"rows": own})) for shard, own in rows.items()}

    def _home(self, user: Id) -> int:
        return shard_merging.shard_of(str(user), self._count)

    def _in_steps(self, request: Any, read: bool) -> Result:
        """A sign-in or an erasure, which may concern ids on several shards."""
        try:
            user = str(as_id(request.user, "user"))
            with self._lock:
                if isinstance(request, EraseUser):
                    self.outbox.erase(
                        [user, *(earlier_ids := self._on(self._home(user), EarlierIds.of(user)))]
                    )
                    for earlier in earlier_ids:
                        self._begin([EraseUser.of(earlier)], False)()
                elif self._home(into := str(as_id(request.into, "into"))) != self._home(user):
                    self._move(self._home(user), user, into)
                    return (), ()
                return self._begin([request], read)()[0]
        except InputError as error:
            return error

    def _move(self, shard: int, user: str, into: str) -> None:
        """If this is cut short, nothing is lost, and doing it again doubles nothing."""
        with self._lock:
            self._on(self._home(into), ReceiveUser.of(user, into, self._on(shard, Belongings.of(user))))
            self._on(shard, GiveUpUser.of(user, into))

    def _on(self, shard: int, request: Request) -> Any:
        return self._start("run", {shard: (self._keyed(request),)})()[shard][0]

    def _await(self, jobs: dict[int, Job]) -> dict[int, Any]:
        results: dict[int, Any] = {}
        while left := {shard: (job,) for shard, job in jobs.items() if shard not in results}:
            time.sleep(_POLL)
            results |= {shard: done[0] for shard, done in self._start("poll", left)().items() if done}
        return results

    def _join(self, request: Request, results: dict[int, Result]) -> Result:
        values, events = {}, cast(Events, ())
        for shard, result in results.items():
            if isinstance(result, Exception):
                return result
            values[shard] = self._outward(result[0], shard)
            events += self._outward(result[1], shard)

        def combined(values: dict[int, Any]) -> Any:
            return request.combine(list(values.values())) if len(values) > 1 else next(iter(values.values()))

        return Deferred(lambda: combined(self._await(values))) if request.slow else combined(values), events

    def _outward(self, value: Any, shard: int) -> Any:
        """Give decisions the ids that the caller knows them by, and pass a reward on to its user's shard."""
        if type(value) is tuple:
            for event in (event for event in value if event.kind == FOR_ANOTHER_SHARD):
                self._move(shard, event.task, event.task)
            value = tuple(event for event in value if event.kind != FOR_ANOTHER_SHARD)
        if isinstance(value, Listed):
            return Listed((self._outward(part, shard) for part in value), value.arm, value.own_list)
        if isinstance(value, list | tuple) and value and isinstance(value[0], Recommendation | Event):
            return type(value)(self._outward(part, shard) for part in value)
        if isinstance(value, Recommendation):
            return Recommendation(self._public_id(value.id, shard), value.item, value.propensity, value.score)
        return self._public_event(value, shard) if isinstance(value, Event) else value


def _divide(folder: Path, start: Recommender | Journal | None, shards: int, options: dict[str, Any]) -> None:
    """The folder gets all its shards at once, or none."""
    service = deepcopy(folder_of(start).target.service) if isinstance(start, Journal) else ServiceState()
    start = start.recommender if isinstance(start, Journal) else start
    if start is None:
        raise InputError(f"{folder} holds no shards yet, and no recommender was given to start them from")
    if not isinstance(start, Recommender) or not isinstance(state_of(start), CatalogueState):
        raise InputError(NEEDS_CATALOGUE.format("a recommender's shards need"))
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise InputError(f"{folder} is in use; shards need a new or empty folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    for earlier in folder.parent.glob(f".{glob.escape(folder.name)}.*.shards{SCRATCH}"):
        shutil.rmtree(earlier)
    with tempfile.TemporaryDirectory(f".shards{SCRATCH}", f".{folder.name}.", folder.parent) as scratch:
        lead = next(parts := enumerate(shard_merging.split(start, shards)))
        for number, part in itertools.chain(parts, [lead]):
            users = {str(name): task.state for name, task in state_of(part).ledger.tasks.items()}
            with Journal(path_of(Path(scratch, "shards"), number, shards), part, **options) as journal:
                folder_of(journal).state.desk = service.split_off(users) if number else service
                journal.checkpoint()
        Path(scratch, "shards").replace(folder)
    sync_folder(folder.parent)
