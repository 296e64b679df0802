"""A bare agent over Ray actors: it checks input, sends each task to its shard and merges the shards."""

import hashlib
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamrep.agent import Agent, shard_merging
from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.records import Decision, Event, Representation, Stats
from streamrep.core.types import Candidates, SparseRows, TaskId, row_of
from streamrep.ledger.base_agent import ledger_of
from streamrep.ledger.reports import log_event
from streamrep.serving.commands import Command, Outcome, Target
from streamrep.serving.commands.agent import Choose, ChooseMany, EndTask, RewardMany, total
from streamrep.serving.commands.shard_merging import AdoptModel, MergeEvidence, TakeEvidence
from streamrep.serving.shards.actors import Layout
from streamrep.serving.shards.router import LEAD, MAX_BATCH, Router

_FIRST_MERGE = 200


class _ChooseRows(ChooseMany):
    def result(self, outcome: Outcome, target: Target) -> Any:
        """Without the chosen rows, which cost far more to send, and which the caller has."""
        return [(made.id, made.position, made.propensity) for made in outcome.issued]


def shard_of(task: TaskId, shards: int) -> int:
    """The same in every process and release, unlike `hash`."""
    digest = hashlib.blake2b(ascii(task).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") % shards


class ShardedAgent(Router):
    """Spread tasks over Ray actors that learn one representation. See docs/research/agent-shards.md.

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
        layout = Layout(shards=shards, merge_every=merge_every)
        self._checker = Agent(dim, seed, **options)
        seeds = np.random.SeedSequence(ledger_of(self._checker).settings.seed).generate_state(layout.shards)
        starts = [Agent(dim, None if seed is None else own, **options) for own in seeds.tolist()]
        for number, start in enumerate(starts if layout.shards > 1 else ()):
            shard_merging.start_sharing(start, number == LEAD)
        super().__init__(Path(folder).resolve(), layout, starts, address, keep_log=False)

    def _open(self) -> None:
        stats = self._call_all("stats")
        self._issued = [shard.decisions for shard in stats]
        self._learned = self._merged = sum(shard.rewards for shard in stats)

    @property
    def dim(self) -> int:
        return self._checker.dim

    def choose_many(self, candidates: Any, tasks: Iterable[TaskId]) -> list[Decision]:
        """One decision for each task: from one set for all, from one set each, or (None) on the ellipsoid."""
        names = inputs.as_tasks(_at_most_a_batch(tasks, "tasks"))
        sets = self._sets(candidates, len(names))
        places = _group(shard_of(name, self._count) for name in names)
        commands: dict[int, list[Command]] = {
            shard: [_ChooseRows.of(_candidates_for(sets, own), [names[place] for place in own])]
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
                    number = self._public_id(number, shard)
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
            self._learned += len(pairs)
            if self._merge_is_due(_FIRST_MERGE):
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
        others = range(LEAD + 1, self._count)
        with self._lock:
            self._merged = self._learned
            if not others:
                return ()
            evidence = self._send(dict.fromkeys(others, TakeEvidence.of()))
            events, model = self._send({LEAD: MergeEvidence.of(list(evidence.values()))})[LEAD]
            self._send(dict.fromkeys(others, AdoptModel.of(model)))
            return self._gather({LEAD: events})

    @property
    def representation(self) -> Representation:
        """The lead shard's, which the others took at the last merge."""
        found: Representation = self._start("representation", {LEAD: ()})()[LEAD]
        return Representation(found.basis.copy(), found.mean.copy())  # arrays from Ray are read-only

    @property
    def stats(self) -> Stats:
        """Counters are totals over the shards. The figures of the representation are the lead shard's."""
        return total(self._call_all("stats"))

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
        number, shard = super()._locate(decision_id)
        if not 0 <= number < self._issued[shard]:
            raise InputError("decision_id: this agent never issued that id")
        return number, shard

    def _gather(self, events: dict[int, tuple[Event, ...]]) -> tuple[Event, ...]:
        """Give events the caller's ids. Only the lead speaks for the representation, so each is told once."""
        gathered = [
            self._public_event(event, shard)
            for shard, own in events.items()
            for event in own
            if shard == LEAD or not event.kind.startswith("representation_")
        ]
        for event in gathered:  # the shards logged them in their own processes, where nobody listens
            log_event(event)
        return tuple(gathered)

    def _send(self, commands: Mapping[int, Command]) -> dict[int, Any]:
        results = self._send_all({shard: [command] for shard, command in commands.items()})
        return {shard: result for shard, (result,) in results.items()}

    def _send_all(self, commands: Mapping[int, list[Command]]) -> dict[int, list[Any]]:
        with self._lock:
            return self._start(
                "run", {shard: tuple(map(self._keyed, own)) for shard, own in commands.items()}
            )()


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


def _candidates_for(sets: list[Candidates], places: list[int]) -> Any:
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
