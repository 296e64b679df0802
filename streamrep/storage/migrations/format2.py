"""Format 2, migrated to format 3. An agent's sections hardly differ.

A recommender with the default policy held another model. format2_catalogue.py reads what that had learned.
"""

from collections.abc import Iterable, Iterator

from streamrep.storage.plain_data import Plain


def sections(old: Iterable[tuple[str, Plain]]) -> Iterator[tuple[str, Plain]]:
    for name, node in old:
        if name == "agent":
            ids = node.get("expired", {"keys": []})["keys"]
            node = node | {"$kind": "ledger.decisions", "expired": {"keys": ids, "values": [None] * len(ids)}}
        yield name, node
