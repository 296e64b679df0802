"""Rows of features as JSON values, and back."""

from itertools import pairwise
from typing import Any

import numpy as np

from streamrep.core.types import Action, Candidates, SparseRows


def listed(rows: Candidates) -> list[Any]:
    """Rows as JSON values: lists of numbers, or objects of indices and values."""
    if not isinstance(rows, SparseRows):
        dense: list[Any] = rows.tolist()
        return dense
    columns, values = rows.columns.tolist(), rows.values.tolist()
    return [{"indices": columns[a:b], "values": values[a:b]} for a, b in pairwise(rows.starts.tolist())]


def unlisted(rows: list[Any], dim: int) -> Candidates:
    if not isinstance(rows[0], dict):
        return np.array(rows, np.float64)
    return SparseRows(
        np.cumsum([0, *(len(row["indices"]) for row in rows)]),
        np.array([column for row in rows for column in row["indices"]], np.int64),
        np.array([value for row in rows for value in row["values"]], np.float64),
        dim,
    )


def listed_action(action: Action) -> Any:
    if isinstance(action, tuple):
        return {"indices": action[0].tolist(), "values": action[1].tolist()}
    return action.tolist()
