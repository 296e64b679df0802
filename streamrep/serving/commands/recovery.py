"""Lines of the log as commands again."""

from collections.abc import Sequence

import numpy as np

from streamrep.core.errors import StateError
from streamrep.serving.commands import agent
from streamrep.serving.commands.base import LOGGED_AS, REQUESTS, Command, Issued, Target
from streamrep.serving.commands.decision_lines import redo_decisions
from streamrep.storage.decision_log import Record
from streamrep.storage.migrations import format1_folder, format2


def redo(call: list[Record], target: Target) -> Sequence[Issued]:
    """Apply a logged call, and return the decisions that it made."""
    running = target.service.running
    call = [format2.present_line(call[0], running is not None and running.per_slate is not None), *call[1:]]
    if call[0]["type"] in ("decision", "choice"):
        return redo_decisions(call, target)
    return _command_of(call).redo(target, call)


def _command_of(call: list[Record]) -> Command:
    """A line is the request itself, but for these forms, which are written for `replay` to read."""
    match line := format1_folder.present_line(call[0]):
        case {"type": "reward" | "ignored_reward" | "late_reward", "batch": True}:
            return agent.RewardMany.of(
                [each["id"] for each in call], np.array([each["reward"] for each in call])
            )
        case {"type": "ignored_reward" | "late_reward"}:
            line = line | {"type": "reward"}
        case {"type": "import_history"}:
            line = line | {"rows": []}
        case {"type": "learn", "item": _}:
            line = line | {"type": "feedback", "user": line["task"]}
    kind = REQUESTS.get(line["type"])
    if kind is None or not issubclass(kind, Command):
        raise StateError(
            f"the decision log has a line of type {line['type']!r}, which this release does not know"
        )
    logged = {name: LOGGED_AS.get(name, name) for name in kind.parameters}
    return kind.of(**{name: line[field] for name, field in logged.items() if field in line})
