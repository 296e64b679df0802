"""Summaries of reaction times. docs/research/card-sorting.md defines each."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from streamrep.adapters.wcst.game import Response
from streamrep.adapters.wcst.scoring import stages_of


@dataclass(frozen=True, slots=True)
class ReactionTimes:
    """The fields are keys of `wcst score --json`. Each is None if it has no timed trial to rest on."""

    median_rt_ms: float | None
    median_rt_correct_ms: float | None
    median_rt_error_ms: float | None
    error_cost_ms: float | None
    switch_cost_ms: float | None


def reaction_times(trials: Sequence[Response]) -> ReactionTimes:
    """The first card is left out, since its time may include reading the instructions."""
    later = trials[1:]
    baseline = _median(trial for before, trial in pairwise(trials) if before.feedback)
    after_error = _median(trial for before, trial in pairwise(trials) if not before.feedback)
    searching = _median(trial for stage in stages_of(trials)[1:] for trial in _search(stage))
    return ReactionTimes(
        median_rt_ms=_median(later),
        median_rt_correct_ms=_median(trial for trial in later if trial.correct),
        median_rt_error_ms=_median(trial for trial in later if not trial.correct),
        error_cost_ms=_excess(after_error, baseline),
        switch_cost_ms=_excess(searching, baseline),
    )


def _search(stage: Sequence[Response]) -> Iterator[Response]:
    """The cards after the error that reveals a new rule, up to and including the next correct answer."""
    for trial in list(dropwhile(lambda trial: trial.feedback, stage))[1:]:
        yield trial
        if trial.feedback:
            return


def _median(trials: Iterable[Response]) -> float | None:
    times = [trial.milliseconds for trial in trials if trial.milliseconds is not None]
    return round(statistics.median(times), 1) if times else None


def _excess(time: float | None, baseline: float | None) -> float | None:
    return None if time is None or baseline is None else round(time - baseline, 1)
