"""Format 2, migrated to format 3. An agent's sections hardly differ.

A recommender with the default policy held another model. format2_catalogue.py reads what that had learned.
"""

import json
import mmap
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from streamrep.storage.columns import by_column, by_row
from streamrep.storage.plain_data import Plain

_KEY = re.compile(rb',"key":("(?:[^"\\]|\\.)*"|-?\d+)(?=,"request":\d)')


def is_unchained(first_line: bytes) -> bool:
    """Whether a segment of the log is from before format 3, when an erasure broke its chain of checksums."""
    return first_line.startswith(b'{"type":"header"') and b'"state_format":' not in first_line


def keys_that_name(text: mmap.mmap, names: Collection[object]) -> Iterator[tuple[int, int, bytes]]:
    """Such a segment has its calls' keys as they were given. These spans are those that hold a name."""
    if is_unchained(text[: text.find(b"\n")]):
        parts = [json.dumps(str(name))[1:-1].encode() for name in names]
        for match in _KEY.finditer(text):
            if any(part in match[1] for part in parts):
                yield *match.span(), b""


def sections(old: Iterable[tuple[str, Plain]]) -> Iterator[tuple[str, Plain]]:
    for name, node in old:
        if name == "agent":
            ids = node.get("expired", {"keys": []})["keys"]
            node = node | {"$kind": "ledger.decisions", "expired": {"keys": ids, "values": [None] * len(ids)}}
        elif name == "index":
            node["heads"]["shown_only"] = by_column([False] * len(by_row(node["serials"])))
        elif name == "journal" and "holdout" in (service := node.get("desk", {})):
            holdout = service.pop("holdout")
            service["experiments"] = [] if holdout is None else [_experiment(holdout)]
        yield name, node


def present_line(line: dict[str, Any], in_holdout: bool) -> dict[str, Any]:
    """A line of the log in today's form. `in_holdout` says that a holdout of format 2 is running."""
    match line:
        case {"type": "set_holdout"} if "control" not in line:
            return line | {"control": "bestsellers"}
        case {"type": "recommend", "bestsellers": True}:
            return line | {"strategy": "bestsellers", "arm": "bestsellers"}
        case {"type": "recommend", "user": str()} if in_holdout and not line.keys() & {"arm", "strategy"}:
            return line | {"arm": "model"}
    return line


def _experiment(holdout: Plain) -> Plain:
    """Its rows were the model's and then the control's."""
    share, first, strategy = (
        holdout["share"],
        holdout["first_id"],
        {"keys": ["strategy"], "values": ["bestsellers"]},
    )
    return {
        "name": "holdout",
        "arms": [
            {"name": "bestsellers", "share": share, "defaults": strategy},
            {"name": "model", "share": 1 - share},
        ],
        "salt": str(first),
        "first_id": first,
        "is_holdout": True,
        "per_slate": {"slates": holdout["requests"][::-1].copy(), "rewards": holdout["rewards"][::-1].copy()},
    }
