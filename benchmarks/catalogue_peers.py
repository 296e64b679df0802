"""What the recommender is compared with: offline models of a history, and bandits on each item's mean."""

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array, csr_matrix

from streamrep.recommender.catalogue.encoder import Encoder
from streamrep.recommender.catalogue.named_values import as_values


def ease(history: csr_array, ridge: float) -> np.ndarray:
    """Scores of EASE (Steck, 2019): X − X P / diag(P), where P = (XᵀX + λI)⁻¹.

    X P equals (X Xᵀ + λI)⁻¹ X, so the system that is solved is as large as the users.
    """
    x = history.toarray()
    gram = x @ x.T + ridge * np.eye(len(x), dtype=x.dtype)
    xp = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), x)
    return x - xp * ridge / (1 - (x * xp).sum(axis=0))


def fit_ials(history: csr_array, seed: int):
    """The `implicit` library's alternating least squares, with 64 factors and one thread."""
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(64, regularization=30.0, alpha=4.0, num_threads=1, random_state=seed)
    model.fit(for_implicit(history), show_progress=False)
    return model


def for_implicit(history: csr_array) -> csr_matrix:
    parts = history.data, history.indices.astype(np.int32), history.indptr.astype(np.int32)
    return csr_matrix(parts, history.shape)


def ials(history: csr_array, seed: int) -> np.ndarray:
    model = fit_ials(history, seed)
    return model.user_factors @ model.item_factors.T


def features(items: list[dict]) -> csr_array:
    """The features that the recommender starts from, for a content-based peer to take dot products of."""
    rows = [as_values(item, "item") for item in items]
    return Encoder.fit(rows).transform(rows)


def top(scores: np.ndarray, barred: csr_array, count: int = 10) -> np.ndarray:
    """Each user's best items that are not barred, best first. One row of scores may stand for all users."""
    costs = np.where(barred.toarray() != 0, np.inf, -scores)
    best = np.argpartition(costs, count)[:, :count]
    return np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(axis=1), 1)


class GaussianSampling:
    """Thompson sampling on each item's mean reward, with `spread` times the posterior's deviation.

    An item's prior is worth `weight` rewards, and is centred on the mean of all the rewards so far.
    """

    def __init__(self, items: int, spread: float, seed: int, weight: float = 2.0) -> None:
        self.counts, self.sums = np.zeros(items), np.zeros(items)
        self.total, self.mean, self.squares = 0, 0.0, 0.0
        self.spread, self.weight, self.rng = spread, weight, np.random.default_rng([seed, 1])

    def visit(self, offered: np.ndarray, rewards: np.ndarray, turns: int) -> list[int]:
        """Show `turns` different items, one at a time, and learn each one's reward."""
        # No other item's count changes during a visit, and a shown item is not offered again.
        shares = 1 / (self.counts[offered] + self.weight)
        own, widths, shown = self.sums[offered] * shares, self.spread * np.sqrt(shares), []
        for _ in range(turns):
            deviation = np.sqrt(self.squares / self.total) if self.squares else 1.0
            noise = self.rng.standard_normal(len(offered), np.float32)
            place = (own + self.weight * self.mean * shares + deviation * widths * noise).argmax()
            own[place] = -np.inf
            shown.append(int(offered[place]))
            self._learn(shown[-1], float(rewards[shown[-1]]))
        return shown

    def _learn(self, item: int, reward: float) -> None:
        self.counts[item] += 1
        self.sums[item] += reward
        self.total += 1
        step = reward - self.mean
        self.mean += step / self.total
        self.squares += step * (reward - self.mean)


class BetaSampling:
    """Thompson sampling on each item's click rate, with each draw pulled to `spread` of its distance."""

    def __init__(self, items: int, spread: float, seed: int, prior: tuple[float, float] = (1, 10)) -> None:
        self.clicks, self.misses = np.full(items, float(prior[0])), np.full(items, float(prior[1]))
        self.spread, self.rng = spread, np.random.default_rng([seed, 1])

    def slate(self, live: np.ndarray, size: int) -> np.ndarray:
        clicks, misses = self.clicks[live], self.misses[live]
        mean = clicks / (clicks + misses)
        return live[np.argsort(-mean - self.spread * (self.rng.beta(clicks, misses) - mean))[:size]]

    def learn(self, items: np.ndarray, clicked: np.ndarray) -> None:
        self.clicks[items] += clicked
        self.misses[items] += ~clicked
