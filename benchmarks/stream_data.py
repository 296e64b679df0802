"""The public logs of the benchmarks in time order. Users and items are numbered from 0."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

FILES = {
    "globo": "views",
    "movietweetings": "ratings",
    "online-retail": "orders",
    "groceries": "orders",
}
CREDITS = {
    "globo": "Moreira, Ferreira and da Cunha, DLRS 2018, provided by Globo.com",
    "movietweetings": "Dooms, De Pessemier and Martens, CrowdRec 2013",
    "online-retail": "Chen, Sain and Guo, 2012, UCI Online Retail",
    "groceries": "84.51°, The Complete Journey",
    "kuairec": "Gao et al., KuaiRec, CIKM 2022 (CC BY-SA 4.0)",
    "beauty": "McAuley et al., SIGIR 2015, as prepared by Zhou et al., CIKM 2020",
    "diginetica": "CIKM Cup 2016, in the split of Wu et al., AAAI 2019",
}


class Log(NamedTuple):
    #: Columns user, item and time.
    rows: pd.DataFrame
    #: Each item's title, where the source has them.
    titles: list[str] | None

    @property
    def items(self) -> int:
        return int(self.rows.item.max()) + 1

    def described(self, items: list[int]) -> dict[int, dict[str, Any]] | list[int]:
        """Those items as a `Recommender` takes them."""
        titles = self.titles
        return items if titles is None else {item: {"title": {"text": titles[item]}} for item in items}


@cache
def table(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv.gz", dtype={"item": str})


def shuffled_numbers(ids: pd.Series, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A number for each entry, and the id of each number. Many sources number items by date or by sales."""
    codes, names = pd.factorize(ids)
    numbers = rng.permutation(len(names))
    return numbers[codes], np.asarray(names)[np.argsort(numbers)]


def log(folder: Path, name: str, seed: int, validation: bool) -> Log:
    """The seed orders the rows that share a time. Validation leaves out the last quarter of the log."""
    rng = np.random.default_rng([seed, 7])
    rows = table(folder, f"{name}/{FILES[name]}")[["user", "item", "time"]].drop_duplicates()
    rows = rows.iloc[np.lexsort((rng.random(len(rows)), rows.time))]
    rows = rows[: len(rows) * 3 // 4] if validation else rows
    items, ids = shuffled_numbers(rows.item, rng)
    rows = pd.DataFrame(
        {"user": pd.factorize(rows.user)[0], "item": items, "time": rows.time.to_numpy(float)}
    )
    if name != "online-retail":
        return Log(rows, None)
    titles = pd.read_csv(folder / name / "items.csv", dtype=str, index_col="item").title
    return Log(rows, titles.reindex(ids).fillna("").tolist())


def beauty_sequences(folder: Path, seed: int, validation: bool) -> tuple[list[list[int]], list[list[str]]]:
    """Each user's items in order, and each item's tags. Validation leaves out every user's last item."""
    rows = table(folder, "beauty/reviews")
    items, ids = shuffled_numbers(rows.item, np.random.default_rng(seed))
    tags = table(folder, "beauty/items").set_index("item").attributes[ids].str.split("|").tolist()
    return [own[: len(own) - validation] for own in pd.Series(items).groupby(rows.user).agg(list)], tags
