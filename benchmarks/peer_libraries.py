"""Each library behind one small interface, used in the fastest way that we found.

`choose(user, candidates)` returns a row, and `learn(reward)` takes its reward. `visit(user, ratings, count)`
shows one user `count` different items that have only ids, and returns their ratings.
"""

import random
from typing import Any

import numpy as np
from harness import NumpyLinUCB


class Stepwise:
    """A library that makes each decision itself."""

    def visit(self, user: int, ratings: np.ndarray, count: int) -> list[float]:
        left, earned = list(range(len(ratings))), []
        for _ in range(count):
            earned.append(float(ratings[left.pop(self.choose_item(user, left))]))
            self.learn(earned[-1])
        self.end(user)
        return earned

    def end(self, user: int) -> None:
        pass


class Streamrep(Stepwise):
    def __init__(self, dim: int, seed: int) -> None:
        from streamrep import Agent

        self.agent = Agent(dim, seed=seed)

    def choose(self, user: int, candidates: Any) -> int:
        self.decision = self.agent.choose(candidates, task=user)
        return self.decision.index

    def choose_item(self, user: int, items: list[int]) -> int:
        from scipy.sparse import csr_array

        count = len(items)
        return self.choose(
            user, csr_array((np.ones(count), items, range(count + 1)), (count, self.agent.dim))
        )

    def learn(self, reward: float) -> None:
        self.agent.observe(self.decision.id, reward)

    def end(self, user: int) -> None:
        self.agent.end_task(user)


class VowpalWabbit(Stepwise):
    """One workspace for everybody, in which `model` may cross the user's id with the action's features."""

    def __init__(self, dim: int, seed: int, model: str, rate: float, gamma: float) -> None:
        from vowpalwabbit import Workspace

        options = f"--random_seed {seed} -l {rate} --gamma_scale {gamma} {model}"
        self.model = Workspace(f"--cb_explore_adf --squarecb --quiet -b 22 {options}")
        self.line = "|a " + " ".join(f"{column}:%.3f" for column in range(dim))
        self.random = random.Random(seed)

    def choose(self, user: int, candidates: np.ndarray) -> int:
        text = "\n".join([self.line] * len(candidates)) % tuple(candidates.ravel().tolist())
        return self._draw(user, text.split("\n"))

    def choose_item(self, user: int, items: list[int]) -> int:
        return self._draw(user, [f"|a {item}" for item in items])

    def _draw(self, user: int, lines: list[str]) -> int:
        shared = f"shared |u u{user}"
        chances = self.model.predict([shared, *lines])
        (index,) = self.random.choices(range(len(lines)), chances)
        self.chosen = shared, chances[index], lines[index]
        return index

    def learn(self, reward: float) -> None:
        # SquareCB regresses on the chosen action alone, so the others need not be parsed again.
        shared, chance, line = self.chosen
        self.model.learn([shared, f"0:{-reward}:{chance} {line}"])


class Gittins(Stepwise):
    """One state for each user; for bare item ids, one for all."""

    def __init__(self, dim: int, seed: int, bits: int, epsilon: float) -> None:
        import gittins

        self.library, self.salt = gittins, str(seed)
        self.options = {"bits": bits, "horizon": 1e9, "epsilon": epsilon}
        self.names, self.states = [f"f{column}" for column in range(dim)], {}
        self.arms = [(name, {}) for name in self.names]

    def choose(self, user: int, candidates: np.ndarray) -> int:
        return self._decide(user, [("arm", dict(zip(self.names, row))) for row in candidates.tolist()])  # noqa: B905

    def choose_item(self, user: int, items: list[int]) -> int:
        return self._decide(0, [self.arms[item] for item in items])

    def _decide(self, user: int, arms: list[tuple[str, dict]]) -> int:
        if user not in self.states:
            self.states[user] = self.library.create(**self.options)
        self.state = self.states[user]
        self.record = self.library.decide(self.state, {}, arms, 0.0, f"{self.salt}-{user}")
        return self.record.chosen

    def learn(self, reward: float) -> None:
        self.library.learn(self.state, self.record.decision_id, reward, 0.0)


