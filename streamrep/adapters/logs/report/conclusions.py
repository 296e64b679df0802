"""From a replay's sums to its report: the values, what can be concluded, and what the agent learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.protocols.time_order import LiveResult
from streamrep.adapters.logs.report import live_findings, verdicts
from streamrep.adapters.logs.report.explanations import LIMITS
from streamrep.adapters.logs.report.findings import Interval, OffPolicyValue, Ranking, Weighted
from streamrep.adapters.logs.report.ranking_values import interval_of, lift_of, values_of
from streamrep.adapters.logs.report.report import Report
from streamrep.adapters.logs.report.verdicts import LEAST_SAMPLE, listed
from streamrep.core.types import Matrix
from streamrep.evaluation.candidate_policies import Learning
from streamrep.evaluation.intervals import Ratio
from streamrep.evaluation.item_policies import Deployed, Listed
from streamrep.evaluation.live_policies import Served
from streamrep.evaluation.offpolicy import LOGGING, OffPolicyResult
from streamrep.evaluation.ranking import Group
from streamrep.evaluation.ratings import RatingsResult
from streamrep.ledger.base_agent import ledger_of
from streamrep.recommender import Recommender

_SWITCHES = ("task_switch", "representation_switch", "representation_growth", "representation_split")
_LEAST_REWARDS = 5
_LEADING = 8


Result = RatingsResult | OffPolicyResult | dict[str, Group] | LiveResult


def conclude(log: Log, result: Result, compared: Mapping[str, object], options: LogOptions) -> Report:
    names, notes, warnings = list(compared), list(log.notes), list(log.warnings)
    policies: dict[str, Interval]
    ranking, live, doubted = None, None, []
    if isinstance(result, dict | LiveResult):
        if isinstance(result, dict):
            ranking = _ranking(log, result, options)
        else:
            ranking, live = live_findings.findings(log, result, options)
            notes += live_findings.notes_on(result.played, ranking, live)
        policies, lift = dict(ranking.groups["all"].policies), ranking.groups["all"].lift
        if (users := ranking.groups["all"].users) < LEAST_SAMPLE:
            doubted = names
            warnings.append(f"Too few users have a hidden like: {users}, where {LEAST_SAMPLE} are needed.")
    else:
        if isinstance(result, OffPolicyResult):
            names.append(LOGGING)
            doubts = {name: doubt for name in names if (doubt := _doubt(result, name))}
            policies = {name: _off_policy(result, name, name not in doubts) for name in names}
            warnings, doubted = warnings + _warnings(result, doubts), list(doubts)
        else:
            policies = {name: interval_of(result.value(name)) for name in names}
            if 4 * result.exhausted > log.users:
                warnings.append(
                    f"{result.exhausted / log.users:.0%} of the users rated at most {options.rounds:,} "
                    "items, so every policy shows them the same ones. Try fewer --rounds."
                )
        lift = {name: lift_of(result.value(names[0]), result.value(name)) for name in names[1:]}
    warnings += _unanswered(log, compared)
    notes += [
        f"The baseline lists nothing for {len(one.strangers):,} users, "
        f"such as {min(map(str, one.strangers))!a:.60}."
        for one in compared.values()
        if isinstance(one, Listed) and one.strangers
    ]
    shop = next((one.shop for one in compared.values() if isinstance(one, Deployed | Served)), None)
    learners = {name: one for name, one in compared.items() if isinstance(one, Learning)}
    if learners and ("context" in log.columns or log.people):
        notes.append(f"Context and users' attributes are not given to {listed(list(learners))}.")
    if evicted := max((learner.agent.stats.evicted_tasks for learner in learners.values()), default=0):
        notes.append(
            f"To stay within {options.user_memory:,} MB, a policy forgot its least recent user "
            f"{evicted:,} times. --user-memory allows more."
        )
    return Report(
        kind=log.kind,
        format=log.format,
        rows=log.rows,
        users=log.users,
        items=log.items,
        features=len(log.features),
        rounds=options.rounds if log.raters else None,
        skipped=dict(+log.skipped),
        policies=policies,
        lift=lift,
        verdict=verdicts.against_the_best(ranking, live)
        if ranking and live
        else verdicts.against_each(policies, lift, doubted, ranking),
        warnings=warnings,
        notes=notes,
        cold_start={
            name: [] if isinstance(result, dict | LiveResult) else list(map(interval_of, result.curve(name)))
            for name in names
        },
        ranking=ranking,
        columns=log.columns,
        unused_columns=log.unused,
        files=log.files,
        recommender=shop,
        source=log.name,
        limits=LIMITS[log.kind],
        live=live,
        **_learned(learners, shop, log),
    )


def _ranking(log: Log, groups: dict[str, Group], options: LogOptions) -> Ranking:
    likes, figures = log.likes, {title: values_of(group) for title, group in groups.items()}
    assert likes is not None
    split = "user" if likes.since is None else "time"
    return Ranking(options.top, split, likes.since, likes.rows, likes.hidden, figures)


def _unanswered(log: Log, compared: Mapping[str, object]) -> list[str]:
    meaning = "earns nothing there" if log.kind == "likes" else "chooses at random there"
    return [
        f"The baseline has nothing to offer in {one.unanswered:,} of {one.asked:,} requests, and {meaning}. "
        "Rows with an empty user give its list for everyone else."
        for one in compared.values()
        if isinstance(one, Listed) and one.unanswered
    ]


def _doubt(result: OffPolicyResult, name: str) -> str | None:
    """Why the log cannot support a policy's estimate, if it cannot."""
    weight = result.mean_weight(name)
    if weight is None or result.effective_size(name) < LEAST_SAMPLE:
        return "rows"
    mean, low, high = weight.estimate
    if abs(mean - 1) > max(high - low, 0.1):  # about four standard errors
        return "weights"
    return "rewards" if result.effective_rewards(name) < _LEAST_REWARDS else None


