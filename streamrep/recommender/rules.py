"""A request's rules in terms of the items' rows."""

from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np

from streamrep.core.types import Vector
from streamrep.recommender.catalogue.attribute_columns import Codes
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.model.arrays import Mask, Rows
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.state import Request


@dataclass(slots=True)
class Rules:
    """The masks may be the model's or the catalogue's own, and are only read.

    Attributes:
        allowed, barred: A row must be allowed and not barred. What the user has seen is barred in ranking.
        limits: For each attribute of `limit_per`, each row's group, and the most places of one group.
        boosts: For each boost, the rows that it applies to, those that gain from it, and its factor.
        pins: The row for each of some places.
    """

    allowed: Mask
    barred: Rows
    limits: list[tuple[Codes, int]]
    boosts: list[tuple[Mask, Mask, float]]
    pins: dict[int, int]

    def factors(self, rows: Rows) -> Vector:
        """The product of the boosts that apply to each of those rows. There must be a boost."""
        return reduce(mul, [np.where(own.take(rows), factor, 1.0) for own, _, factor in self.boosts])

    @classmethod
    def of(cls, request: Request, items: Items, on_page: Rows = NO_ROWS) -> "Rules":
        """Raises `InputError` for a rule on an attribute that no item has."""
        allowed, barred, known = items.model.offered, on_page, bool(items.ids)
        if request.where and known:
            allowed = items.passing(request.where)
        filtered = allowed
        if request.eligible is not None:
            rows, allowed = items.find(request.eligible), np.zeros(len(allowed), np.bool_)
            allowed[rows] = filtered[rows]
        if request.exclude or request.strategy == "similar":
            left_out = [*request.exclude, *(request.recent_items if request.strategy == "similar" else ())]
            barred = np.concatenate([barred, items.find(left_out).astype(np.int32)])
        rules = cls(allowed, barred, [], [], {})
        if request.limit_per and known:
            rules.limits = [(items.attributes.groups(name), most) for name, most in request.limit_per.items()]
        for place, boost in enumerate(request.boost or () if known else ()):
            own = items.passing(boost["where"], f"boost[{place}]: where")
            gaining = items.among(filtered, own, boost["by"] >= 1)
            rules.boosts.append((own, gaining if allowed is filtered else gaining & allowed, boost["by"]))
        for item, place in request.pin.items() if request.pin else ():
            if place < request.k and (row := items.rows.get(item)) is not None and allowed[row]:
                rules.pins[place] = row
        return rules
