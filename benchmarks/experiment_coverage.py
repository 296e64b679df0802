"""How often an experiment's intervals ever miss the true lift, when they are looked at again and again.

    python benchmarks/experiment_coverage.py [RUNS]

Users come back at very unequal rates, and each has a click rate of their own. The truth is the lift with no
cap, so the cap's own bias counts as a miss. The usual 95% interval, which is meant for one look, is judged on
the same looks.
"""

import sys
from typing import NamedTuple

import numpy as np
from harness import print_header, print_row

from streamrep.serving.experiments.experiment import TOTAL, Arm, Experiment
from streamrep.serving.experiments.outcomes import Outcomes
from streamrep.serving.experiments.report import report

REQUESTS, LOOKS = 300_000, 100


class Shop(NamedTuple):
    users: int
    share: float
    #: The control's mean chance of a reward, and the other arm's relative gain on it.
    rate: float
    lift: float
    #: The spread of the logarithms of users' visit rates, and of a reward's amount.
    activity: float = 1.0
    amounts: float = 0.0
    #: How many rewards are 1e9 by mistake.
    mistakes: int = 0


SHOPS = {
    "Clicks at 10%, no lift": Shop(20_000, 0.1, 0.1, 0),
    "Clicks at 10%, a lift of 20%": Shop(20_000, 0.1, 0.1, 0.2),
    "Clicks at 0.5%, a control of 5%": Shop(100_000, 0.05, 0.005, 0),
    "500 users who keep coming back": Shop(500, 0.2, 0.1, 0.2),
    "A hundredth of the users make a fifth of the requests": Shop(20_000, 0.1, 0.1, 0, activity=1.5),
    "Purchases at 2%, with log-normal amounts": Shop(100_000, 0.1, 0.02, 0.2, amounts=1.0),
    "The same, with three amounts of 1e9": Shop(100_000, 0.1, 0.02, 0.2, amounts=1.0, mistakes=3),
}


def binned(totals: np.ndarray) -> Outcomes:
    """What `Outcomes.move` makes of those users' totals, all at once."""
    totals = totals[totals > 0]
    powers = np.ceil(np.log2(totals)).astype(int) + 64
    counts, *sums = (np.bincount(powers, totals**k) for k in range(4))
    return Outcomes(
        {(1, int(n) - 64): (int(counts[n]), *(s[n] for s in sums)) for n in np.flatnonzero(counts)}
    )


def experiment(shop: Shop, rng: np.random.Generator) -> tuple[bool, bool, bool, bool]:
    """Whether an interval ever missed, the usual one did, a mismatch was seen, and it ended as "better"."""
    arms = [Arm("control", shop.share), Arm("model", 1 - shop.share)]
    treated, run = rng.random(shop.users) >= shop.share, Experiment("test", arms, "", 0)
    chances = shop.rate * rng.gamma(2, 0.5, shop.users).clip(max=8) * np.where(treated, 1 + shop.lift, 1)
    visits = rng.lognormal(0, shop.activity, shop.users)
    users = rng.permutation(
        np.repeat(np.arange(shop.users), rng.multinomial(REQUESTS, visits / visits.sum()))
    )
    rewards = (rng.random(REQUESTS) < chances[users]).astype(float)
    rewards[rewards > 0] = rng.lognormal(-(shop.amounts**2) / 2, shop.amounts, np.count_nonzero(rewards))
    rewards[rng.choice(np.flatnonzero(rewards), shop.mistakes)] = 1e9
    # Users are numbered as they enter, so that those who have entered are always the first.
    _, firsts = np.unique(users, return_index=True)
    entering, numbers = users[np.sort(firsts)], np.zeros(shop.users, int)
    numbers[entering] = np.arange(len(entering))
    users, treated, totals = numbers[users], treated[entering], np.zeros(len(entering))
    members = np.flatnonzero(~treated), np.flatnonzero(treated)
    entered, slates = np.maximum.accumulate(users) + 1, np.cumsum(treated[users])
    missed, usual_missed, mismatch, start = False, False, False, 0
    for stop in np.geomspace(100, REQUESTS, LOOKS).round().astype(int).tolist():
        np.add.at(totals, users[start:stop], rewards[start:stop])
        start, truth = stop, shop.rate * shop.lift * stop / entered[stop - 1]
        own = [totals[each[: np.searchsorted(each, entered[stop - 1])]] for each in members]
        for arm, outcomes, seen in zip(arms, own, (stop - slates[stop - 1], slates[stop - 1]), strict=True):
            arm.users, arm.outcomes = len(outcomes), {TOTAL: binned(outcomes)}
            arm.observations = int(seen) + np.count_nonzero(outcomes)
        found = report(run, {}, 0.0)
        mismatch, model = mismatch or found["mismatch"], found["arms"][1]
        if (difference := model["outcome"]["difference"]) is not None:
            relative = model["outcome"]["relative"]
            missed |= not difference["low"] <= truth <= difference["high"]
            missed |= relative is not None and not relative["low"] <= shop.lift <= relative["high"]
            error = np.sqrt(sum(each.var() / len(each) for each in own))
            usual_missed |= abs(own[1].mean() - own[0].mean() - truth) > 1.96 * error
    return missed, usual_missed, mismatch, model["verdict"] == "better"


def main(runs: int) -> None:
    print_header("Shop", "Never missed", "The usual interval", "A false mismatch", "Ended as better")
    for seed, (name, shop) in enumerate(SHOPS.items()):
        rng = np.random.default_rng(seed)
        missed, usual, mismatch, better = np.mean([experiment(shop, rng) for _ in range(runs)], axis=0)
        error = np.sqrt(missed * (1 - missed) / runs)
        print_row(
            [name, f"{1 - missed:.1%} ± {error:.1%}", f"{1 - usual:.0%}", f"{mismatch:.1%}", f"{better:.0%}"]
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