def _off_policy(result: OffPolicyResult, name: str, supported: bool) -> OffPolicyValue:
    value, size, weight = (
        interval_of(result.value(name)),
        result.effective_size(name),
        result.mean_weight(name),
    )
    return OffPolicyValue(
        value.value,
        value.low,
        value.high,
        ips=_weighted(result.ips(name), supported),
        doubly_robust=_weighted(result.doubly_robust(name), supported),
        rows_used=result.rows_used(name),
        effective_sample_size=size,
        mean_weight=weight.estimate.value if weight else None,
        supported=supported,
    )


def _weighted(ratio: Ratio | None, supported: bool) -> Weighted:
    return Weighted(*ratio.estimate, supported) if ratio else Weighted()


def _warnings(result: OffPolicyResult, doubts: dict[str, str]) -> list[str]:
    scored, warnings = result.rows_used(LOGGING), []
    if not scored:
        return ["No row offers a choice among candidates, so no policy can be scored."]
    if 2 * result.certain > scored:
        warnings.append(
            f"{result.certain / scored:.0%} of the propensities are 1: a policy that does not explore leaves "
            "no evidence about other choices. A streamrep agent explores with min_exploration."
        )
    thin, skewed, rare = (
        [name for name in doubts if doubts[name] == doubt] for doubt in ("rows", "weights", "rewards")
    )
    if thin:
        warnings.append(f"Fewer than {LEAST_SAMPLE} effective rows support the estimate for {listed(thin)}.")
    if skewed:
        means = [f"{interval_of(result.mean_weight(name)).value:.2g} for {name}" for name in skewed]
        warnings.append(
            f"The weights should average 1, but average {listed(means)}. Either the log rarely or never "
            "shows what such a policy would choose, or its propensities are wrong."
        )
    if rare:
        warnings.append(
            f"Rewards are too rare for a log of this length: fewer than {_LEAST_REWARDS} clicks, or other "
            f"rewards that are not 0, support the estimate for {listed(rare)}."
        )
    return warnings


def _learned(learners: Mapping[str, Learning], shop: Recommender | None, log: Log) -> dict[str, Any]:
    """What the first policy over features found."""
    if not learners:
        nothing: dict[str, Any] = {"rank": None, "directions": [], "switches": {}, "events": []}
        return nothing | {"learner": None, "agent": shop and shop.agent}
    name, learner = next(iter(learners.items()))
    basis = learner.agent.representation.basis
    events = [
        {"kind": kind, "step": step, "user": event.task, "reason": event.reason}
        for kind in (*_SWITCHES, "outlier_reward")
        for step, event in learner.events.get(kind, [])
    ]
    return {
        "learner": name,
        "agent": learner.agent,
        "rank": basis.shape[1],
        "directions": _directions(basis, log),
        "switches": {kind: ledger_of(learner.agent).counts.get(kind, 0) for kind in _SWITCHES},
        "events": sorted(events, key=lambda event: event["step"]),
    }


def _directions(basis: Matrix, log: Log) -> list[list[dict[str, Any]]]:
    """The features that move the reward most along each direction. The first has a positive loading."""
    spreads = log.catalogue.spreads if log.catalogue else None
    directions = []
    for column in basis.T:
        effects = column if spreads is None else column * spreads
        leading = [at for at in np.argsort(-np.abs(effects), kind="stable")[:_LEADING] if effects[at]]
        scale = np.linalg.norm(effects) * np.sign(effects[leading[:1]].sum())
        directions.append(
            [{"feature": log.features[at], "loading": float(effects[at] / scale)} for at in leading]
        )
    return directions
