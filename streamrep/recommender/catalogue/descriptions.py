"""What describes items, from each form in which it is given: named values, a matrix or a data frame."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from streamrep.core import json_rows
from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.types import SparseRows
from streamrep.ledger.ledger import Ledger
from streamrep.recommender.catalogue.feature_rows import check_features, is_frame, width
from streamrep.recommender.catalogue.items import MATRIX, Items
from streamrep.recommender.catalogue.named_values import MAX_VECTOR_LENGTH, Values, as_values
from streamrep.recommender.catalogue.sentence_embeddings import SentenceEmbedder, with_embeddings

embedder = cache(SentenceEmbedder)
#: The most items in one part of a listing.
_LISTED = 10_000


class Described(Protocol):
    """The parts of a recommender's state that say how its items are described."""

    catalogue: Items
    text: list[str]
    embed: str | None

    @property
    def ledger(self) -> Ledger: ...


def is_named(features: Any) -> bool:
    """Whether it is a data frame or a list of mappings, and not a matrix."""
    if isinstance(features, list | tuple):
        return any(row is None or isinstance(row, Mapping) for row in features)
    return is_frame(features)


def read(state: Described, ids: list[Id], features: Any) -> list[Values] | csr_array | None:
    """Check the `features` of `add_items`. A matrix is kept dense or sparse, as the first one was."""
    if features is None or not ids:
        return None
    if is_named(features):
        return named(state, ids, records(features) if is_frame(features) else features)
    catalogue, dim = state.catalogue, state.ledger.settings.dim
    checked = check_features(ids, features, dim if dim and _has_matrix(catalogue) else width(ids, features))
    matrix: Any = checked
    if is_sparse := isinstance(checked, SparseRows):
        matrix = csr_array((matrix.values, matrix.columns, matrix.starts), shape=(len(ids), matrix.dim))
    wide = matrix.shape[1] > MAX_VECTOR_LENGTH
    if catalogue.sparse is not None or ((is_sparse or wide) and not catalogue.encoder.width):
        return csr_array(matrix)
    if wide:
        raise InputError(f"features: beside named values, a row's limit is {MAX_VECTOR_LENGTH:,} entries")
    return [{MATRIX: row} for row in (matrix.toarray() if is_sparse else matrix).tolist()]


def named(state: Described, ids: Sequence[Id], values: Sequence[Any]) -> list[Values]:
    if len(values) != len(ids):
        raise InputError(f"features has {len(values):,} rows for {len(ids):,} items")
    checked = [
        as_values({} if row is None else row, f"item {item!r}", state.text)
        for item, row in zip(ids, values, strict=True)
    ]
    checked = state.catalogue.attributes.conform(checked, ids)
    if (model := state.embed) is None:
        return checked
    return with_embeddings(checked, lambda texts: embedder(model)(texts))  # rows without text need no model


def size(state: Described, features: Any) -> None:
    """The first matrix sets `dim`, which is then the height of the representation."""
    if features is not None and not is_named(features) and not _has_matrix(state.catalogue):
        state.ledger.settings = state.ledger.settings.model_copy(update={"dim": width([], features)})


def listed(catalogue: Items, chosen: list[int]) -> list[Any] | None:
    """Those rows' `features`, in JSON's values."""
    if catalogue.sparse is not None:
        x = catalogue.model.features.take(np.array(chosen))
        starts, columns = x.indptr.astype(np.int64), x.indices.astype(np.int64)
        return json_rows.listed(SparseRows(starts, columns, x.data / catalogue.sparse, x.shape[1]))
    return [catalogue.attributes.get(row) for row in chosen] if catalogue.attributes.columns else None


def _has_matrix(catalogue: Items) -> bool:
    return catalogue.sparse is not None or "vector" in catalogue.attributes.columns.get(MATRIX, ())


def records(frame: Any) -> list[dict[str, Any]]:
    """A data frame's rows, by the names of its columns. Among things that are not numbers, NaN is a gap."""
    columns = {}
    for name in frame.columns:
        cells = np.asarray(frame[name])
        gaps = cells.dtype.kind not in "biuf"
        columns[str(name)] = [None if gaps and _is_gap(cell) else cell for cell in cells]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_gap(cell: Any) -> bool:
    return type(cell).__name__ == "NAType" or (np.ndim(cell) == 0 and cell != cell)


def listing(catalogue: Items) -> Iterator[dict[str, Any]]:
    """The items on offer, as the fields of requests that would add them."""
    offered = np.flatnonzero(catalogue.model.offered).tolist()
    for expires, run in groupby(
        sorted(offered, key=lambda row: catalogue.expires.get(row, 0)), catalogue.expires.get
    ):
        together = list(run)
        for start in range(0, len(together), _LISTED):
            part = together[start : start + _LISTED]
            fields = {"items": [catalogue.ids[row] for row in part], "expires": expires}
            fields["features"] = listed(catalogue, part)
            yield {name: value for name, value in fields.items() if value is not None}
