"""A recommender as several shards, which pool what they learn of the items. See docs/guides/sharding.md.

Each shard counts every shard's choices in its own signals. The response model's sums add up over users, and a
user is on one shard, so each keeps its own sums beside the others', which a merge replaces. Between shards an
item goes by its id, since their rows may differ.
"""

import copy
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from streamrep.core.types import Indices, Matrix
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.arrays import Floats
from streamrep.recommender.model.choices import Choices
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.response.factors import SUMS, WIDTH
from streamrep.recommender.model.response.quality import converted
from streamrep.recommender.model.shard_outbox import Batch, Outbox
from streamrep.recommender.model.user import key_of
from streamrep.recommender.recommender import Recommender, state_of


class Share(NamedTuple):
    """What one shard tells the others.

    Attributes:
        names: The id of each row that the rest mentions.
        batches: Its choices since its last parcel, of which the first has the number `start`.
        rows: In a whole merge, the rows for which it has `qualities` and `factors`, its own sums.
        scale: Where the rewards are ratings, their floor and their level above it, to which the sums refer.
    """

    shard: int
    names: dict[int, str]
    start: int
    batches: list[Batch]
    rows: Indices | None
    qualities: Matrix
    factors: Floats
    scale: tuple[float, float] | None


def shard_of(user: str, shards: int) -> int:
    return key_of(user) % shards


def split(shop: Recommender, shards: int) -> Iterator[Recommender]:
    """Copies with all the items and a share of the users each. Decisions that were pending are dropped.

    What the model has learned of responses so far counts as the first shard's own.
    """
    for number in range(shards):
        state = cast(CatalogueState, state_of(part := copy.copy(shop)))
        ledger, model, response = state.ledger, state.model, state.model.response
        ledger.withdraw_everything()
        for name in [name for name in ledger.tasks if shard_of(str(name), shards) != number]:
            ledger.probation.discard(name, ledger.tasks.pop(name).uses)
        revisits = [user for user in response.revisits if user.key % shards == number]
        response.revisits.clear()
        response.revisits.extend(revisits)
        model.rng.bit_generator.state = model.rng.bit_generator.jumped(number).state  # type: ignore[attr-defined]
        model.draw = int(model.rng.integers(2**61))
        model.choice.outbox = Outbox(number, [0] * shards) if shards > 1 else None
        if number:
            ledger.rewards, ledger.counts = 0, {}  # so that the shards' counters add up
            for queue in ledger.queues:
                queue.served = queue.impressions = queue.rewards = 0
            response.disown(np.ones(len(model.offered)))
        yield part


def give(state: CatalogueState, whole: bool) -> Share:
    """Its choices since the last time, and if `whole`, its sums too."""
    outbox, response, ids = state.model.choice.outbox, state.model.response, state.catalogue.ids
    assert outbox is not None
    start, batches = outbox.empty()
    qualities, factors = response.quality.sums[:, :, :2], response.factors.sums
    rows = (
        np.flatnonzero(qualities.any(axis=(1, 2)) | factors.any(axis=1)) if whole else np.zeros(0, np.int64)
    )
    named = np.unique(np.concatenate([rows, *(batch.rows["item"] for batch in batches)])).tolist()
    names = {row: str(ids[row]) for row in named if ids[row] is not None}
    return Share(
        outbox.shard,
        names,
        start,
        batches,
        rows if whole else None,
        qualities[rows],
        factors[rows],
        _scale(state.model),
    )


def take(state: CatalogueState, parcels: list[Share]) -> None:
    """What is said of an item that this shard does not have is left out."""
    model, choice, response = state.model, state.model.choice, state.model.response
    assert choice.outbox is not None
    whole = parcels[0].rows is not None
    qualities = np.zeros((model.count * whole, *parcels[0].qualities.shape[1:]))
    factors = np.zeros((len(qualities), parcels[0].factors.shape[1]), np.float32)
    for parcel in parcels:
        here = np.full(max(parcel.names, default=0) + 2, -1)
        here[list(parcel.names)] = [state.catalogue.rows.get(name, -1) for name in parcel.names.values()]
        for batch in choice.outbox.news(parcel.shard, parcel.start, parcel.batches):
            rows = batch.rows.copy()
            rows["item"] = here.take(rows["item"], mode="clip")
            known = rows["item"] >= 0
            if known[batch.start :].any():
                choices = Choices.of_one_user(rows[known], batch.segments, int(known[: batch.start].sum()))
                choice.merge(choices, batch.sign, batch.segmented)
                model.clock.latest = max(model.clock.latest, rows["time"].item(-1))
        if parcel.rows is not None:
            own = here.take(parcel.rows, mode="clip")
            its_qualities, its_factors = _converted(parcel, _scale(model))
            qualities[own[own >= 0]] += its_qualities[own >= 0]
            factors[own[own >= 0]] += its_factors[own >= 0]
    if whole:
        response.adopt(qualities, factors)


def _scale(model: Model) -> tuple[float, float] | None:
    baseline, units = model.response.baseline, model.units
    return (units.floor, units.unit * baseline.level(baseline.usual_audience)) if units.rated else None


def _converted(parcel: Share, scale: tuple[float, float] | None) -> tuple[Matrix, Floats]:
    """Ratios of clicks hold on any shard. Those of ratings depend on a shard's floor and level."""
    if scale is None or parcel.scale is None:
        return parcel.qualities, parcel.factors
    (floor, level), (its_floor, its_level) = scale, parcel.scale
    stretch = level / its_level
    powers = np.where(np.arange(SUMS) < WIDTH, stretch, stretch**2).astype(np.float32)
    return converted(parcel.qualities, (its_floor - floor) / its_level, stretch), parcel.factors * powers
