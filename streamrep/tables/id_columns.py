"""Which column of a table of items or users holds their ids."""

from collections.abc import Sequence

from streamrep.tables import variants
from streamrep.tables.names import HANDLES, KEYS, is_among, plain
from streamrep.tables.options import Subject
from streamrep.tables.roles import advice
from streamrep.tables.table import Table

_PEEKED = 10_000


def subject_of(table: Table) -> Subject:
    """Whether a table is of items or of users, by which have the more usual name for an id in it."""

    def best(subject: Subject) -> float:
        tiers = enumerate(KEYS[subject])
        return next((at for at, tier in tiers if any(is_among(x, tier) for x in table.header)), float("inf"))

    return "users" if best("items") > 1 and best("users") < best("items") else "items"


def find_key(table: Table, subject: Subject, likely: Sequence[str], alone: bool) -> int:
    """The place of the first of the `likely` names that the table has, or else of the most usual name.

    Args:
        alone: The options are for this table only, so a message need not say which table it means.
    """
    tiers, hint = KEYS[subject], advice(table, "id" if alone else f"{subject}.id")
    # Where variants have rows of their own, what a history names is a variant and no product.
    varied = variants.find_parent(table) is not None or any(is_among(x, HANDLES) for x in table.header)
    for name in () if varied and subject == "items" else likely:
        if (place := table.find("id", [name.rpartition(".")[2]], False, hint)) is not None:
            return place
    places = (table.find("id", tier, False, hint) for tier in tiers)
    key = next((place for place in places if place is not None), None)
    if key is None:
        key = table.find("id", [*tiers[0], *tiers[1], "id"], True, hint)
    assert key is not None
    if plain(table.header[key]) == "id" and (rivals := _rivals(table, subject, key)):
        raise table.ambiguous("id", [key, *rivals], hint)
    return key


def _rivals(table: Table, subject: Subject, key: int) -> list[int]:
    """Columns such as `video_id` that differ in each row, beside which `id` may only number the rows."""
    names = tuple(name for tier in KEYS[subject] for name in tier if name.endswith("_id"))
    places = [place for place, name in enumerate(table.header) if is_among(name, names)]
    ids, *others = table.peek([key, *places], _PEEKED) if places else [[]]
    unique = (len(set(cells)) == len(ids) and cells != ids for cells in others)
    return [place for place, differs in zip(places, unique, strict=True) if differs]
