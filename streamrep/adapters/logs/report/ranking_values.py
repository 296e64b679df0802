"""Estimates, and the sums of a group of ranked lists, as the report's plain values."""

from streamrep.adapters.logs.report.findings import GroupValues, Interval, RankingValue
from streamrep.evaluation.intervals import Ratio
from streamrep.evaluation.ranking import Group


def interval_of(ratio: Ratio | None) -> Interval:
    return Interval(*ratio.estimate) if ratio else Interval()


def lift_of(first: Ratio | None, other: Ratio | None) -> Interval:
    return Interval(*first.minus(other)) if first and other else Interval()


def values_of(group: Group) -> GroupValues:
    values, policies = group.values(), {}
    for name, ratios in values.items():
        ndcg, recall, hit_rate = map(interval_of, ratios.values())
        coverage = Interval(*group.coverage(name) or ())
        policies[name] = RankingValue(ndcg.value, ndcg.low, ndcg.high, ndcg, recall, hit_rate, coverage)
    first, *others = values
    lift = {name: lift_of(values[first]["ndcg"], values[name]["ndcg"]) for name in others}
    return GroupValues(group.users, policies, lift, group.likes)
