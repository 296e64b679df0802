"""Lines of the log as commands again. All that is known here of older releases' folders is in this file."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from streamrep.core.errors import StateError
from streamrep.core.json_rows import listed
from streamrep.core.types import SparseRows
from streamrep.serving.commands import agent, items, recommender, shard_merging
from streamrep.serving.commands.base import LOGGED_AS, REQUESTS, Command, Issued, Target
from streamrep.serving.commands.decision_lines import redo_decisions
from streamrep.storage.decision_log import Record


def redo(call: list[Record], target: Target) -> Sequence[Issued]:
    """Apply a logged call, and return the decisions that it made."""
    if call[0]["type"] in ("decision", "choice"):
        return redo_decisions(call, target)
    return _command_of(call).redo(target, call)


def _command_of(call: list[Record]) -> Command:
    """A line is the request itself, but for these: the forms that `replay` reads, and those of 0.1.0."""
    match line := call[0]:
        case {"type": "reward" | "ignored_reward" | "late_reward", "batch": True}:
            return agent.RewardMany.of(
                [each["id"] for each in call], np.array([each["reward"] for each in call])
            )
        case {"type": "ignored_reward" | "late_reward"}:
            line = line | {"type": "reward"}
        case {"type": "learn", "item": _}:
            line = line | {"type": "feedback", "user": line["task"]}
        case {"type": "advance", "sharing": "take"}:
            return shard_merging.TakeEvidence.of()
        case {"type": "advance", "sharing": "merge"}:
            return shard_merging.MergeEvidence.of(line["parts"])
        case {"type": "advance", "sharing": "adopt"}:
            return shard_merging.AdoptModel.of(line["parts"][0])
    kind = REQUESTS.get(line["type"])
    if kind is None or not issubclass(kind, Command):
        raise StateError(
            f"the decision log has a line of type {line['type']!r}, which this release does not know"
        )
    logged = {name: LOGGED_AS.get(name, name) for name in kind.parameters}
    return kind.of(**{name: line[field] for name, field in logged.items() if field in line})


def earlier_checksum(command: Command) -> int:
    """The checksum that 0.1.0 kept with a key, so that a retry is still known for one after an upgrade."""
    crc = 0
    for part in _earlier_parts(command):
        for piece in part if isinstance(part, SparseRows) else [part]:
            data = piece.tobytes() if isinstance(piece, np.ndarray) else piece
            crc = zlib.crc32(data if isinstance(data, bytes) else ascii(data).encode(), crc)
    return crc


def _earlier_parts(c: Any) -> list[Any]:
    match c:
        case agent.Choose(size=None):
            return ["choose", c.task, c.candidates]
        case agent.Choose():
            return ["slate", c.task, str(c.size), c.candidates]
        case agent.ChooseMany():
            return ["batch", c.tasks, *c.arguments()["candidates"]]
        case agent.Reward():
            return ["reward", str(c.id), c.reward]
        case agent.RewardMany():
            return ["rewards", c.ids, c.rewards]
        case agent.Learn():
            return [{"type": "learn", "task": c.task, "action": c.action, "reward": c.reward}]
        case agent.EndTask():
            return [{"type": "end_task", "task": c.task}]
        case recommender.Recommend():
            return ["recommend", c.user, str(c.k), c.eligible, c.exclude, c.skip_seen]
        case recommender.Feedback():
            return ["feedback", c.user, c.item, c.reward]
        case items.AddItems(features=np.ndarray() | SparseRows() as rows):
            return ["add_items", c.items, to_json(listed(rows))]
        case items.AddItems():
            return ["add_items", c.items, c.features]
        case items.RetireItems():
            return ["retire_items", c.arguments()["items"]]
    return []
