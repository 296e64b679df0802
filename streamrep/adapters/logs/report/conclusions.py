"""From a replay's sums to its report: the values, what can be concluded, and what the agent learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.adapters.logs.report.findings import (
    GroupValues,
    Interval,
    OffPolicyValue,
    Ranking,
    RankingValue,
    Weighted,
)
from streamrep.adapters.logs.report.report import Report
from streamrep.core.types import Matrix
from streamrep.evaluation.candidate_policies import CandidatePolicy, Learning
from streamrep.evaluation.intervals import Ratio
from streamrep.evaluation.item_policies import Deployed, Listed
from streamrep.evaluation.offpolicy import LOGGING, OffPolicyResult
from streamrep.evaluation.ranking import Group
from streamrep.evaluation.ratings import RatingsResult
from streamrep.ledger.base_agent import ledger_of
from streamrep.recommender import Recommender

_SWITCHES = ("task_switch", "representation_switch", "representation_growth", "representation_split")
_LEAST_SAMPLE = 30
_LEAST_REWARDS = 5
_LEADING = 8
_LABELS = {LOGGING: "the logging policy", "baseline": "the baseline"}


Result = RatingsResult | OffPolicyResult | dict[str, Group]


def conclude(
    log: Log, result: Result, compared: Mapping[str, CandidatePolicy], options: LogOptions
) -> Report:
    names, notes, warnings = list(compared), list(log.notes), list(log.warnings)
    policies: dict[str, Interval]
    ranking, doubted = None, []
    if isinstance(result, dict):
        ranking = _ranking(log, result, options)
        policies, lift = dict(ranking.groups["all"].policies), ranking.groups["all"].lift
        if (users := result["all"].users) < _LEAST_SAMPLE:
            doubted = names
            warnings.append(f"Too few users have a hidden like: {users}, where {_LEAST_SAMPLE} are needed.")
    else:
        if isinstance(result, OffPolicyResult):
            names.append(LOGGING)
            doubts = {name: doubt for name in names if (doubt := _doubt(result, name))}
            policies = {name: _off_policy(result, name, name not in doubts) for name in names}
            warnings, doubted = warnings + _warnings(result, doubts), list(doubts)
        else:
            policies = {name: _interval(result.value(name)) for name in names}
            if 4 * result.exhausted > log.users:
                warnings.append(
                    f"{result.exhausted / log.users:.0%} of the users rated at most {options.rounds:,} "
                    "items, so every policy shows them the same ones. Try fewer --rounds."
                )
        lift = {name: _lift(result.value(names[0]), result.value(name)) for name in names[1:]}
    warnings += _unanswered(log, compared)
    notes += [
        f"The baseline lists nothing for {len(one.strangers):,} users, "
        f"such as {min(map(str, one.strangers))!a:.60}."
        for one in compared.values()
        if isinstance(one, Listed) and one.strangers
    ]
    shop = next((one.shop for one in compared.values() if isinstance(one, Deployed)), None)
    learners = {name: one for name, one in compared.items() if isinstance(one, Learning)}
    if learners and ("context" in log.columns or log.people):
        notes.append(f"Context and users' attributes are not given to {_listed(list(learners))}.")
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
        verdict=_verdict(names[0], lift, doubted) + _margin(policies, ranking, doubted),
        warnings=warnings,
        notes=notes,
        cold_start={
            name: [] if isinstance(result, dict) else list(map(_interval, result.curve(name)))
            for name in names
        },
        ranking=ranking,
        columns=log.columns,
        unused_columns=log.unused,
        files=log.files,
        recommender=shop,
        **_learned(learners, shop, log),
    )


def _ranking(log: Log, groups: dict[str, Group], options: LogOptions) -> Ranking:
    likes, figures = log.likes, {}
    assert likes is not None
    for title, group in groups.items():
        values, policies = group.values(), {}
        for name, ratios in values.items():
            ndcg, recall, hit_rate = map(_interval, ratios.values())
            coverage = Interval(*group.coverage(name) or ())
            policies[name] = RankingValue(ndcg.value, ndcg.low, ndcg.high, ndcg, recall, hit_rate, coverage)
        first, *others = values
        lift = {name: _lift(values[first]["ndcg"], values[name]["ndcg"]) for name in others}
        figures[title] = GroupValues(group.users, policies, lift)
    split = "user" if likes.since is None else "time"
    return Ranking(options.top, split, likes.since, likes.rows, likes.hidden, figures)


def _unanswered(log: Log, compared: Mapping[str, CandidatePolicy]) -> list[str]:
    meaning = "earns nothing there" if log.likes else "chooses at random there"
    return [
        f"The baseline has nothing to offer in {one.unanswered:,} of {one.asked:,} requests, and {meaning}. "
        "Rows with an empty user give its list for everyone else."
        for one in compared.values()
        if isinstance(one, Listed) and one.unanswered
    ]


def _margin(policies: dict[str, Interval], ranking: Ranking | None, doubted: list[str]) -> str:
    """The first policy's figure beside that of the one that matters most."""
    first, *others = policies
    other = next((name for name in ("baseline", LOGGING, "popularity") if name in others), None)
    if other is None or first in doubted or other in doubted:
        return ""
    ours, theirs = policies[first].value, policies[other].value
    what = f"nDCG@{ranking.top}" if ranking else "mean reward"
    return f" Its {what} is {ours:#.3g}, against {theirs:#.3g} for {_LABELS.get(other, other)}."


