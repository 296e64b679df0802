"""The calls of an agent."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, cast

from pydantic_core import to_json

from streamrep.core import inputs, records
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id
from streamrep.core.json_rows import listed, listed_action, unlisted
from streamrep.core.records import Decision
from streamrep.recommender import Recommender, requests
from streamrep.recommender.default_state import CatalogueState
from streamrep.serving import recording
from streamrep.serving.commands import decision_lines, replies
from streamrep.serving.commands.base import Command, Issued, Outcome, Query, Target
from streamrep.serving.commands.fields import Row, Rows, Sparse, Whole, Worth, matrix
from streamrep.serving.figures.store import NOWHERE, label
from streamrep.storage import log_search
from streamrep.storage.decision_log import Record

#: What a late reward's line says of a slate that only the log still knew.
_OF_SLATE = "user", "item", "slate_time", "placement", "arm"


class Choose(Command):
    """Choose one of the candidates, or `size` of them, or without candidates a point of the action set."""

    reply_form = replies.Chosen | replies.ChosenSlate

    type: Literal["choose"] = "choose"
    candidates: Rows | None = None
    task: Id | None = None
    size: Whole | None = None

    def check(self, target: Target) -> Record:
        dim, rows = target.agent.dim, self.candidates
        if rows is not None:
            rows = inputs.as_candidates(matrix(rows, dim, "candidates"), dim)
        elif self.size is not None:
            raise InputError("size: a slate needs candidates")
        return {"candidates": rows, "task": inputs.as_task(self.task)}

    def apply(self, target: Target) -> Outcome:
        rows, whole = self.candidates, target.keep_log
        if rows is not None and self.size is not None:
            slate = list(map(Issued.of, target.agent.choose_slate(rows, self.size, self.task)))
            target.service.figures.served(target.ledger.now, NOWHERE, len(slate))
            return Outcome((), slate, decision_lines.of_slate(slate, rows, whole))
        made = Issued.of(target.agent.choose(rows, self.task))
        target.service.figures.served(target.ledger.now, NOWHERE, 1)
        if not whole:
            return Outcome((), [made], [decision_lines.of_choice(made)])
        return Outcome(
            (), [made], [decision_lines.of_decision(made, None if rows is None else to_json(listed(rows)))]
        )

    def result(self, outcome: Outcome, target: Target) -> Decision | list[Decision]:
        decisions = [made.decision(target.agent.dim) for made in outcome.issued]
        return decisions[0] if self.size is None else decisions

    def reply(self, result: Any) -> Record:
        if self.size is None:
            return {"type": "decision"} | _shown(result)
        return {"type": "slate", "decisions": list(map(_shown, result))}


class ChooseMany(Command):
    """One decision for each task."""

    public = False

    type: Literal["choose_many"] = "choose_many"
    candidates: Any
    tasks: Any

    def check(self, target: Target) -> Record:
        tasks = inputs.as_tasks(self.tasks)
        sets = inputs.as_candidate_sets(self.candidates, len(tasks), target.agent.dim)
        return {"candidates": sets, "tasks": tasks}

    def apply(self, target: Target) -> Outcome:
        made = list(map(Issued.of, target.agent.choose_many(self.candidates, self.tasks)))
        target.service.figures.served(target.ledger.now, NOWHERE, len(made))
        return Outcome((), made, decision_lines.of_batch(made, list(self.candidates), target.keep_log))

    def result(self, outcome: Outcome, target: Target) -> Any:
        dim = target.agent.dim
        return [made.decision(dim) for made in outcome.issued]

    def arguments(self) -> Record:
        """One set for all the tasks counts once."""
        sets = list(self.candidates)
        return {
            "candidates": sets[:1] if all(rows is sets[0] for rows in sets) else sets,
            "tasks": self.tasks,
        }


class Reward(Command):
    """Say what a decision earned: a number, or a recommender's kind of reward, perhaps with its `amount`."""

    reply_form = replies.Rewarded

    type: Literal["reward"] = "reward"
    id: Whole
    reward: Worth
    amount: float | None = None

    def check(self, target: Target) -> Record:
        return checked_reward(self.reward, self.amount, target) | {"id": target.ledger.issued(self.id)}

    def apply(self, target: Target) -> Outcome:
        return self.credit(target, reported=False)

    def credit(self, target: Target, reported: bool) -> Outcome:
        """`reported` says that it came as `feedback`, which tells of something that the user did."""
        if target.shop is not None:
            return self._update_model(target, target.shop, self._forgotten(target, target.shop), reported)
        awaited, worth = target.ledger.awaits(self.id), float(self.reward)
        made = target.ledger.awaited()[self.id][2] if awaited else None
        events = target.model.observe(self.id, worth)
        if made is not None:
            target.service.figures.rewarded(made, NOWHERE, label(None, worth), worth)
        return Outcome(events, (), [self.line() | {"type": decision_lines.reward_type(awaited)}])

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        # The decision is not in the log if it was made on the journal's agent directly.
        target.ledger.next_id = max(target.ledger.next_id, self.id + 1)
        if target.shop is None:
            return super().redo(target, call)
        shown: Record = {name: call[0][name] for name in _OF_SLATE if name in call[0]}
        return self._update_model(target, target.shop, shown, "reported" in call[0]).issued

    def _forgotten(self, target: Target, shop: CatalogueState) -> Record:
        """The user, the item and the slate of a decision that only the log still knows."""
        if not target.keep_log or shop.ledger.slate_of(self.id) is not None:
            return {}
        if (line := log_search.slate_with(target.path, self.id)) is None:
            return {}
        user, item = line.get("user"), str(line["shown"][self.id - line["shown"][0][0]][1])
        if not shop.knows(item) or user in target.erased:
            return {}
        marks = {name: line[name] for name in ("placement", "arm") if name in line}
        return {"user": user, "item": item, "slate_time": line["time"]} | marks

    def _update_model(self, target: Target, shop: CatalogueState, shown: Record, reported: bool) -> Outcome:
        ledger, (worth, kind) = shop.ledger, requests.as_reward(self.reward, self.amount, shop.kinds)
        earned = recording.Earned(kind, worth, shop.is_refund(worth, kind))
        awaited, learned = ledger.awaits(self.id) and not earned.is_refund, ledger.rewards
        impression = self._impression(shop, shown)
        if shown:
            events = shop.observe_forgotten(self.id, shown["user"], shown["item"], worth, kind)
        else:
            events = shop.observe(target.base, self.id, worth, kind)
        if ledger.rewards == learned:
            line = self.line() | {"type": decision_lines.reward_type(False)}
            # A second purchase counts where the item was not shown, so it must count where it was.
            if reported and impression is not None and not earned.is_refund:
                recording.found(target.service, shop, impression.user, earned)
                line["reported"] = True
            return Outcome(events, (), [line])
        if impression is not None:
            recording.rewarded(target.service, shop, impression, earned)
        return Outcome(events, (), [self.line() | shown | {"type": "reward" if awaited else "late_reward"}])

    def _impression(self, shop: CatalogueState, shown: Record) -> recording.Impression | None:
        if not shown:
            return recording.impression_of(shop, self.id)
        item = cast(Id, shop.catalogue.ids[shop.catalogue.row_of(shown["item"])])
        time = shown.get("slate_time", shop.ledger.now)
        return recording.Impression(
            self.id, shown["user"], item, time, shown.get("placement"), shown.get("arm")
        )

    def reply(self, result: Any) -> Record:
        return super().reply(result) | {"id": self.id}


