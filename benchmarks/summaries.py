"""Means over seeds, and the interval of one method's figure over another's."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def mean_and_error(figures: Sequence[float]) -> tuple[float, float | None]:
    """The mean, and its standard error if there are several."""
    return float(np.mean(figures)), float(stats.sem(figures)) if len(figures) > 1 else None


def with_error(figures: Sequence[float], places: int) -> str:
    mean, error = mean_and_error(figures)
    return f"{mean:.{places}f}" + ("" if error is None else f" ± {error:.{places}f}")


def ratio_interval(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> tuple[float, float, float]:
    """The ratio of the means and its 95% interval, from a figure for each seed and user.

    By the delta method on paired figures. Seeds share their users, so more seeds narrow only the seeds' part.
    """
    base = np.mean([figures.mean() for figures in theirs])
    ratio = np.mean([figures.mean() for figures in ours]) / base
    residuals = [(a - ratio * b) / base for a, b in zip(ours, theirs, strict=True)]
    over_users = 1.96 * np.mean([stats.sem(seed) if len(seed) > 1 else 0.0 for seed in residuals])
    _, error = mean_and_error([seed.mean() for seed in residuals])
    over_seeds = 0.0 if error is None else stats.t.ppf(0.975, len(residuals) - 1) * error
    reach = np.hypot(over_users, over_seeds)
    return float(ratio), float(ratio - reach), float(ratio + reach)
