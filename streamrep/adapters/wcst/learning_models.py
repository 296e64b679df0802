"""Two accounts of how a person sorts cards. Each holds a weight on each rule, and moves it after feedback.

A player follows rule i with chance wᵢ, except that with chance `lapse` they press any key:

    P(key) = (1 − lapse) · Σ{wᵢ : the key matches the card on i} + lapse / 4

Parameters are arrays that broadcast, with a last axis of length one that stands against the three rules. So
the same code plays one simulated player and scores a whole grid of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from streamrep.adapters.wcst.cards import KEYS, RULES, Card
from streamrep.adapters.wcst.game import Game, Response

Array = NDArray[np.float64]
Values = Mapping[str, Array]

_DOUBT = 1e-4  # keeps every weight above zero, so that no feedback is impossible


@dataclass(frozen=True, slots=True)
class Parameter:
    """Its prior is that of `top` · u^`power`, with u uniform on [0, 1]. A power of 2 favours small values."""

    top: float
    power: int = 1
    cells: int = 12

    def quantile(self, share: Array) -> Array:
        return self.top * share**self.power


_LAPSE = Parameter(1.0, power=2, cells=20)


class Model(ABC):
    name: ClassVar[str]
    parameters: ClassVar[Mapping[str, Parameter]]

    @abstractmethod
    def learn(self, state: Array, agrees: Array, right: bool, values: Values) -> Array:
        """The state after feedback. `agrees` is 1 for each rule under which that feedback is true."""

    def weights(self, state: Array, values: Values) -> Array:
        return state

    def chance(self, state: Array, card: Card, key: int, values: Values) -> Array:
        followed = self.weights(state, values)[..., list(card.matches(key))].sum(axis=-1, keepdims=True)
        chance: Array = (1 - values["lapse"]) * followed + values["lapse"] / len(KEYS)
        return chance

    def chances(self, trials: Sequence[Response], values: Values) -> Iterator[Array]:
        """The chance of each answer given those before it. A card with no answer updates nothing."""
        state = np.full(len(RULES), 1 / len(RULES))
        for trial in trials:
            if trial.card is not None and trial.choice is not None:
                yield self.chance(state, trial.card, trial.choice, values)
                state = self._after(state, trial.card, trial.choice, trial.feedback, values)

    def play(self, game: Game, parameters: Mapping[str, float], rng: np.random.Generator) -> None:
        """Play a game to its end as a simulated person."""
        values = {name: np.array([value]) for name, value in parameters.items()}
        state = np.full(len(RULES), 1 / len(RULES))
        while not game.over:
            chances = [self.chance(state, game.card, key, values).item() for key in range(len(KEYS))]
            trial = game.answer(int(rng.choice(len(KEYS), p=chances)))
            state = self._after(state, trial.card, trial.choice, trial.feedback, values)

    def _after(self, state: Array, card: Card, choice: int, right: bool, values: Values) -> Array:
        return self.learn(state, (np.equal(card, choice) == right).astype(float), right, values)


class Bayesian(Model):
    """The Bayesian player's belief b, in a person who draws a rule from it and sometimes lapses.

    Feedback rules out the rules that disagree with it. Then the rule changes with chance `hazard`:

        b ← b ∘ agrees / Σ(b ∘ agrees),    b ← (1 − hazard) · b + hazard · (1 − b) / 2

    At a hazard of 2/3, each card's rule is thought to be drawn afresh.
    """

    name = "bayesian"
    parameters: ClassVar = {"hazard": Parameter(2 / 3, power=2, cells=40), "lapse": _LAPSE}

    def learn(self, state: Array, agrees: Array, right: bool, values: Values) -> Array:
        belief, hazard = _shares(state * (agrees + _DOUBT)), values["hazard"]
        return (1 - hazard) * belief + hazard * (1 - belief) / (len(RULES) - 1)


class Attention(Model):
    """The attention-learning model of Bishara and others (2010), with its focus fixed at 1, and lapses.

    Attention a moves towards the rules that agree with the feedback, at the rate `reward` after "right" and
    `punishment` after "wrong". The larger `consistency` is, the more surely the strongest rule is followed:

        s = a ∘ agrees / Σ(a ∘ agrees),    a ← (1 − rate) · a + rate · s,    w ∝ a^consistency

    Sequential learning models for the Wisconsin card sort task, Journal of Mathematical Psychology 54, 5-13.
    """

    name = "attention"
    parameters: ClassVar = {
        "reward": Parameter(1.0),
        "punishment": Parameter(1.0, cells=20),
        "consistency": Parameter(5.0, power=2, cells=16),
        "lapse": _LAPSE,
    }

    def learn(self, state: Array, agrees: Array, right: bool, values: Values) -> Array:
        if not agrees.any():
            return state
        rate = values["reward" if right else "punishment"]
        return _shares((1 - rate) * state + rate * _shares(state * agrees) + _DOUBT)

    def weights(self, state: Array, values: Values) -> Array:
        return _shares(state ** values["consistency"])


MODELS = (Bayesian(), Attention())


def _shares(weights: Array) -> Array:
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares
