"""Reading a state file. A recommender that held an earlier model learns again from that model's evidence."""

from collections.abc import Iterable
from itertools import chain, groupby
from typing import Any

import numpy as np

from streamrep.ledger import saving
from streamrep.ledger.tasks import Task
from streamrep.recommender.catalogue.context_encoder import ContextEncoder
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model import learning
from streamrep.recommender.model.history import Past, learn_choices
from streamrep.recommender.model.item_features import ItemFeatures
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.response import factors, responses
from streamrep.recommender.model.response.impressions import (
    ANONYMOUS,
    CROSSES,
    FOUND,
    IMPRESSION,
    KNOWN,
    RIDGE,
    TRIAL,
)
from streamrep.recommender.model.settings import ModelSettings
from streamrep.recommender.model.shard_outbox import Outbox
from streamrep.recommender.model.user import MAX_SEEN, User, key_of, segments_of
from streamrep.recommender.slate_ledger import SlateLedger
from streamrep.recommender.slate_records import EXPOSED, VOID
from streamrep.recommender.state import RecommenderState
from streamrep.storage import statefile
from streamrep.storage.codec import codec_of, fields_of, refusing
from streamrep.storage.migrations.format2_catalogue import Catalogue, Person, Rewards, Waiting
from streamrep.storage.schema import Scope
from streamrep.storage.statefile import StateFile
from streamrep.storage.user_table import UserTable

_REFITS = 8
#: A like that was repeated becomes as many choices, up to this many, so that the ranker learns of repeats.
_REPEATS = 20


def restore(
    file: StateFile, scope: Scope | None = None, table: UserTable | None = None, **classes: type | None
) -> dict[str, Any]:
    """As `saving.restore`, with any recommender. `table` has the users of a folder's checkpoint."""
    if holds_earlier_model(file):
        with refusing(f"{file.name} is damaged: its content is not a valid state"):
            file = _upgraded(file, table)
    return saving.restore(file, scope, recommender=RecommenderState, **classes)


def holds_earlier_model(file: StateFile) -> bool:
    with refusing(f"{file.name} is damaged: its content is not a valid state"):
        return file.version == 2 and next(iter(file))[1].get("$kind") == "catalogue"


def _upgraded(file: StateFile, table: UserTable | None) -> StateFile:
    shared = {name: node for name, node in file if name not in ("user", "kept")}
    old, people = Catalogue(shared), list[Person]()
    if "index" not in shared:
        people += old.people_of_file(node for name, node in file if name == "user")
    elif table is not None:
        people += old.people_of_folder(shared["index"], table)
    state = _with_items(old)
    ledger, model = state.ledger, state.model
    users = [_open(ledger, person) for person in people]
    _learn_likes(model, old, people, users)
    if (rewards := old.rewards()) is not None:
        _learn_rewards(model, old, rewards, people, users)
    model.units.findings.extend((0, reward) for reward in old.found)
    model.response.ridge.offer(model.offered, model.on_offer)
    model.response.solve(np.arange(model.count))
    _await(ledger, sorted(old.waiting, key=lambda decision: decision.id))
    if (shard := old.shard()) is not None:
        model.choice.outbox = Outbox(shard[0], [0] * shard[1])
        model.response.disown(shard[2])
    own = saving.sections(ledger, recommender=state)
    first = [next(own) for _ in ("policy", "learner", "agent", "recommender")]
    journal = [("journal", shared["journal"])] if "journal" in shared else []
    return statefile.loads(statefile.dumps(chain(first, journal, own)), file.name)


def _with_items(old: Catalogue) -> CatalogueState:
    policy = fields_of(ModelSettings).decode(old.policy, {})
    model = Model.of(policy, 0, [])
    model.rng, model.draw, model.column_scales = (
        codec_of(np.random.Generator).decode(old.rng, {}),
        old.draw,
        old.column_scales,
    )
    rows, scope = model.append(old.count), {"policy": policy, "learner": model, "items": old.count}
    model.offered[:], model.on_offer = old.offered, int(old.offered.sum())
    features: ItemFeatures = fields_of(ItemFeatures).decode(old.features, scope.copy())
    model.describe(rows, features.take(rows), features.names.astype(np.int64), True)
    items = fields_of(Items).decode(old.items | {"model": {"$shared": "learner"}}, scope.copy())
    contexts = fields_of(ContextEncoder).decode(old.contexts, {})
    state = CatalogueState(
        fields_of(SlateLedger).decode(old.ledger, scope), items, contexts, old.text, old.embed
    )
    state.new_agent()
    return state


def _open(ledger: SlateLedger, person: Person) -> User:
    user = ledger.learner.open()
    user.key, user.attributes = (
        key_of(person.head["name"]),
        codec_of(dict[str, Any] | None).decode(person.attributes, {}),
    )
    user.segments = segments_of(user.attributes or {})
    user.seen = person.rows[(person.found == 0) & ~person.clicked][-MAX_SEEN:].astype(np.int32)
    task = ledger.tasks[person.head["name"]] = Task(**person.head, state=user, listed=True)
    liked = person.found.any() or person.clicked.any()
    task.shown_only = not (liked or user.attributes or person.posterior is not None)
    ledger.probation.add(task.name, task.uses)
    return user


