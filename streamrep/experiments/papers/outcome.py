"""What an experiment gives: a table of results, and the curves behind its plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from streamrep.core.types import Matrix, Vector

#: Where a policy's settings come from: the formulas of a paper's theorems, the numbers in its text, its
#: authors' code, a grid search, streamrep's defaults, or the user.
Source = Literal["theorem", "text", "code", "tuned", "default", "custom"]
Row = dict[str, Any]


def tuning_of(source: str) -> str:
    """The results' coarser key `tuning`, which has one word for all that a paper's authors chose."""
    return "printed" if source in ("theorem", "text", "code") else source


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """One measure of one policy. `runs` has a row for each seed and a column for each of `x`."""

    policy: str
    source: Source
    measure: str
    x: Vector
    runs: Matrix


@dataclass(frozen=True, slots=True)
class Outcome:
    """`measure` says what `rows` hold, and `axis` what the curves' `x` counts.

    Attributes:
        runs: A row for each single run.
        switches: Where on the axis the truth changes; `switch` says how.
    """

    setup: str
    measure: str
    axis: str
    rows: list[Row]
    curves: list[Curve]
    runs: list[Row]
    notes: tuple[str, ...] = ()
    switches: Sequence[float] = ()
    switch: str = ""


def summary(policy: str, source: Source, finals: Vector, published: float | None) -> Row:
    return {
        "policy": policy,
        "tuning": tuning_of(source),
        "source": source,
        "mean": float(finals.mean()),
        "sd": float(finals.std(ddof=1)) if len(finals) > 1 else None,
        "seeds": len(finals),
        "published": published,
        "runs": finals.tolist(),
    }


def curve_rows(outcome: Outcome) -> list[Row]:
    """Every plotted point, with the standard deviation that its band shows."""
    return [
        {"policy": curve.policy, "tuning": row["tuning"], "measure": curve.measure, outcome.axis: int(x)}
        | {key: row[key] for key in ("mean", "sd", "seeds", "source")}
        for curve in outcome.curves
        for x, column in zip(curve.x, curve.runs.T, strict=True)
        for row in [summary(curve.policy, curve.source, column, None)]
    ]
