"""Many plain values of one form, a column at a time, which is quicker to write and read than each in turn.

>>> import numpy as np
>>> by_column([[1.5, 0, "a"], [2.5, 0, "b"]])
{'parts': [{'numbers': array([1.5, 2.5])}, {'same': 0, 'count': 2}, {'each': ['a', 'b']}]}
>>> by_row(by_column([[np.arange(2), None], [np.arange(1), 300], [np.arange(0), -1]]))
[[array([0, 1]), None], [array([0]), 300], [array([], dtype=int64), -1]]
"""

from itertools import pairwise

import numpy as np

from streamrep.storage.plain_data import Plain

_MOST_PARTS = 24


def by_column(nodes: list[Plain]) -> Plain:
    kinds = set(map(type, nodes))
    if len(kinds) == 1 and kinds <= {int, float, type(None)} and nodes.count(nodes[0]) == len(nodes):
        return {"same": nodes[0], "count": len(nodes)}
    if type(None) in kinds:
        given = np.array([node is not None for node in nodes])
        return {"given": given, "some": by_column([node for node in nodes if node is not None])}
    if kinds == {float}:
        return {"numbers": np.array(nodes)}
    if kinds == {int} and (size := max(-min(nodes), max(nodes))) < 2**63:
        return {"numbers": np.array(nodes, np.min_scalar_type(-1 - size))}
    if kinds == {np.ndarray} and {(node.ndim, node.dtype) for node in nodes} == {(1, nodes[0].dtype)}:
        flat = np.frombuffer(b"".join([node.tobytes() for node in nodes]), nodes[0].dtype)
        return {"flat": flat, "ends": np.cumsum([len(node) for node in nodes])}
    if kinds == {list} and len(set(map(len, nodes))) == 1 and 0 < len(nodes[0]) <= _MOST_PARTS:
        return {"parts": [by_column(list(part)) for part in zip(*nodes, strict=True)]}
    if kinds == {dict} and len(set(map(tuple, nodes))) == 1 and nodes[0]:
        return {"fields": {name: by_column([node[name] for node in nodes]) for name in nodes[0]}}
    return {"each": nodes}


def by_row(columns: Plain) -> list[Plain]:
    """The inverse of `by_column`."""
    match columns:
        case {"numbers": numbers}:
            return list(numbers.tolist())
        case {"same": node, "count": count}:
            return [node] * int(count)
        case {"given": given, "some": some}:
            nodes = iter(by_row(some))
            return [next(nodes) if there else None for there in given.tolist()]
        case {"flat": flat, "ends": ends}:
            return [flat[start:stop] for start, stop in pairwise([0, *ends.tolist()])]
        case {"parts": parts}:
            return list(map(list, zip(*map(by_row, parts), strict=True)))
        case {"fields": fields}:
            rows = zip(*map(by_row, fields.values()), strict=True)
            return [dict(zip(fields, row, strict=True)) for row in rows]
    return list(columns["each"])
