"""Table 2 of the BARON paper: sixteen vectors on which follow the leader breaks Assumption 4."""

import numpy as np

from streamrep.estimators import SubspaceFTL
from streamrep.experiments.papers.outcome import Curve, Outcome, Row

_VECTORS = {"e1": (1.0, 0.0), "e1/2": (0.5, 0.0), "e2/2": (0.0, 0.5)}
_SEQUENCE = ["e1", *["e1/2", "e2/2"] * 4, *["e1"] * 7]


def table_2() -> Outcome:
    dim = 2
    learner = SubspaceFTL(dim, rank=1)
    losses, spectra, totals = [], [learner.eigenvalues], []
    for name in _SEQUENCE:
        losses.append(learner.update(_VECTORS[name]))
        spectra.append(learner.eigenvalues)
        totals.append((learner.loss, learner.best_loss))
    first, second = np.transpose(spectra)
    allowance = dim * second[-1] + dim
    # Round n is bad (Gₙᶜ) if λ₂ grows by α or more, and the eigenvalues are 1 or more apart before or after.
    wide = first >= second + 1
    bad = np.cumsum((np.diff(second) >= allowance / len(_SEQUENCE)) & (wide[:-1] | wide[1:]))
    rows: list[Row] = [
        {
            "n": n,
            "x": name,
            "loss": loss,
            "lambda_1": first[n],
            "lambda_2": second[n],
            "bad_rounds": int(count),
        }
        for n, (name, loss, count) in enumerate(zip(_SEQUENCE, losses, bad, strict=True), 1)
    ]
    rounds = np.arange(1.0, len(rows) + 1)
    curves = [
        Curve(label, "text", "cumulative loss", rounds, total[None])
        for label, total in zip(("Follow the leader", "Best in hindsight"), np.transpose(totals), strict=True)
    ]
    notes = (
        f"{bad[-1]} bad rounds reach dλ₂ + d = {allowance:g}, "
        f"and Tr(C) = {first[-1] + second[-1]:g} exceeds it: Assumption 4 fails.",
        f"The loss is {learner.loss:g} and the best in hindsight {learner.best_loss:g}: "
        f"a competitive ratio of {learner.competitive_ratio:g}.",
    )
    return Outcome(
        f"d={dim}, rank 1, {len(rows)} rounds", "compression loss", "round", rows, curves, rows, notes
    )
