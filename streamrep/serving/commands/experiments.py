"""Start and end experiments, and report on them. See docs/guides/experiments.md."""

import copy
import logging
from itertools import count
from typing import Any, Literal, NamedTuple

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.recommender import requests
from streamrep.serving.commands import experiment_replies
from streamrep.serving.commands.base import Command, Deferred, Outcome, Query, Target
from streamrep.serving.commands.fields import Many, Named, Strict, plain
from streamrep.serving.experiments.experiment import Arm, Experiment
from streamrep.serving.experiments.report import report
from streamrep.serving.experiments.slate_totals import SlateTotals
from streamrep.serving.figures.sums import Totals, added, grouped
from streamrep.storage.decision_log import Record

MAX_ARMS, MAX_EXPERIMENTS = 8, 1_000
#: The arm of a holdout that gets the recommender.
MODEL = "model"
_DEFAULTS = [name for name in requests.SLATE_ARGUMENTS if name not in ("user", "placement", "page")]


class ArmDesign(Strict):
    """`defaults` are arguments of `recommend`. With `own_list`, the site shows a list of its own."""

    name: str
    share: float
    defaults: Named = {}  # noqa: RUF012 (pydantic copies it)
    own_list: bool = False


class StartExperiment(Command):
    """Split the users among named arms, whose shares add up to 1. The first arm is the control.

    It changes the lists of `placements`, or else every personal list. `cap` is the most that one user counts
    for, and `min_lift` is the smallest relative lift that is worth finding.
    """

    type: Literal["start_experiment"] = "start_experiment"
    name: str
    arms: Many[ArmDesign]
    placements: Many[str] = []  # noqa: RUF012
    cap: float | None = None
    min_lift: float = 0.05

    def check(self, target: Target) -> Record:
        shop = target.need_shop("an experiment")
        arms = [_checked_arm(plain(arm, "arms")) for arm in inputs.as_list(self.arms, "arms")]
        if not 2 <= len(arms) <= MAX_ARMS or len({arm["name"] for arm in arms}) < len(arms):
            raise InputError(f"arms must be from 2 to {MAX_ARMS} arms, each with a name of its own")
        if abs((total := sum(arm["share"] for arm in arms)) - 1) > 0.011:
            raise InputError(f"arms: the shares must add up to 1, not {total:g}")
        if isinstance(self.placements, str):
            raise InputError("placements must be a list of names")
        placements = sorted(set(map(requests.as_placement, inputs.as_list(self.placements, "placements"))))
        for arm in arms:  # or the mistake would show only as refusals of one arm's slates
            rules = {name: arm["defaults"][name] for name in arm["defaults"].keys() & {"where", "boost"}}
            if rules:
                shop.preview(requests.as_request({"user": None} | rules, {}))
        return {
            "name": _as_name(self.name, "name"),
            "arms": arms,
            "placements": placements,
            "cap": None if self.cap is None else _as_positive(self.cap, "cap"),
            "min_lift": _as_positive(self.min_lift, "min_lift"),
        }

    def apply(self, target: Target) -> Outcome:
        given, ledger, service = list[Any](self.arms), target.ledger, target.service
        total = sum(arm["share"] for arm in given)
        arms = [Arm(**arm | {"share": arm["share"] / total}) for arm in given]
        new = Experiment(
            self.name, arms, self.name, ledger.next_id, ledger.date,
            placements=list(self.placements), cap=self.cap, min_lift=self.min_lift,
        )  # fmt: skip
        if (running := service.running) is not None:
            if (running.name, running.design()) == (new.name, new.design()):
                return Outcome(lines=[])
            raise InputError(f"the experiment {running.name!r} is running; end it first with end_experiment")
        if any(each.name == self.name for each in service.experiments):
            raise InputError(f"name: {self.name!r} has the results of an ended experiment; choose another")
        _begin(new, target)
        return Outcome()

    def line(self) -> Record:
        return {"type": self.type} | {name: getattr(self, name) for name in self.parameters}


class EndExperiment(Command):
    """End an experiment, and keep its results. Everyone then gets the usual lists."""

    type: Literal["end_experiment"] = "end_experiment"
    name: str

    def apply(self, target: Target) -> Outcome:
        found = next((each for each in target.service.experiments if each.name == self.name), None)
        if found is None:
            raise InputError(f"name: there is no experiment {self.name!r:.100}; experiments lists them")
        if found.ended is not None:
            return Outcome(lines=[])
        found.ended = target.ledger.date
        return Outcome()


