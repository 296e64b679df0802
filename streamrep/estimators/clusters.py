"""Do the tasks of one representation really come from two smaller subspaces?"""

import numpy as np
from numpy.typing import NDArray

from streamrep.core.types import Matrix

#: EM takes this many passes from that many starts, and each side needs this many points.
_PASSES, _STARTS, _SMALLEST = 6, 6, 6


def split(points: Matrix, blur: float, rng: np.random.Generator) -> tuple[NDArray[np.bool_], float]:
    """The best division of `points` into two zero-mean Gaussians, and its gain in log likelihood per point.

    Points count by direction alone, so that loud and quiet tasks of one subspace stay together. `blur` is
    their error, as a share of their variance. The gain is net of naming each point's side and of the
    parameters added.
    """
    count, rank = points.shape
    unit = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-150)
    ridge = np.eye(rank) * max(blur, 0.003) / rank
    whole = _log_density(unit, np.ones((1, count)), ridge).sum()
    # Each start is a point and those most nearly in line with it.
    closeness = np.abs(unit[rng.choice(count, _STARTS, replace=False)] @ unit.T)
    sides = (closeness >= np.sort(closeness, axis=1)[:, [-max(_SMALLEST, count // 5)]]).astype(float)
    for _ in range(_PASSES):
        density = _log_density(unit, np.vstack([sides, 1 - sides]), ridge)
        first, second = density[:_STARTS], density[_STARTS:]
        total = np.logaddexp(first, second)
        sides = np.exp(first - total)
    sizes = (sides > 0.5).sum(axis=1)
    gains = np.where(np.minimum(sizes, count - sizes) >= _SMALLEST, total.sum(axis=1) - whole, -np.inf)
    best = int(gains.argmax())
    return sides[best] > 0.5, float(gains[best] - rank * (rank + 1) / 2 * np.log(count) / 2) / count


def _log_density(unit: Matrix, weights: Matrix, ridge: Matrix) -> Matrix:
    """For each row of weights: log(share × angular Gaussian density) of every point, under their fit."""
    mass = weights.sum(axis=1) + 1e-9
    covariance = (unit.T * weights[:, None, :]) @ unit / mass[:, None, None] + ridge
    distance = np.sum(unit @ np.linalg.inv(covariance) * unit, axis=2) + 1e-12
    volume = np.linalg.slogdet(covariance)[1]
    density: Matrix = (np.log(mass / len(unit)) - volume / 2)[:, None] - unit.shape[1] / 2 * np.log(distance)
    return density
