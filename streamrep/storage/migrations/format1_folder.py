"""What a folder of format 1 holds beside its checkpoint: lines of its log, and its keys' checksums."""

import zlib
from typing import Any

import numpy as np
from pydantic_core import to_json

from streamrep.core.json_rows import listed
from streamrep.core.settings_table import TIMED_PENDING, UNTIMED_PENDING
from streamrep.core.types import SparseRows


def present_line(line: dict[str, Any]) -> dict[str, Any]:
    """A line of the log in today's form. Format 1 logged the steps of a merge as `advance`."""
    match line:
        case {"type": "advance", "sharing": "take"}:
            return {"type": "take_evidence"}
        case {"type": "advance", "sharing": "merge"}:
            return {"type": "merge_evidence", "parts": line["parts"]}
        case {"type": "advance", "sharing": "adopt"}:
            return {"type": "adopt_model", "model": line["parts"][0]}
    return line


def is_former_default(name: str, held: Any, wanted: Any) -> bool:
    """Format 1 stored one default `max_pending`, with or without a timeout."""
    return (name, held, wanted) == ("max_pending", UNTIMED_PENDING, TIMED_PENDING)


def checksum(command: Any) -> int:
    """The checksum that format 1 kept with a command's key, by which a retry is known after an upgrade."""
    crc = 0
    for part in _parts(command):
        for piece in part if isinstance(part, SparseRows) else [part]:
            data = piece.tobytes() if isinstance(piece, np.ndarray) else piece
            crc = zlib.crc32(data if isinstance(data, bytes) else ascii(data).encode(), crc)
    return crc


def _parts(c: Any) -> list[Any]:
    match c.type:
        case "choose" if c.size is None:
            return ["choose", c.task, c.candidates]
        case "choose":
            return ["slate", c.task, str(c.size), c.candidates]
        case "choose_many":
            return ["batch", c.tasks, *c.arguments()["candidates"]]
        case "reward":
            return ["reward", str(c.id), c.reward]
        case "reward_many":
            return ["rewards", c.ids, c.rewards]
        case "learn":
            return [{"type": "learn", "task": c.task, "action": c.action, "reward": c.reward}]
        case "end_task":
            return [{"type": "end_task", "task": c.task}]
        case "recommend":
            return ["recommend", c.user, str(c.k), c.eligible, c.exclude, c.skip_seen]
        case "feedback":
            return ["feedback", c.user, c.item, c.reward]
        case "add_items" if isinstance(c.features, np.ndarray | SparseRows):
            return ["add_items", c.items, to_json(listed(c.features))]
        case "add_items":
            return ["add_items", c.items, c.features]
        case "retire_items":
            return ["retire_items", c.arguments()["items"]]
    return []
