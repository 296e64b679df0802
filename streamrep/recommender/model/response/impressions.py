"""An impression is one item in one place of a slate. The response model predicts what it earns:

    reward ≈ level · engagement · examination · chance · quality · lift

Rewards are counted in *clicks*: a reward over the dispersion φ, so that its variance is about its mean. So a
rating may be worth several clicks, and every part learns from pairs of clicks and expected clicks.
"""

import numpy as np

from streamrep.native.compiled import inlined

#: The terms of the lift. It is about 1 plus their weighted sum.
FACTORS, COMPANY, LIKENESS, OWN, CROSSES, RIDGE, TERMS = range(7)
#: Whose rewards they are: a known user's, an anonymous visitor's, or ratings of what users found themselves.
KNOWN, ANONYMOUS, FOUND, AUDIENCES = range(4)
#: Why it was shown: for its score; because its item is new; for a change, to a user who ignores the best
#: items; or, in an experiment of probes.py, at random or for its score.
RANKED, TRIAL, CHANGE, PROBE, CONTROL = range(5)
MAX_PROMOTION = 15

IMPRESSION = np.dtype(
    [
        # As it was ranked.
        ("row", np.int64),
        ("place", np.int64),
        ("purpose", np.int64),
        # How many times a boost doubled its score, or the most for a pin. Each halves its influence.
        ("promotion", np.int64),
        ("score", np.float64),
        ("chance", np.float64),
        ("quality", np.float64),
        ("lift", np.float64),
        ("terms", np.float64, (TERMS,)),
        # What there is to learn: a new reward, and 1 if the impression itself has not been counted yet.
        ("reward", np.float64),
        ("exposed", np.float64),
        # Filled in as it is learned: level · engagement · examination · exposed, and the reward, in clicks.
        ("base", np.float64),
        ("clicks", np.float64),
        # How much it counts for everyone, which is less if it was promoted, or this user has had it lately.
        ("influence", np.float64),
    ]
)


@inlined
def lift_of(total: float) -> float:
    """1 + total, bent near 0 so that it stays positive and keeps its order."""
    return 1 + total if total > -0.8 else 0.04 / (-0.6 - total)