def _learn_likes(model: Model, old: Catalogue, people: list[Person], users: list[User]) -> None:
    """They have no times.

    Those of users who have gone are in the log, and anonymous ones only in the totals.
    """
    log, totals = old.likes()
    log = log[~np.isin(log["user"], [user.key for user in users])]
    keys, owners = np.unique(log["user"], return_inverse=True)
    parts = [(len(users) + owners, log["item"], log["weight"], np.full(len(log), not totals.any()))]
    for number, person in enumerate(people):
        chosen = (person.found > 0) | person.clicked
        times = person.found[chosen].round().clip(1, _REPEATS).astype(np.int64)
        rows, found = person.rows[chosen].repeat(times), (person.found[chosen] / times).repeat(times)
        parts.append((np.full(len(found), number), rows, found + (found == 0), found == 0))
    owners, rows, worths, clicks = map(np.concatenate, zip(*parts, strict=True))
    rest = totals - np.bincount(rows, np.minimum(worths, 1) * ~clicks, len(totals))
    others = np.flatnonzero(rest > 0.5)
    past = Past(
        np.r_[owners, np.full(len(others), -1)],
        np.r_[rows, others].astype(np.int64),
        None,
        np.r_[worths, rest[others]],
    )
    if len(past.rows):
        clicks = np.r_[clicks, np.zeros(len(others), np.bool_)]
        learn_choices(model, [*users, *map(User, keys.tolist())], past, clicks, 0.0, lambda _: None)


def _learn_rewards(
    model: Model, old: Catalogue, rewards: Rewards, people: list[Person], users: list[User]
) -> None:
    """An effect that added d to an item's mean reward m is now a lift of d / m."""
    response, units, baseline = model.response, model.units, model.response.baseline
    if not model.settings.rewards:
        learning.admit_change(
            model, units.admit_all(rewards.usual, np.zeros(len(rewards.usual), np.int64))[1]
        )
    unit, rows = units.unit or 1.0, np.arange(model.count)
    level = max(rewards.mean - units.floor, 1e-4 * unit) / unit
    for audience in (FOUND if units.rated else KNOWN), ANONYMOUS:
        baseline.assume(
            audience, rewards.shown / 2, level, rewards.variance / unit**2, rewards.noise / unit**2
        )
    each, means = 1 / baseline.dispersion, np.maximum(rewards.means - units.floor, 0) / unit
    response.quality.add(
        rows, 0, each * rewards.weights * means, each * rewards.weights * level, rewards.weights
    )
    response.rewards = int(rewards.weights @ means / max(level, 1 - units.least)) + 1
    response.refit()
    response.solve(rows)
    expected = each * level * response.quality.values[:, 0, 0]
    response.factors.sums[:] = np.hstack([rewards.moments * each / unit, rewards.grams * expected[:, None]])
    for person, user in zip(people, users, strict=True):
        if len(at := np.flatnonzero(person.shown > 0)[-responses.KEPT :]):
            shown, weight, items = person.shown[at], person.weight[at], person.rows[at]
            own = user.responses = np.zeros(len(at), responses.RESPONSE)
            clicks = each * (person.mean[at] - units.floor) / unit
            own["item"], own["shown"], own["clicks"], own["exposure"] = (
                items,
                shown,
                shown * clicks,
                shown * each * level,
            )
            own["quality_clicks"], own["quality_exposure"] = weight * clicks, weight * each * level
            if person.posterior is not None:
                own["factor_weight"], own["factor_residual"] = (
                    weight * expected[items],
                    person.excess[at] * each / unit,
                )
                user.taste = factors.taste_of(person.posterior[0], person.posterior[1:], 1 / (unit * level))
    for _ in range(_REFITS):
        response.refit()
        response.solve(rows)
    for user in users:
        if len(user.responses):
            response.update_user(user, rows[:0], user.taste is not None, sweeps=4)
    if (context := old.context()) is not None:
        sizes, ridge = np.array([[1 / (unit * level)], [1]], np.float32), response.ridge
        response.crosses.shared, response.crosses.own = (
            np.ascontiguousarray(context.shared * sizes),
            context.own * sizes,
        )
        ridge.means, ridge.explained, ridge.numbers = (
            context.means / np.float32(unit),
            context.explained,
            context.numbers,
        )
        ridge.shift((context.low - units.floor) / unit)
        for term, gain in zip((CROSSES, RIDGE), context.gains, strict=True):
            response.weights.assume(term, gain, min(rewards.shown * level * each, 300))
    response.placements[0].examination.assume(*old.places(), model.count)


def _await(ledger: SlateLedger, waiting: Iterable[Waiting]) -> None:
    """What the earlier model expected of them is lost, so they count as new items' trials do."""
    kinds, end = list(ledger.policy.rewards), 0
    for first, group in groupby(waiting, lambda decision: decision.id - decision.place):
        decisions, first = list(group), max(first, end)
        last, known = (
            decisions[-1],
            {decision.id - first: decision for decision in decisions if decision.row >= 0},
        )
        impressions, end = np.zeros(last.id + 1 - first, IMPRESSION), last.id + 1
        impressions["chance"] = impressions["quality"] = impressions["lift"] = 1
        impressions["purpose"] = TRIAL
        impressions["row"] = (
            min(set(range(len(known) + 1)) - {decision.row for decision in decisions}) % ledger.learner.count
        )
        impressions["row"][list(known)] = [decision.row for decision in known.values()]
        user = last.user if last.user in ledger.tasks else None
        key = 0 if user is None else key_of(user)
        ledger.queues[0].slates.add(first, last.time, user, key, impressions, 1.0, last.context, 0)
        slate = ledger.slate_of(first)
        assert slate is not None
        slate.places["flags"][[place for place in range(len(impressions)) if place not in known]] = VOID
        for place, decision in known.items():
            slate.places["flags"][place] |= EXPOSED * (decision.counted or bool(decision.kinds))
            if decision.kinds:
                slate.page.kinds[decision.id] = sum(1 << kinds.index(kind) for kind in decision.kinds)
        ledger.open_places = ledger.queues[0].waiting = ledger.open_places + len(known)
        if len(decisions) > len(known):
            ledger.count("expired_decisions", len(decisions) - len(known))