class SetHoldout(Command):
    """Give a share of the users the trending list. Another share begins a new experiment, and 0 ends it."""

    public = False

    type: Literal["set_holdout"] = "set_holdout"
    share: float
    #: A line of release 0.2 is read as having "bestsellers".
    control: Literal["trending", "bestsellers"] = "trending"

    def apply(self, target: Target) -> Outcome:
        service, ledger, running = target.service, target.ledger, target.service.running
        if not 0 <= self.share < 1:
            raise InputError(f"holdout must be a share of the users, such as 0.1, not {self.share:g}")
        if self.share:
            target.need_shop("a holdout")
        if running is not None and not running.is_holdout:  # a restart with the same options must not fail
            logging.getLogger("streamrep.serve").warning(
                "--holdout is ignored while an experiment is running"
            )
            return Outcome(lines=[])
        if self.share == (0 if running is None else running.arms[0].share):
            return Outcome(lines=[])
        if self.share:
            taken = {each.name for each in service.experiments}
            names = ("holdout" if n == 1 else f"holdout {n}" for n in count(1))
            name = next(name for name in names if name not in taken)
            arms = [Arm(self.control, self.share, {"strategy": self.control}), Arm(MODEL, 1 - self.share)]
            new = Experiment(name, arms, name, ledger.next_id, ledger.date, is_holdout=True)
            if self.control == "bestsellers":
                new.salt, new.per_slate = str(ledger.next_id), SlateTotals()
            _begin(new, target)
        if running is not None:
            running.ended = ledger.date
        return Outcome()

    def line(self) -> Record:
        return super().line() | {"control": self.control}


class Results(NamedTuple):
    """One shard's experiments, the totals of its figures, and the date."""

    experiments: list[Experiment]
    totals: Totals
    date: float

    @classmethod
    def of(cls, target: Target, latest_only: bool = False) -> "Results":
        """Only the latest experiment can still change, so only that is copied."""
        held = target.service.experiments
        listed = [*([] if latest_only else held[:-1]), *copy.deepcopy(held[-1:])]
        return cls(listed, target.service.figures.totals(), target.ledger.date)

    @classmethod
    def combined(cls, shards: list["Results"]) -> "Results":
        found: dict[str, Experiment] = {}
        for each in (each for shard in shards for each in shard.experiments):
            if each.name in found:
                found[each.name].include(each)
            else:
                found[each.name] = copy.deepcopy(each)
        return cls(list(found.values()), added(shard.totals for shard in shards), shards[0].date)

    def reports(self) -> list[Record]:
        """The latest first."""
        sums = grouped(self.totals, lambda cell: (cell.experiment, cell.arm))
        return [
            report(each, {arm.name: sums[each.name, arm.name].slates for arm in each.arms}, self.date)
            for each in reversed(self.experiments)
        ]


class Experiments(Query):
    """Each experiment, the latest first, with every arm's outcome against the control's, and a verdict."""

    reply_form = experiment_replies.ExperimentList
    everywhere = slow = True

    type: Literal["experiments"] = "experiments"

    def ask(self, target: Target) -> Deferred:
        results = Results.of(target)
        return Deferred(lambda: _Reports(results))

    def combine(self, results: list[Any]) -> list[Record]:
        return _Reports(Results.combined([each.source for each in results]))

    def reply(self, result: Any) -> Record:
        return {"type": "experiments", "experiments": list(result)}


class _Reports(list[Record]):
    """With the sums that they came from, since reports cannot be added up across shards."""

    def __init__(self, source: Results) -> None:
        super().__init__(source.reports())
        self.source = source


def _begin(experiment: Experiment, target: Target) -> None:
    if len(target.service.experiments) >= MAX_EXPERIMENTS:
        raise InputError(f"a folder keeps at most {MAX_EXPERIMENTS:,} experiments")
    target.service.experiments.append(experiment)


def _checked_arm(arm: Any) -> Record:
    if not isinstance(arm, dict) or not {"name", "share"} <= arm.keys() <= ArmDesign.model_fields.keys():
        raise InputError("arms: each has a name and a share, and may have defaults or own_list")
    name, defaults, own = (
        _as_name(arm["name"], "arms: name"),
        arm.get("defaults", {}),
        arm.get("own_list", False),
    )
    try:
        if not isinstance(defaults, dict) or not defaults.keys() <= set(_DEFAULTS):
            raise InputError(f"defaults may have only {', '.join(_DEFAULTS)}")
        if not isinstance(own, bool) or (own and defaults):
            raise InputError("own_list must be true or false, and goes with no defaults")
        share, defaults = _as_positive(arm["share"], "share"), requests.as_arguments(**defaults)
    except InputError as error:
        raise InputError(f"arms[{name!r}]: {error}") from None
    return {"name": name, "share": share, "defaults": defaults, "own_list": own}


def _as_name(name: Any, argument: str) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= 100 or not name.isprintable():
        raise InputError(f"{argument} must be 1 to 100 printable characters, not {name!r:.60}")
    return name


def _as_positive(value: Any, argument: str) -> float:
    if isinstance(value, bool) or (number := inputs.as_number(value, argument)) <= 0:
        raise InputError(f"{argument} must be above 0, not {value!r}")
    return number
