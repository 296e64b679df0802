"""The keys under which requests are counted: by their result, and in a histogram of latency."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from streamrep.serving.figures.series import Window

RESULTS = "answered", "refused", "failed"
#: The histogram has this many bins for each doubling, from the shortest latency to the longest, in seconds.
_BINS, _SHORTEST, _LONGEST = 4, 2.0**-13, 32.0


def keyed(statuses: Mapping[int, int], latencies: Sequence[float]) -> dict[str, dict[str, int]]:
    """The counts to store for that many requests of each status, and for those latencies in seconds."""
    bins = np.rint(_BINS * np.log2(np.clip(latencies, _SHORTEST, _LONGEST))).astype(int).tolist()
    results = Counter[str]()
    for status, count in statuses.items():
        results[RESULTS[(status >= 400) + (status >= 500)]] += count
    return {"result": dict(results), "latency": dict(Counter(map(str, bins)))}


def counts(window: Window) -> dict[str, list[int]]:
    """Each result's count at each point."""
    nothing = np.zeros((window.span.points, 2))
    return {name: window.values.get(("result", name), nothing)[:, 0].astype(int).tolist() for name in RESULTS}


def latencies(window: Window, quantile: float) -> list[float | None]:
    """That quantile at each point, in seconds and to within a tenth."""
    bins = sorted(int(str(key[1])) for key in window.values if key[0] == "latency")
    if not bins:
        return [None] * window.span.points
    below = np.cumsum([window.values["latency", str(number)][:, 0] for number in bins], axis=0)
    places = (below < quantile * below[-1]).sum(axis=0).tolist()
    return [
        2 ** (bins[place] / _BINS) if n else None for place, n in zip(places, below[-1].tolist(), strict=True)
    ]
