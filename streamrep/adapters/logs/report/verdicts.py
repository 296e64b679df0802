"""A replay's conclusion, in a few sentences."""

from streamrep.adapters.logs.protocols.candidate_policies import LIVE_BASELINES
from streamrep.adapters.logs.report.findings import GroupValues, Interval, Live, Ranking
from streamrep.evaluation.offpolicy import LOGGING

#: With fewer users or effective rows, nothing is concluded.
LEAST_SAMPLE = 30
#: From this share of the likes on, the verdict speaks of repeats.
_MANY_REPEATS = 0.1
_LABELS = {LOGGING: "the logging policy", "baseline": "the baseline"} | {
    name: f"the {name} list" for name in LIVE_BASELINES
}
_OWN = ("catalogue", "adaptive", "independent")


def against_each(
    policies: dict[str, Interval], lift: dict[str, Interval], doubted: list[str], ranking: Ranking | None
) -> str:
    """Which policies the first one beat, and its figure beside that of the one that matters most."""
    first = next(iter(policies))
    other = next((name for name in ("baseline", LOGGING, "popularity") if name in lift), None)
    verdict = _comparisons(first, lift, doubted)
    if other is None or first in doubted or other in doubted:
        return verdict
    ours, theirs = policies[first].value, policies[other].value
    what = f"nDCG@{ranking.top}" if ranking else "mean reward"
    return f"{verdict} Its {what} is {ours:#.3g}, against {theirs:#.3g} for {_label(other)}."


def against_the_best(ranking: Ranking, live: Live) -> str:
    """The first policy beside the best baseline. Any other that beats it is named too."""
    group, repeats = ranking.groups["all"], ranking.groups["repeats"]
    first, best = next(iter(group.policies)), live.best_baseline
    if best is None or group.users < LEAST_SAMPLE:
        return _comparisons(first, group.lift, [first] * (group.users < LEAST_SAMPLE))
    rival = _label(best) + ", the best of the baselines" * (len(_baselines(group)) > 1)
    ours, theirs = (group.policies[name].value or 0.0 for name in (first, best))
    verdict = {
        "better": f"The {first} policy would have done better than {rival}.",
        "worse": f"The {first} policy lost: it would have done worse than {rival}.",
        None: f"This log cannot tell the {first} policy apart from {rival}.",
    }[outcome := _outcome(group.lift[best])]
    verdict += f" Its nDCG@{ranking.top} is {ours:#.3g} against {theirs:#.3g}"
    if outcome and theirs:
        verdict += f", or {abs(ours / theirs - 1):.0%} {'more' if ours > theirs else 'less'}"
    verdict += "."
    for name, gap in group.lift.items():
        if name != best and (name == "baseline" or _outcome(gap) == "worse"):
            verdict += f" It {_relation(gap)} {_label(name)}, at {group.policies[name].value:#.3g}."
    apart = not live.repeats and live.repeat_share >= _MANY_REPEATS and repeats.users >= LEAST_SAMPLE
    if apart and (best := best_baseline(repeats)):
        verdict += (
            f" That is for items new to the user. On repeats, {live.repeat_share:.0%} of the likes, "
            f"it {_relation(repeats.lift[best])} {_label(best)}."
        )
    return verdict


def best_baseline(group: GroupValues) -> str | None:
    """The one with the highest nDCG in the group."""
    return max(_baselines(group), key=lambda name: group.policies[name].value or 0.0, default=None)


def listed(names: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _baselines(group: GroupValues) -> list[str]:
    """Where only streamrep's own policies are compared, they are each other's baselines."""
    return [name for name in group.lift if name not in _OWN] or list(group.lift)


def _label(name: str) -> str:
    return _LABELS.get(name, name)


def _outcome(gap: Interval) -> str | None:
    if gap.low is None or gap.high is None or gap.low <= 0 <= gap.high:
        return None
    return "better" if gap.low > 0 else "worse"


def _relation(gap: Interval) -> str:
    return f"did {outcome} than" if (outcome := _outcome(gap)) else "cannot be told apart from"


def _comparisons(first: str, lift: dict[str, Interval], doubted: list[str]) -> str:
    if first in doubted:
        return f"This log cannot tell the policies apart: it cannot support an estimate for {first}."
    if not lift:
        return f"There is no other policy to compare {first} with."
    found: dict[str | None, list[str]] = {"better": [], "worse": [], None: []}
    for name, gap in lift.items():
        found[None if name in doubted else _outcome(gap)].append(_label(name))
    unclear = found.pop(None)
    claims = [f"{word} than {listed(names)}" for word, names in found.items() if names]
    if not claims:
        others = listed(unclear, "or")
        return f"This log cannot tell the policies apart: {first} may be better or worse than {others}."
    rest = f" This log cannot tell it apart from {listed(unclear, 'or')}." if unclear else ""
    return f"The {first} policy would have done {', and '.join(claims)}.{rest}"
