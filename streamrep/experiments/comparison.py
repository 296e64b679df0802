"""Compare policies on a scenario over seeds, and give tidy tables and the standard plot."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import streamrep
from streamrep.adapters.synthetic import Scenario
from streamrep.core.errors import InputError
from streamrep.core.inputs import is_integer
from streamrep.evaluation.trial import DETECTIONS
from streamrep.experiments import sweep as sweeping
from streamrep.experiments.candidate_policies import (
    CandidatePolicy,
    Changes,
    Sources,
    Sweep,
    policies_of,
    vary,
)
from streamrep.experiments.simulation import DEFAULT_POLICIES, name_of, resized

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


def compare(
    scenario: str | Scenario,
    policies: Sources = DEFAULT_POLICIES,
    *,
    seeds: int | Iterable[int] = 3,
    settings: Changes | None = None,
    sweep: Sweep | None = None,
    jobs: int = 1,
    **sizes: Any,
) -> "Comparison":
    """Play each policy on each seed. For one seed, all meet the same tasks, candidates and noise.

    Args:
        scenario: A built-in one's name, an import path, or a `Scenario`.
        policies: A list, or a mapping that names each. An entry is a built-in name, an import path, a
            `Policy`, its class, or a function that takes the `Stream` and returns a `Policy`.
        seeds: How many, from 0; or the seeds themselves.
        settings: Such as `{"alpha": 0.3}` for every policy that has it, or `{"linucb.alpha": 0.3}`.
        sweep: One such key, with a list of values to try.
        jobs: Processes to run at once. The figures do not depend on it.
        sizes: Changes to the scenario, such as `tasks=200` or `noise=0.5`.

    >>> found = compare("cold-start", ["random", "linucb"], sweep={"alpha": [0.1, 1]}, seeds=2, tasks=5)
    >>> [(row["policy"], row["alpha"]) for row in found.runs if row["seed"] == 0]
    [('random', None), ('linucb', 0.1), ('linucb', 1)]
    """
    shape = resized(scenario, **sizes)
    compared = vary(policies_of(policies), shape.stream(0), settings or {}, sweep or {})
    chosen = list(dict.fromkeys(seeds)) if isinstance(seeds, Iterable) else list(range(seeds))
    if not (compared and chosen and all(is_integer(seed) and seed >= 0 for seed in chosen)):
        raise InputError("give at least one policy, and at least one seed, each a whole number from 0")
    results = sweeping.sweep(shape, compared, list(map(int, chosen)), jobs)
    return Comparison(name_of(scenario), shape, compared, results)


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. Its tables are lists of rows, which a data frame's constructor takes."""

    _name: str
    _shape: Scenario = field(repr=False)
    _compared: Sequence[CandidatePolicy] = field(repr=False)
    _results: sweeping.Results = field(repr=False)

    @property
    def runs(self) -> list[Row]:
        """A row for each policy and seed: its figures, and what is needed to repeat it."""
        rows = []
        for candidate_policy in self._compared:
            for trial in self._results[candidate_policy.label]:
                figures = trial.figures()
                rows.append(
                    self._key(candidate_policy, trial.seed)
                    | {key: figures[key] for key in ("regret", "second_half_regret", "subspace_error")}
                    | {"rank": trial.ranks[-1]}
                    | {f"{kind}_{key}": value for kind in DETECTIONS for key, value in figures[kind].items()}
                    | provenance(trial.settings, self._shape)
                )
        return rows

    @property
    def curves(self) -> list[Row]:
        """A row for each policy, seed and checkpoint: the points of the plot."""
        return [
            self._key(candidate_policy, trial.seed)
            | dict(zip(("tasks", "regret", "subspace_error", "rank", "true_rank"), point, strict=True))
            for candidate_policy in self._compared
            for trial in self._results[candidate_policy.label]
            for point in zip(
                trial.checkpoints,
                trial.regret_curve(),
                trial.errors,
                trial.ranks,
                trial.true_ranks,
                strict=True,
            )
        ]

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `runs`."""
        from streamrep.tables.writer import write_csv

        write_csv(path, self.runs)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Regret, subspace error and rank over time; after a sweep, regret against the setting too."""
        from streamrep.evaluation.plots import save_figure
        from streamrep.evaluation.trial_plot import draw_trials

        swept = {
            each.label: (each.name, key, each.changes[key]) for each in self._compared for key in each.shown
        }
        figure = draw_trials(self._results, self.title, swept)
        if path is not None:
            save_figure(figure, path)
        return figure

    @property
    def title(self) -> str:
        seeds = len(next(iter(self._results.values())))
        return f"{self._name}: {self._shape.sizes}, {seeds} seed{'s' if seeds > 1 else ''}"

    def __str__(self) -> str:
        """Each policy's mean regret per task, with its standard error over seeds."""
        lines, width = [self.title], max(map(len, self._results))
        for label, found in sweeping.report(self._name, self._shape, self._results)["policies"].items():
            error = "" if found["standard_error"] is None else f" ± {found['standard_error']:,.2f}"
            lines.append(f"{label:<{width}} {found['regret']:>10,.2f}{error}")
        return "\n".join(lines)

    def _key(self, candidate_policy: CandidatePolicy, seed: int) -> Row:
        swept = {
            column_of(key): candidate_policy.changes[key] if candidate_policy.shown else None
            for each in self._compared
            for key in each.shown
        }
        return {"scenario": self._name, "policy": candidate_policy.name, **swept, "seed": seed}


def column_of(setting: str) -> str:
    """A swept setting's column has its name, unless a figure has that name already."""
    return (
        f"policy_{setting}" if setting in ("rank", "tasks", "seed", "regret", "policy", "source") else setting
    )


def provenance(settings: Changes, shape: Scenario) -> Row:
    """The columns that let a run be repeated."""
    return {
        "policy_settings": json.dumps(settings),
        "scenario_settings": shape.model_dump_json(),
        "version": streamrep.__version__,
        "numpy_version": np.__version__,
    }