class RewardMany(Command):
    """Say what each of some decisions earned."""

    public = False

    type: Literal["reward_many"] = "reward_many"
    ids: Any
    rewards: Any

    def check(self, target: Target) -> Record:
        ids = list(map(target.ledger.issued, inputs.as_list(self.ids, "decision_ids")))
        rewards = inputs.as_floats(self.rewards, "rewards")
        if rewards.shape != (len(ids),):
            raise InputError(f"rewards must hold one number for each of the {len(ids):,} ids")
        inputs.check_entries(rewards, "rewards")
        return {"ids": ids, "rewards": rewards}

    def apply(self, target: Target) -> Outcome:
        if target.shop is not None:
            pairs = zip(self.ids, self.rewards.tolist(), strict=True)
            outcomes = [Reward.of(number, reward).apply(target) for number, reward in pairs]
            call = [line | {"batch": True} for outcome in outcomes for line in outcome.lines or ()]
            return Outcome(tuple(event for outcome in outcomes for event in outcome.events), (), call)
        pending = target.ledger.awaited()
        made = {number: pending[number][2] for number in filter(target.ledger.awaits, self.ids)}
        events, call = target.agent.observe_many(self.ids, self.rewards), []
        for number, reward in zip(self.ids, self.rewards.tolist(), strict=True):
            kind = decision_lines.reward_type(number in made)
            call.append({"type": kind, "id": number, "reward": reward, "batch": True})
            if number in made:
                target.service.figures.rewarded(made.pop(number), NOWHERE, label(None, reward), reward)
        return Outcome(events, (), call)

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        target.ledger.next_id = max(target.ledger.next_id, max(self.ids) + 1)
        if target.shop is None:
            return super().redo(target, call)
        for line in call:
            Reward.of(line["id"], line["reward"]).redo(target, [line])
        return ()


