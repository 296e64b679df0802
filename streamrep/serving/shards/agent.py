"""The caller's side of the shards: it checks input, routes tasks and starts merges."""

import hashlib
import itertools
import operator
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamrep.agent import Agent, shard_merging
from streamrep.core import inputs
from streamrep.core.errors import InputError, StateError
from streamrep.core.records import Decision, Event, Representation, Stats
from streamrep.core.types import Candidates, SparseRows, TaskId, row_of
from streamrep.ledger.base_agent import ledger_of
from streamrep.ledger.reports import log_event
from streamrep.serving.commands import Command, Outcome, Target
from streamrep.serving.commands.agent import Choose, ChooseMany, EndTask, RewardMany, total
from streamrep.serving.commands.shard_merging import AdoptModel, MergeEvidence, TakeEvidence
from streamrep.serving.shards.actors import Actors, Layout

MAX_BATCH = 10_000  # the journal remembers this many decisions for a call that is sent again

_LEAD = 0
_FIRST_MERGE = 200


class _ChooseRows(ChooseMany):
    def result(self, outcome: Outcome, target: Target) -> Any:
        """Without the chosen rows, which cost far more to send, and which the caller has."""
        return [(made.id, made.position, made.propensity) for made in outcome.issued]


def shard_of(task: TaskId, shards: int) -> int:
    """The same in every process and release, unlike `hash`."""
    digest = hashlib.blake2b(ascii(task).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") % shards


class ShardedAgent:
    """Spread tasks over Ray actors that learn one representation. See docs/sharding.md.

    A call returns once it is on the disk of each shard concerned. Threads may share this object.

    Args:
        folder: Where the shards keep their journals. Every machine must see it at the same path.
        dim: The number of features of an action.
        seed: Each shard's seed is derived from it.
        shards: How many actors. It is fixed for the life of the folder.
        address: An existing Ray cluster. By default the one already connected, or else a private local one.
        merge_every: Rewards between merges. They come sooner while little has been learned.
        options: Further arguments of `Agent`. Its caps apply to each shard.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        dim: int,
        seed: int | None = None,
        *,
        shards: int = 4,
        address: str | None = None,
        merge_every: int = 2_000,
        **options: Any,
    ) -> None:
        self._layout = Layout(shards=shards, merge_every=merge_every)
        self._checker = Agent(dim, seed, **options)
        self._count = self._layout.shards
        seeds = (
            np.random.SeedSequence(ledger_of(self._checker).settings.seed)
            .generate_state(self._count)
            .tolist()
        )
        starts = [Agent(dim, None if seed is None else own, **options) for own in seeds]
        for number, start in enumerate(starts if self._count > 1 else ()):
            shard_merging.start_sharing(start, number == _LEAD)
        self._lock, self._closed = threading.RLock(), False
        self._keys = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count())
        self._actors = Actors(Path(folder).resolve(), starts, address, keep_log=False)
        try:
            stats = self._all_stats()
        except BaseException:
            self.close()
            raise
        self._issued = [shard.decisions for shard in stats]
        self._rewards = self._merged = sum(shard.rewards for shard in stats)

    @property
    def dim(self) -> int:
        return self._checker.dim

    def choose_many(self, candidates: Any, tasks: Iterable[TaskId]) -> list[Decision]:
        """One decision for each task: from one set for all, from one set each, or (None) on the ellipsoid."""
        names = inputs.as_tasks(_at_most_a_batch(tasks, "tasks"))
        sets = self._sets(candidates, len(names))
        places = _group(shard_of(name, self._count) for name in names)
        commands: dict[int, list[Command]] = {
            shard: [_ChooseRows.of(_parcel(sets, own), [names[place] for place in own])]
            if sets
            else [Choose.of(task=names[place]) for place in own]
            for shard, own in places.items()
        }
        decisions, dim = {}, self.dim
        with self._lock:
            for shard, results in self._send_all(commands).items():
                for place, made in zip(places[shard], results[0] if sets else results, strict=True):
                    number, index, propensity = made if sets else (made.id, made.index, made.propensity)
                    action = row_of(sets[place % len(sets)], index) if sets else made.action
                    self._issued[shard] = number + 1
                    number = number * self._count + shard
                    decisions[place] = Decision(number, index, propensity, names[place], action, dim)
        return [decisions[place] for place in range(len(names))]

    def observe_many(self, decision_ids: Iterable[int], rewards: ArrayLike) -> tuple[Event, ...]:
        """Learn what each decision earned, and merge if it is time. One bad pair refuses the whole batch."""
        values = inputs.as_floats(rewards, "rewards")
        inputs.check_entries(values, "rewards")
        numbers = inputs.as_list(_at_most_a_batch(decision_ids, "decision_ids"), "decision_ids")
        with self._lock:
            pairs = [self._locate(number) for number in numbers]
            if values.shape != (len(pairs),):
                raise InputError(
                    f"rewards must have shape ({len(pairs)},), one for each id, not {values.shape}"
                )
            places = _group(shard for _, shard in pairs)
            parts = {
                shard: RewardMany.of([pairs[p][0] for p in own], values[own].tolist())
                for shard, own in places.items()
            }
            events = self._gather(self._send(parts))
            self._rewards += len(pairs)
            if self._rewards - self._merged >= min(
                self._layout.merge_every, max(_FIRST_MERGE, self._rewards // 10)
            ):
                events += self.merge()
            return events

    def choose(self, candidates: Any = None, task: TaskId = None) -> Decision:
        """A batch of one, which costs nearly as much as a large one."""
        rows = None if candidates is None else inputs.as_candidates(candidates, self._checker.dim)
        return self.choose_many(None if rows is None else [rows], [task])[0]

    def observe(self, decision_id: int, reward: float) -> tuple[Event, ...]:
        return self.observe_many([decision_id], [inputs.as_number(reward, "reward")])

    def end_task(self, task: TaskId = None) -> tuple[Event, ...]:
        name = inputs.as_task(task)
        return self._gather(self._send({shard_of(name, self._count): EndTask.of(name)}))

    def merge(self) -> tuple[Event, ...]:
        """Have the lead shard learn from the others' evidence, and the others take its representations."""
        others = range(_LEAD + 1, self._count)
        with self._lock:
            self._merged = self._rewards
            if not others:
                return ()
            evidence = self._send(dict.fromkeys(others, TakeEvidence.of()))
            events, model = self._send({_LEAD: MergeEvidence.of(list(evidence.values()))})[_LEAD]
            self._send(dict.fromkeys(others, AdoptModel.of(model)))
            return self._gather({_LEAD: events})

    @property
    def representation(self) -> Representation:
        """The lead shard's, which the others took at the last merge."""
        found: Representation = self._call("representation", {_LEAD: ()})[_LEAD]
        return Representation(found.basis.copy(), found.mean.copy())  # arrays from Ray are read-only

    @property
    def stats(self) -> Stats:
        """Counters are totals over the shards. The figures of the representation are the lead shard's."""
        return total(self._all_stats())

    def close(self) -> None:
        """Checkpoint every shard, free the folder and end the actors."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._actors.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _sets(self, candidates: Any, count: int) -> list[Candidates]:
        """No set, one for all or one each, checked here so that no shard acts on a batch that one refuses."""
        if candidates is None:
            return []
        sets = list(inputs.as_candidate_sets(candidates, count, self.dim))
        if all(rows is sets[0] for rows in sets):
            sets = sets[:1]
        for rows in sets:
            inputs.check_entries(rows)
        return sets

    def _locate(self, decision_id: Any) -> tuple[int, int]:
        """The id within its shard, and the shard."""
        if not inputs.is_integer(decision_id):
            raise InputError(f"decision_id must be a decision's integer id, not {type(decision_id).__name__}")
        number, shard = divmod(int(decision_id), self._count)
        if not 0 <= number < self._issued[shard]:
            raise InputError("decision_id: this agent never issued that id")
        return number, shard

    def _gather(self, events: dict[int, tuple[Event, ...]]) -> tuple[Event, ...]:
        """Give events the caller's ids. Only the lead speaks for the representation, so each is told once."""
        gathered = []
        for shard, own in events.items():
            for event in own:
                if "decision" in event.evidence:
                    number = event.evidence["decision"] * self._count + shard
                    gathered.append(replace(event, evidence=event.evidence | {"decision": number}))
                elif shard == _LEAD or not event.kind.startswith("representation_"):
                    gathered.append(event)
        for event in gathered:  # the shards logged them in their own processes, where nobody listens
            log_event(event)
        return tuple(gathered)

    def _all_stats(self) -> list[Stats]:
        return list(self._call("stats", dict.fromkeys(range(self._count), ())).values())

    def _send(self, commands: Mapping[int, Command]) -> dict[int, Any]:
        results = self._send_all({shard: [command] for shard, command in commands.items()})
        return {shard: result for shard, (result,) in results.items()}

    def _send_all(self, commands: Mapping[int, list[Command]]) -> dict[int, list[Any]]:
        """Each command gets a key, which lets a restarted shard tell whether it has been applied."""
        with self._lock:
            keyed = {
                shard: tuple(command.model_copy(update={"key": next(self._keys)}) for command in own)
                for shard, own in commands.items()
            }
            return self._call("run", keyed)

    def _call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        with self._lock:
            if self._closed:
                raise StateError("this ShardedAgent is closed; open its folder again")
            return self._actors.call(method, arguments)


def _at_most_a_batch(values: Any, name: str) -> Any:
    """Refuse too many values before they are read."""
    if isinstance(values, Iterator):
        values = list(itertools.islice(values, MAX_BATCH + 1))
    if operator.length_hint(values) > MAX_BATCH:
        raise InputError(f"{name}: a batch may have at most {MAX_BATCH:,}")
    return values


def _group(shards: Iterable[int]) -> dict[int, list[int]]:
    """The places in a batch that belong to each shard."""
    places: dict[int, list[int]] = {}
    for place, shard in enumerate(shards):
        places.setdefault(shard, []).append(place)
    return places


def _parcel(sets: list[Candidates], places: list[int]) -> Any:
    """One shard's candidates. Dense sets of one size travel as one array."""
    if len(sets) <= 1:
        return _portable(sets[0])
    own = [_portable(sets[place]) for place in places]
    uniform = all(isinstance(rows, np.ndarray) and rows.shape == own[0].shape for rows in own)
    return np.stack(own) if uniform else own


def _portable(rows: Candidates) -> Any:
    """Sparse rows in a form that a shard checks again, and so copies: arrays from Ray are read-only."""
    if not isinstance(rows, SparseRows):
        return rows
    from scipy.sparse import csr_array

    return csr_array((rows.values, rows.columns, rows.starts), shape=(len(rows.starts) - 1, rows.dim))
