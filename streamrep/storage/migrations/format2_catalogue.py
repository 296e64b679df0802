"""What a recommender of format 2 had learned, read out of its model as evidence that any model can take.

That model was additive: reward = level + chance of a like + qualityᵢ + cᵤ + wᵢᵀzᵤ + context. It held rewards
as (reward − anchor) / unit. Here they are in the caller's units again.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamrep.core.text import short_hash
from streamrep.core.types import Indices, Matrix, Vector
from streamrep.storage import user_table
from streamrep.storage.columns import by_row
from streamrep.storage.plain_data import Plain

#: Where a packed triangle of z̃z̃ᵀ has its first column.
_FIRST_COLUMN = np.cumsum(np.arange(9))
#: The rows of the old model's summary, the places of its gains, and a column of a shard's foreign sums.
_LIKERS, _EARNED, _CROSSES, _RIDGE, _FOREIGN_EXPOSURE = 3, 9, 10, 11, 54


class Waiting(NamedTuple):
    """A decision that awaits its reward. `row` is -1 if its item has gone, and `user` None if they have."""

    id: int
    user: str | None
    time: float
    row: int
    place: int
    context: Any
    kinds: list[str]
    counted: bool


class Person(NamedTuple):
    """A user, whose arrays have an entry for each item that they had met, oldest first.

    Attributes:
        head: The fields of their task, apart from its state.
        found, clicked: How many times they chose the item by themselves, and whether they did on a slate.
        shown, mean: Its impressions, and the mean of their rewards.
        weight, excess: Their share of the item's `weights`, and of its rewards beyond the item's mean.
        posterior: If they had had a reward: the mean of (c, z), and then its covariance.
    """

    head: dict[str, Any]
    attributes: Plain
    rows: Indices
    found: Vector
    clicked: Any
    shown: Vector
    mean: Vector
    weight: Vector
    excess: Vector
    posterior: Matrix | None


class Rewards(NamedTuple):
    """Attributes:
    usual: Rewards that span the usual ones: two of them, unless more than two values had come.
    shown, mean, variance, noise: Of the latest rewards. `noise` is the variance about their predictions.
    weights, means: Each item's impressions, with repeats counting less, and their mean reward.
    grams, moments: Each item's Σ E[z̃z̃ᵀ], and Σ E[(reward − mean − c) z̃].
    """

    usual: Vector
    shown: float
    mean: float
    variance: float
    noise: float
    weights: Vector
    means: Vector
    grams: Matrix
    moments: Matrix


class Context(NamedTuple):
    """The crosses and ridges in format 3's layout, and their gains. Ridges predict the reward less `low`."""

    shared: Any
    own: Any
    means: Any
    explained: Any
    numbers: Any
    low: float
    gains: tuple[float, float]