class Learn(Command):
    """Learn from an action that the agent did not choose."""

    type: Literal["learn"] = "learn"
    action: Row
    reward: float | bool
    task: Id | None = None

    def check(self, target: Target) -> Record:
        dim = target.agent.dim
        action = matrix([self.action], dim, "action") if isinstance(self.action, Sparse) else self.action
        return {
            "action": listed_action(inputs.as_action(action, dim)),
            "reward": inputs.as_number(self.reward, "reward"),
            "task": inputs.as_task(self.task),
        }

    def apply(self, target: Target) -> Outcome:
        return Outcome(target.agent.learn(unlisted([self.action], target.agent.dim), self.reward, self.task))


class EndTask(Command):
    """Free a task, or a recommender's user. Its part in the representation stays."""

    type: Literal["end_task"] = "end_task"
    task: Id | None = None

    def check(self, target: Target) -> Record:
        if isinstance(target.model, Recommender):
            return {"task": str(as_id(self.task, "user"))}
        return {"task": inputs.as_task(self.task)}

    def apply(self, target: Target) -> Outcome:
        if isinstance(target.model, Recommender):
            return Outcome(target.model.end_user(str(self.task)))
        return Outcome(target.model.end_task(self.task))


class Stats(Query):
    """The agent's counters."""

    reply_form = replies.Counters
    everywhere = True

    type: Literal["stats"] = "stats"

    def ask(self, target: Target) -> records.Stats:
        return target.base.stats

    def reply(self, result: Any) -> Record:
        return {"type": "stats"} | asdict(result)

    def combine(self, results: list[Any]) -> records.Stats:
        return total(results)


def total(stats: list[records.Stats]) -> records.Stats:
    """Counters are summed over shards. The figures of the representation are the first one's."""
    shared = "representation_switches", "rank", "representations", "noise"
    counters = (name for name in records.Stats.__dataclass_fields__ if name not in shared)
    return replace(stats[0], **{name: sum(getattr(each, name) for each in stats) for name in counters})


def checked_reward(reward: Any, amount: Any, target: Target) -> Record:
    """The exact form of those two fields."""
    shop = target.shop
    worth, kind = requests.as_reward(reward, amount, {} if shop is None else shop.kinds)
    return {"reward": worth if kind is None else kind} | ({} if amount is None else {"amount": worth})


def _shown(decision: Decision) -> Record:
    reply = {
        "id": decision.id,
        "task": decision.task,
        "index": decision.index,
        "propensity": decision.propensity,
    }
    return reply | ({"action": decision.action.tolist()} if decision.index is None else {})
