"""Does `wcst fit` find the parameters and the model of simulated players?

Each player's parameters are drawn uniformly from the ranges below, and not from the priors.
"""

import argparse
from collections import Counter

import numpy as np
from scipy.stats import pearsonr

from streamrep.adapters.wcst.fitting import compare
from streamrep.adapters.wcst.game import Form, Game, Record
from streamrep.adapters.wcst.learning_models import MODELS

RANGES = {
    "hazard": (0.01, 0.4),
    "lapse": (0.0, 0.3),
    "reward": (0.1, 1.0),
    "punishment": (0.1, 1.0),
    "consistency": (0.3, 3.0),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=200, help="for each model")
    players = parser.parse_args().players
    print("| Model | Parameter | Drawn from | Correlation | Mean absolute error | In the 90% interval |")
    print("|---|---|---|---|---|---|")
    verdicts = {}
    for number, model in enumerate(MODELS):
        rng, truths, rows = np.random.default_rng(number), [], []
        for seed in range(players):
            truths.append({name: rng.uniform(*RANGES[name]) for name in model.parameters})
            game = Game.dealt(Form.FULL, seed)
            model.play(game, truths[-1], rng)
            rows.append(compare(Record(str(seed), "", game.trials, game.categories)))
        for name in model.parameters:
            true = np.array([truth[name] for truth in truths])
            mean, low, high = (
                np.array([row[f"{model.name}_{name}{end}"] for row in rows]) for end in ("", "_low", "_high")
            )
            print(
                f"| {model.name} | `{name}` | {RANGES[name][0]:g} to {RANGES[name][1]:g} "
                f"| {pearsonr(true, mean).statistic:.2f} | {np.abs(mean - true).mean():.3f} "
                f"| {np.mean((low <= true) & (true <= high)):.0%} |"
            )
        verdicts[model.name] = Counter(row["better_model"] for row in rows)
    for name, counts in verdicts.items():
        print(f"Better model for {name} players: {dict(counts.most_common())}")


if __name__ == "__main__":
    main()