def _interval(ratio: Ratio | None) -> Interval:
    return Interval(*ratio.estimate) if ratio else Interval()


def _lift(first: Ratio | None, other: Ratio | None) -> Interval:
    return Interval(*first.minus(other)) if first and other else Interval()


def _doubt(result: OffPolicyResult, name: str) -> str | None:
    """Why the log cannot support a policy's estimate, if it cannot."""
    weight = result.mean_weight(name)
    if weight is None or result.effective_size(name) < _LEAST_SAMPLE:
        return "rows"
    mean, low, high = weight.estimate
    if abs(mean - 1) > max(high - low, 0.1):  # about four standard errors
        return "weights"
    return "rewards" if result.effective_rewards(name) < _LEAST_REWARDS else None


def _off_policy(result: OffPolicyResult, name: str, supported: bool) -> OffPolicyValue:
    value, size, weight = _interval(result.value(name)), result.effective_size(name), result.mean_weight(name)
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
        warnings.append(
            f"Fewer than {_LEAST_SAMPLE} effective rows support the estimate for {_listed(thin)}."
        )
    if skewed:
        means = [f"{_interval(result.mean_weight(name)).value:.2g} for {name}" for name in skewed]
        warnings.append(
            f"The weights should average 1, but average {_listed(means)}. Either the log rarely or never "
            "shows what such a policy would choose, or its propensities are wrong."
        )
    if rare:
        warnings.append(
            f"Rewards are too rare for a log of this length: fewer than {_LEAST_REWARDS} clicks, or other "
            f"rewards that are not 0, support the estimate for {_listed(rare)}."
        )
    return warnings


def _verdict(first: str, lift: dict[str, Interval], doubted: list[str]) -> str:
    if first in doubted:
        return f"This log cannot tell the policies apart: it cannot support an estimate for {first}."
    if not lift:
        return f"There is no other policy to compare {first} with."
    better, worse, unclear = [], [], []
    for name, gap in lift.items():
        label = _LABELS.get(name, name)
        if name in doubted or gap.low is None or gap.high is None or gap.low <= 0 <= gap.high:
            unclear.append(label)
        elif gap.low > 0:
            better.append(label)
        else:
            worse.append(label)
    if not better and not worse:
        others = _listed(unclear, "or")
        return f"This log cannot tell the policies apart: {first} may be better or worse than {others}."
    claims = [
        f"{word} than {_listed(names)}" for word, names in (("better", better), ("worse", worse)) if names
    ]
    rest = f" This log cannot tell it apart from {_listed(unclear, 'or')}." if unclear else ""
    return f"The {first} policy would have done {', and '.join(claims)}.{rest}"


def _listed(names: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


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