class Catalogue:
    """`shared` has the file's sections that belong to no user.

    Attributes:
        ledger, items, contexts, features: The plain data of the classes that format 3 has for them.
    """

    def __init__(self, shared: dict[str, Plain]) -> None:
        self.policy, learner, shop = shared["policy"], shared["learner"], shared["recommender"]
        self._learner, self._model, self._units = learner, learner["model"], learner["units"]
        self._prior, self._unit = self._model["prior"]["record"][0], self._units["unit"] or 1.0
        self.count, self.rng, self.draw = self._model["count"], learner["rng"], learner["draw"]
        self.items, self.contexts, self.features = (
            shop["catalogue"],
            _hashed(shop["situations"]),
            self._model["features"],
        )
        self.offered, self.items["owed"] = (
            self.items.pop("offered")[: self.count],
            self.items["owed"][: self.count],
        )
        self.features["spans"] = self.features["spans"][: self.count]
        self.text, self.embed, self.found = shop["text"], shop["embed"], learner["found"] or []
        self.column_scales = learner["factors"]
        self.ledger = {
            name: part
            for name, part in shared["agent"].items()
            if name not in ("$kind", "expired", "forgotten")
        }
        if self.items["sparse"] is None and "features" not in self.items["attributes"]["columns"]["keys"]:
            self.ledger["settings"]["dim"] = None
        #: Users' attributes had rows too, which have no id.
        self._is_item = np.array([item is not None for item in self.items["ids"]], np.bool_)
        self.waiting: list[Waiting] = []
        self._own, self._means = self._item_means()

    def _item_means(self) -> tuple[Vector, Vector]:
        """In the old units: each item's mean as its sums have it, and as it would be at the usual chance."""
        items = self._model["items"][: self.count]
        weights, totals = items["gram"][:, 0].clip(0), items["moment"][:, 0]
        own = totals / np.maximum(weights, 1e-9) * (weights > 1e-6)
        means = own + self._prior["mean"] - own @ weights / max(weights.sum(), 1e-9)
        if not self._prior["likes"] and not self._graded:
            # With no likes, the chances came from the same clicks, and what each item earned says most.
            raw = self._model["summary"][_EARNED, : self.count] / np.maximum(items["traffic"], 1e-9)
            whole = np.isclose(items["traffic"], items["exposure"], 0.01) & (items["traffic"] > 0)
            means = np.where(whole, self._prior["low"] + raw, means)
        return own, means.clip(self._prior["low"], self._prior["high"])

    @property
    def _graded(self) -> bool:
        (count, total, squares), low, high = self._prior["moments"], self._prior["low"], self._prior["high"]
        return bool(squares - (low + high) * total + count * low * high < -1e-3 * count * (high - low) ** 2)

    def _outward(self, values: Any) -> Any:
        return self._units["anchor"] + self._unit * values

    def rewards(self) -> Rewards | None:
        """None if no two rewards had differed."""
        prior, items, unit = self._prior, self._model["items"][: self.count], self._unit
        if not (prior["varied"] and prior["moments"][0] and prior["mean"] > prior["low"]):
            return None
        grams = items["gram"] * (items["gram"][:, :1] > 1e-6)
        return Rewards(
            self._outward(np.linspace(prior["low"], prior["high"], 9 if self._graded else 2)),
            float(prior["moments"][0]),
            float(self._outward(prior["mean"])),
            float(unit * prior["scale"]) ** 2,
            float(unit**2 * prior["noise"]),
            grams[:, 0],
            self._outward(self._means),
            grams,
            unit * (items["moment"] * (grams[:, :1] > 0) - self._own[:, None] * grams[:, _FIRST_COLUMN]),
        )

    def context(self) -> Context | None:
        old, gains = self._model["context"], self._prior["gains"]
        if not len(old["own"]):
            return None
        sizes = np.array([[self._unit * self._prior["scale"]], [1]], np.float32)
        shared, own = (
            old["crosses"].transpose(1, 0, 2)[: self.contexts["free"]] * sizes,
            old["own"][: self.count] * sizes,
        )
        ridges = old["means"] * np.float32(self._unit), old["explained"], old["ridges"][: self.count]
        return Context(
            shared, own, *ridges, float(self._outward(self._prior["low"])), (gains[_CROSSES], gains[_RIDGE])
        )

    def places(self) -> tuple[Indices, Matrix]:
        """Some items' rows, and by band of places each one's expected clicks and its clicks."""
        old = self._learner["attention"]
        if not old or not old["moments"][0]:
            return np.zeros(0, np.int64), np.zeros((0, 2, 10))
        sums = np.array(old["items"]["values"])
        sums[:, 1] *= old["moments"][0] / old["moments"][1]
        sums[:, 0] *= sums[:, 1].sum() / sums[:, 0].sum()
        return np.array(old["items"]["keys"]) % 2**32, sums

    def likes(self) -> tuple[Any, Vector]:
        """The log of likes, with the fields user, item and weight; and how many chose each item in all."""
        log = self._learner["likes"]
        empty = np.zeros(0, [("user", np.int64), ("item", np.int32), ("weight", np.float32)])
        likes = np.concatenate([empty, *log["chunks"]])[: log["end"] - log["start"]]
        current = np.arange(log["start"], log["end"]) >= log["born"][likes["item"]]
        kept = current & (likes["weight"] > 0) & (likes["user"] != 0) & self._is_item[likes["item"]]
        return likes[kept], self._model["summary"][_LIKERS, : self.count] * self._is_item

    def shard(self) -> tuple[int, int, Vector] | None:
        """On a shard: its number, how many there are, and the others' share of each item's sums."""
        if (old := self._learner["sharing"]) is None:
            return None
        shares, foreign = np.zeros(self.count), old["foreign"][: self.count, _FOREIGN_EXPOSURE]
        shares[: len(foreign)] = foreign / np.maximum(self._model["items"]["exposure"][: len(foreign)], 1e-9)
        return old["number"], old["shards"], shares.clip(0, 1)

    def people_of_file(self, records: Iterable[Plain]) -> Iterator[Person]:
        """From a file's user sections, least recently used first. `waiting` is whole after the last."""
        for record in records:
            for task in record["tasks"]:
                for decision in task["pending"]:
                    self._wait(
                        decision["id"],
                        None if task["closed"] else record["name"],
                        decision["time"],
                        decision["action"],
                    )
                if not task["closed"]:
                    yield self._person(task | {"name": record["name"]})

    def people_of_folder(self, index: Plain, table: user_table.UserTable) -> Iterator[Person]:
        """As `people_of_file`, from a checkpoint's index and its table."""
        heads = {name: by_row(column) for name, column in index["heads"].items()}
        for number, owner, time, action in zip(
            *(by_row(index[name]) for name in ("ids", "owners", "times", "actions")), strict=True
        ):
            self._wait(number, None if heads["closed"][owner] else heads["name"][owner], time, action)
        places = defaultdict(
            int, {serial: 1 + place for place, serial in enumerate(by_row(index["serials"]))}
        )
        rows = table.all_open() if index["next_serial"] else ()
        people = []
        for serial, blob in rows:
            try:
                record = user_table.unpack(blob)
            except ValueError:
                logging.getLogger("streamrep").warning("a user's record is damaged, and is left out")
            else:
                people.append((places[serial], self._person(record)))
        people.sort(key=lambda entry: (entry[1].head["seen"], entry[0]))
        return (person for _, person in people)

    def _wait(self, number: int, user: str | None, time: float, old: Plain) -> None:
        row = old["row"] if old["generation"] == self._model["generations"][old["row"]] else -1
        self.waiting.append(
            Waiting(
                number,
                user,
                time,
                row,
                old["place"] or 0,
                old["context"],
                old["kinds"] or [],
                old["waited"] > 0.5,
            )
        )

    def _person(self, task: Plain) -> Person:
        state, model, unit = task["state"], self._model, self._unit
        entries = state["entries"]
        entries = entries[
            (entries["generation"] == model["generations"][entries["item"]]) & self._is_item[entries["item"]]
        ]
        rows, like, shown = (
            entries["item"].astype(np.int64),
            entries["like"].astype(np.float64),
            entries["exposure"],
        )
        kept = np.exp(np.minimum(entries["faded"] - model["items"]["faded"][rows], 0))
        clicked = entries["logged"] & (shown > 0) & (not self._graded)
        mean = entries["total"] / np.maximum(shown, 1e-9) + self._means[rows] - self._own[rows]
        if (posterior := state["posterior"]) is not None:
            posterior[:, 0] *= unit
            posterior[1] *= unit
        return Person(
            {name: task[name] for name in ("name", "seen", "since", "uses")},
            state["attributes"],
            rows,
            np.where(like > 1, like**2.5, like * ~clicked),
            clicked,
            kept * shown,
            self._outward(mean.clip(self._prior["low"], self._prior["high"])),
            kept * entries["taught_weight"],
            kept * unit * (entries["taught_total"] - self._own[rows] * entries["taught_weight"]),
            posterior,
        )


def _hashed(contexts: Plain) -> Plain:
    """The encoder of contexts had the text of each name, category and term, where it now has a hash."""
    for mapping in contexts["slots"], contexts["scales"], contexts["names"], *contexts["names"]["values"]:
        mapping["keys"] = list(map(short_hash, mapping["keys"]))
    return contexts