class Regressions:
    """One regression for each user, which scores all candidates in one call.

    Bare item ids get one regression for all users, since a user's own says nothing of an unseen item. Its
    scores cannot change during a visit, so it ranks once and learns once.
    """

    def __init__(self, dim: int, seed: int, **settings: float) -> None:
        self.dim, self.rng, self.settings = dim, np.random.default_rng(seed), settings
        self.models: dict[int, Any] = {}

    def _model(self, user: int) -> Any:
        if user not in self.models:
            self.models[user] = self.new(**self.settings)
        return self.models[user]

    def choose(self, user: int, candidates: np.ndarray) -> int:
        self.model = self._model(user)
        index = self.scores(self.model, candidates).argmax()
        self.row = candidates[index : index + 1]
        return index

    def learn(self, reward: float) -> None:
        self.fit(self.model, self.row, np.array([reward]))

    def visit(self, user: int, ratings: np.ndarray, count: int) -> list[float]:
        model, items = self._model(0), np.eye(self.dim)
        best = np.argsort(-self.scores(model, items))[:count]
        self.fit(model, items[best], ratings[best])
        return ratings[best].tolist()

    def end(self, user: int) -> None:
        self.models.pop(user, None)


class Baseline(Regressions):
    def new(self, alpha: float) -> NumpyLinUCB:
        return NumpyLinUCB(self.dim, alpha)

    def scores(self, model: NumpyLinUCB, candidates: np.ndarray) -> np.ndarray:
        return model.scores(candidates)

    def learn(self, reward: float) -> None:
        self.model.learn(self.row[0], reward)

    def fit(self, model: NumpyLinUCB, rows: np.ndarray, rewards: np.ndarray) -> None:
        for row, reward in zip(rows, rewards, strict=True):
            model.learn(row, reward)


class Mabwiser(Regressions):
    """LinUCB with a single arm, to which the candidates are contexts."""

    def new(self, alpha: float, penalty: float) -> Any:
        from mabwiser.mab import MAB, LearningPolicy

        model = MAB([0], LearningPolicy.LinUCB(alpha=alpha, l2_lambda=penalty))
        model.fit([0], [0.0], np.zeros((1, self.dim)))
        return model

    def scores(self, model: Any, candidates: np.ndarray) -> np.ndarray:
        return np.array([arms[0] for arms in model.predict_expectations(candidates)])

    def fit(self, model: Any, rows: np.ndarray, rewards: np.ndarray) -> None:
        model.partial_fit(np.zeros(len(rows), int), rewards, rows)


class BayesianBandits(Regressions):
    """Thompson sampling from the regressor itself, which skips the agent's loop over arm objects."""

    def new(self, prior_precision: float, noise_precision: float) -> Any:
        from bayesianbandits import NormalRegressor

        return NormalRegressor(alpha=prior_precision, beta=noise_precision, random_state=self.rng)

    def scores(self, model: Any, candidates: np.ndarray) -> np.ndarray:
        return model.sample(candidates)[0]

    def fit(self, model: Any, rows: np.ndarray, rewards: np.ndarray) -> None:
        model.partial_fit(rows, rewards)


class River(Regressions):
    """The regression behind river's LinUCB. With no optimism, it scores a whole table in one call."""

    def new(self, prior_precision: float, optimism: float) -> Any:
        from river.linear_model import BayesianLinearRegression

        model = BayesianLinearRegression(alpha=prior_precision, beta=1)
        model.learn_one(dict.fromkeys(range(self.dim), 0.0), 0.0)
        return model

    def scores(self, model: Any, candidates: np.ndarray) -> np.ndarray:
        import pandas as pd

        if not (optimism := self.settings["optimism"]):
            return model.predict_many(pd.DataFrame(candidates, copy=False)).to_numpy()
        guesses = [model.predict_dist_one(dict(enumerate(row))) for row in candidates.tolist()]
        # Its σ includes the noise, whose variance is 1/β.
        return np.array([guess.mu + optimism * max(guess.sigma**2 - 1, 0) ** 0.5 for guess in guesses])

    def fit(self, model: Any, rows: np.ndarray, rewards: np.ndarray) -> None:
        for row, reward in zip(rows.tolist(), rewards.tolist(), strict=True):
            model.learn_one(dict(enumerate(row)), reward)
