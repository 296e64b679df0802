"""Generate the sample logs in this folder: python examples/data/generate.py [FOLDER]

Nothing in them is real. Readers' tastes for 40 articles vary in two ways: between science and sport, and
between short and long reads.
"""

import csv
import gzip
import io
import sys
from pathlib import Path

import numpy as np

TOPICS = {"science": 1.0, "technology": 0.6, "travel": 0.0, "food": -0.3, "sport": -1.0}
ITEMS, RATERS, CLICKERS, VISITS, EXPLORATION = 40, 500, 1_500, 20, 0.8


def write(path: Path, header: str, rows: list[tuple[object, ...]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(), *rows])
    data = text.getvalue().encode()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    topics = [list(TOPICS)[item % len(TOPICS)] for item in range(ITEMS)]
    minutes = rng.integers(2, 21, ITEMS)
    names = [f"{topic}-{item // len(TOPICS) + 1}" for item, topic in enumerate(topics)]
    traits = np.column_stack([[TOPICS[topic] for topic in topics], (minutes - 11) / 9])
    quality = 0.2 * rng.standard_normal(ITEMS)
    write(folder / "items.csv", "item topic minutes", list(zip(names, topics, minutes, strict=True)))

    liking = quality + rng.standard_normal((RATERS, 2)) @ traits.T
    stars = np.clip(np.round(3 + liking + 0.5 * rng.standard_normal(liking.shape)), 1, 5).astype(int)
    ratings = [(user + 1, names[item], rating) for (user, item), rating in np.ndenumerate(stars)]
    write(folder / "ratings.csv.gz", "user item rating", ratings)

    # The logging policy mostly shows any article, and otherwise one of the five best.
    chances = np.full(ITEMS, EXPLORATION / ITEMS)
    chances[np.argsort(quality)[-5:]] += (1 - EXPLORATION) / 5
    liking = quality + rng.standard_normal((CLICKERS, 2)) @ traits.T
    users = np.repeat(np.arange(CLICKERS), VISITS)
    users = users[np.argsort(users + 30 * rng.random(len(users)))]  # about 30 readers at a time
    shown = rng.choice(ITEMS, len(users), p=chances)
    clicked = rng.random(len(users)) < 1 / (1 + np.exp(1 - 2 * liking[users, shown]))
    clicks = [
        (user + 1, names[item], int(click), f"{chances[item]:.2f}")
        for user, item, click in zip(users, shown, clicked, strict=True)
    ]
    write(folder / "clicks.csv.gz", "user item click propensity", clicks)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
