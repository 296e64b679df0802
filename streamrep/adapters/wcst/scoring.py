"""The scores of a game. docs/research/card-sorting.md defines each."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

from streamrep.adapters.wcst.game import Game, Record, Response

_SET = 5  # an error after this many correct answers is a failure to maintain set
_INSIGHT = 3  # a run this long is at the conceptual level
_CONVERSION = 3  # this many unambiguous errors to one dimension move the principle


class Style(StrEnum):
    """Whose definition of perseveration."""

    HEATON = "heaton"
    PEBL = "pebl"


@dataclass(frozen=True, slots=True)
class Scores:
    """The fields are keys of `wcst score --json`.

    Those that rest on categories are None on a fixed schedule, and those of perseveration without the cards.
    """

    trials: int
    correct: int
    errors: int
    categories: int | None
    perseverative_responses: int | None
    perseverative_errors: int | None
    nonperseverative_errors: int | None
    trials_to_first_category: int | None
    failures_to_maintain_set: int | None
    conceptual_level_responses: int


def score(game: Game | Record, style: Style = Style.HEATON) -> Scores:
    trials = game.trials
    correct = sum(trial.correct for trial in trials)
    flags = perseverative(trials, style)
    repeated = sum(flag and not trial.correct for flag, trial in zip(flags, trials, strict=True))
    stages = stages_of(trials)
    has_cards = all(trial.card is not None for trial in trials)
    # The last run of a stage is followed by no error: it completed the category, or the game ended.
    lapses = sum(run >= _SET for stage in stages for run in runs_of(stage)[:-1])
    return Scores(
        trials=len(trials),
        correct=correct,
        errors=len(trials) - correct,
        categories=game.categories,
        perseverative_responses=sum(flags) if has_cards else None,
        perseverative_errors=repeated if has_cards else None,
        nonperseverative_errors=len(trials) - correct - repeated if has_cards else None,
        trials_to_first_category=len(stages[0]) if game.categories else None,
        failures_to_maintain_set=None if game.categories is None else lapses,
        conceptual_level_responses=sum(run for run in runs_of(trials) if run >= _INSIGHT),
    )


def perseverative(trials: Sequence[Response], style: Style = Style.HEATON) -> list[bool]:
    """For each trial, whether it is a perseverative response."""
    flags: list[bool] = []
    previous: int | None = None
    for stage in stages_of(trials):
        if style is Style.HEATON:
            flags += _heaton(stage, previous)
        else:
            flags += [previous in trial.matches for trial in stage]
        previous = stage[0].rule
    return flags


def _heaton(stage: Sequence[Response], principle: int | None) -> list[bool]:
    """One stage's perseverative responses. `principle` is the dimension that the player is stuck on."""
    flags = [False] * len(stage)
    anchor: int | None = None  # the last unambiguous perseveration, if all since then match the principle
    rival: int | None = None
    strays: list[int] = []  # unambiguous errors to `rival`, if all since the first match it
    for place, trial in enumerate(stage):
        if principle not in trial.matches:
            anchor = None
        if rival not in trial.matches:
            strays = []
        if trial.correct or len(trial.matches) != 1:
            continue
        (dimension,) = trial.matches
        if principle is None:
            principle = dimension
            continue
        if dimension != principle:
            rival = dimension
            strays.append(place)
            if len(strays) < _CONVERSION:
                continue
            principle, anchor, strays = dimension, strays[1], []
        for covered in range(place if anchor is None else anchor, place + 1):
            flags[covered] = True
        anchor = place
    return flags


def stages_of(trials: Sequence[Response]) -> list[list[Response]]:
    """The trials, split at each change of rule."""
    return [list(stage) for _, stage in groupby(trials, key=lambda trial: trial.stage)]


def runs_of(trials: Sequence[Response]) -> list[int]:
    """How many correct answers came before each error, and after the last."""
    runs = [0]
    for trial in trials:
        if trial.correct:
            runs[-1] += 1
        else:
            runs.append(0)
    return runs
