"""A report's terms in plain words, for a reader who has not read the manual."""

from streamrep.adapters.logs.report.findings import Findings

POLICIES = {
    "catalogue": "the recommender as it would be deployed",
    "adaptive": "the agent over item features",
    "independent": "a model for each user",
    "trending": "what is most chosen lately",
    "rules": "what usually follows the user's last item",
    "again": "the user's own most frequent items, and then what is trending",
    "popularity": "the best items over all users and all time",
    "baseline": "your own system",
    "logging": "what the log itself earned",
}
GROUPS = {"new_to_user": "new to the user", "returning_users": "known users"}
SIGNALS = {
    "trend": "the item is much chosen lately",
    "successors": "it often follows the user's last items",
    "companions": "it often goes with the user's items",
    "repeats": "the user has chosen it before",
    "affinity": "people with a similar history choose it",
    "segments": "users with similar attributes choose it",
    "attributes": "it resembles the user's items",
}
METHODS = {
    "live": "The log was played as it happened. Each policy, or way of choosing items, first learned the "
    "early part. After that it had to give its list for a user before seeing what the user chose next, and "
    "only then learned the choice.",
    "likes": "Some likes were hidden, and each policy, or way of choosing items, learned from the rest. It "
    "then ranked every item that the user had not had, and learned nothing more.",
    "ratings": "Each policy, or way of choosing items, started from nothing. It showed each user some of the "
    "items that the user rated, one at a time. It learned only the ratings of those, so its figure includes "
    "the cost of learning.",
    "bandit": "Each policy, or way of choosing items, started from nothing, and was scored on each row "
    "before it learned that row's reward. A row counts where the policy would have shown the same item, and "
    "counts more if the system that made the log seldom showed it.",
}
#: What no replay of that kind of log can prove.
LIMITS = {
    "likes": "This shows how well a policy foresees what people chose, not that showing its lists would make "
    "them choose more. They chose among what the site showed at the time, and an item that they never saw "
    "counts as a miss. Only a live test, such as the service's holdout, can prove a lift.",
    "ratings": "This shows how well a policy picks among items that people went on to rate, not what they "
    "would make of the others. Only a live test, such as the service's holdout, can prove a lift.",
    "bandit": "This estimates each policy's choices after learning from the logged rows, and only among what "
    "the log tried. Live, it would learn from its own choices. Only a live test, such as the service's "
    "holdout, can prove a lift.",
}
INTERVALS = (
    "The 95% interval is the range that chance leaves open. The lift is the first policy's figure minus the "
    "other's, and where its interval includes 0 the log cannot tell the two apart."
)
ESTIMATES = (
    "Two other ways to estimate the same mean reward, as a check. IPS (inverse propensity scoring) divides "
    "each matching row's reward by the chance that it had of being shown. Doubly robust starts from a model "
    "of the rewards and corrects it in that way. Trust the main figure less if they are far from it."
)
EVIDENCE = (
    "A row is used if the policy might have shown its item. Some rows count far more than others, and the "
    "effective sample size is how many equal rows they are worth."
)
DIRECTIONS = (
    "A direction is one way in which users' tastes differ. Users who like its features of one sign tend to "
    "dislike those of the other, and a larger number matters more. The rank is how many directions were "
    "found."
)


def method(report: Findings) -> str:
    return METHODS["live" if report.live else report.kind]


def meanings(report: Findings) -> list[str]:
    """What each of the report's policies is."""
    known = dict(POLICIES)
    if report.live and report.live.half_life:
        known["trending"] += f", at its best half-life of {duration(report.live.half_life)}"
    return [f"{name}: {known[name]}" for name in report.policies if name in known]


def main_figure(report: Findings) -> str:
    if report.live:
        return (
            "nDCG is 1 if the user's next choice heads the list, less if it is lower, and 0 if it is absent."
        )
    if report.ranking:
        return "nDCG is 1 if the user's hidden likes fill the top of the list, and 0 if none is in it."
    if report.rounds:
        return "The reward is the rating of an item that was shown."
    return "The reward is a weighted mean of the rows in which the policy would have shown the logged item."


def group_name(report: Findings, title: str) -> str:
    return GROUPS[title] if report.live and title in GROUPS else title.replace("_", " ")


def duration(seconds: float) -> str:
    """A length of time in its largest unit.

    >>> duration(3_600), duration(450), duration(259_200)
    ('1 hour', '7.5 minutes', '3 days')
    """
    units = {"day": 86_400, "hour": 3_600, "minute": 60}
    unit = next((name for name, size in units.items() if seconds >= size), "second")
    count = seconds / units.get(unit, 1)
    return f"{count:,.4g} {unit}{'s' * (count != 1)}"
