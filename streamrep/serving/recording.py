"""Count a recommender's slates and rewards, in the figures and in the running experiment.

Commands call this both when they are applied and in a recovery, so the counts survive a kill.
"""

from typing import NamedTuple

from streamrep.core.ids import Id
from streamrep.recommender.default_state import CatalogueState
from streamrep.serving.experiments.experiment import TOTAL, Arm, Experiment
from streamrep.serving.figures.store import POSITIVE, label
from streamrep.serving.service_state import ServiceState

#: A user's record has this many of their latest amounts, so that an erasure can take them out of the sums.
_AMOUNTS = 200


class Impression(NamedTuple):
    """What a reward is credited to. `time` is its slate's, on the ledger's clock."""

    decision: int
    user: str | None
    item: Id
    time: float
    placement: str | None
    arm: str | None
    #: The `default_reward` that it was counted as, if no reward has yet taken the place of that.
    default: float = 0.0


class Earned(NamedTuple):
    kind: str | None
    worth: float
    is_refund: bool


def impression_of(shop: CatalogueState, decision: int) -> Impression | None:
    """Of a decision that the ledger remembers, before its reward is taken."""
    ledger = shop.ledger
    if (slate := ledger.slate_of(decision)) is None:
        return None
    item = shop.catalogue.ids[slate.places["row"].item(decision - slate.first)]
    placement = shop.model.response.placements[slate.page.placement].name or None
    default = ledger.settings.default_reward or 0.0
    if default and (not ledger.awaits(decision) or decision in slate.page.kinds):
        default = 0.0
    if item is None:
        return None
    return Impression(decision, slate.user, item, slate.time, placement, slate.arm, default)


def served(
    service: ServiceState, shop: CatalogueState, user: str | None, placement: str | None, arm: Arm | None,
    items: list[Id],
) -> None:  # fmt: skip
    """`arm` is the one that made the slate, if any did. The site's own list has no items."""
    ledger, experiment = shop.ledger, service.running
    where = (placement, experiment.name, arm.name) if experiment and arm else (placement, None, None)
    service.figures.served(ledger.now, where, len(items), items)
    if experiment is not None and user is not None and (task := ledger.find(user)) is not None:
        experiment.observe(arm := arm or experiment.arm_of(user), task.state)
        experiment.add_per_slate(user, 1, 0.0)
        if (default := ledger.settings.default_reward) and items:
            experiment.add(arm, task.state, TOTAL, default * len(items))


def rewarded(service: ServiceState, shop: CatalogueState, shown: Impression, earned: Earned) -> None:
    owner = service.experiment_of(shown.decision) if shown.arm is not None else None
    where = shown.placement, owner.name if owner else None, shown.arm
    service.figures.rewarded(shown.time, where, label(*earned), earned.worth, shown.item)
    has_amount = earned.kind is not None and earned.worth != shop.kinds[earned.kind]
    if has_amount and shown.user is not None and (task := shop.ledger.find(shown.user)) is not None:
        entry = shown.time, *where, label(*earned), earned.worth
        task.state.amounts = [*(task.state.amounts or ()), entry][-_AMOUNTS:]
    if (experiment := service.running) is not None and shown.user is not None:
        is_own = shown.decision >= experiment.first_id
        replaced = shown.default if is_own and not earned.is_refund else 0.0
        _add_outcome(experiment, shop, shown.user, earned, replaced)
        experiment.add_per_slate(shown.user, 0, earned.worth * is_own)


def found(
    service: ServiceState, shop: CatalogueState, user: str | None, earned: Earned, date: float | None = None
) -> None:
    """Something that a user did, which no slate is credited with. `date` is given if it is reported late."""
    ledger, experiment = shop.ledger, service.running
    time = ledger.sent or ledger.now if date is None else min(date + ledger.ahead, ledger.now)
    service.figures.found(time, label(*earned))
    if experiment is not None and user is not None and (date is None or date >= (experiment.started or 0)):
        _add_outcome(experiment, shop, user, earned, 0.0)


def erased(service: ServiceState, shop: CatalogueState, user: str) -> None:
    """Before a user is erased, take their amounts out of the sums, in which one may stand alone."""
    if (task := shop.ledger.find(user)) is None:
        return
    if service.running is not None:
        service.running.erase(user, task.state)
    for time, placement, experiment, arm, kind, amount in task.state.amounts or ():
        service.figures.withdraw(time, (placement, experiment, arm), kind, amount)


def _add_outcome(
    experiment: Experiment, shop: CatalogueState, user: str, earned: Earned, replaced: float
) -> None:
    if (task := shop.ledger.find(user)) is None:
        return
    arm, kind = experiment.arm_of(user), earned.kind or POSITIVE
    experiment.observe(arm, task.state, shop.ledger.is_elsewhere(task.state.key))
    arm.events[kind] = arm.events.get(kind, 0) + (not earned.is_refund)
    experiment.add(arm, task.state, kind, earned.worth)
    experiment.add(arm, task.state, TOTAL, earned.worth - replaced)
