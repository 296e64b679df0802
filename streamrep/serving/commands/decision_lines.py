"""Decisions as lines of the log, with their candidates, and back. docs/reference/state.md has the format."""

from typing import Any

import numpy as np
from pydantic_core import to_json

from streamrep.agent.agent import decisions_of
from streamrep.core.json_rows import listed, listed_action, unlisted
from streamrep.core.types import Candidates, row_of
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.recommender import state_of
from streamrep.serving.commands.base import Issued, Target
from streamrep.serving.figures.store import NOWHERE
from streamrep.storage.decision_log import Record

#: Once a slate's lines hold this many bytes of candidates, its further places are logged without any.
_MOST_REPEATED = 8_000_000


def of_decision(made: Issued, candidates: bytes | None, **extra: Any) -> Record:
    line = {"type": "decision", "id": made.id, "task": made.task, "index": made.position}
    if candidates is None:
        line["action"] = _action(made)
    return line | {"propensity": made.propensity, "candidates": candidates} | extra


def of_choice(made: Issued, **extra: Any) -> Record:
    """A decision without its candidates: enough to recover from, but not to evaluate a policy on."""
    line = {"type": "choice", "id": made.id, "task": made.task, "index": made.position}
    return line | {"propensity": made.propensity, "action": _action(made)} | extra


def of_batch(batch: list[Issued], sets: list[Candidates], whole: bool) -> list[Record]:
    if not whole:
        return [of_choice(made, batch=True) for made in batch]
    texts = {number: to_json(listed(rows)) for number, rows in {id(rows): rows for rows in sets}.items()}
    return [of_decision(made, texts[id(rows)], batch=True) for made, rows in zip(batch, sets, strict=True)]


def of_slate(slate: list[Issued], rows: Candidates, whole: bool) -> list[Record]:
    """Each place is logged with the candidates that earlier ones left, as its propensity is among those."""
    texts = dict(enumerate(map(to_json, listed(rows)))) if whole else {}
    call, room = [], _MOST_REPEATED if whole else 0
    for place, made in enumerate(slate):
        assert made.position is not None
        if room > 0:
            index, left = list(texts).index(made.position), b"[%b]" % b",".join(texts.values())
            call.append(of_decision(made, left, index=index, place=place))
            room -= len(left)
            del texts[made.position]
        else:
            call.append(of_choice(made, place=place))
    return call


def reward_type(awaited: bool) -> str:
    """A repeated or expired reward has a type of its own, so that the log holds each reward once."""
    return "reward" if awaited else "ignored_reward"


def redo_decisions(call: list[Record], target: Target) -> list[Issued]:
    """Choose again, so that the generator moves on as it did, but keep what the log says was chosen.

    The two differ under a release whose policy has changed, and the caller has acted on the logged one.
    Where the log has no candidates, the chosen rows stand in for them.
    """
    agent, first, whole = target.agent, call[0], call[0]["type"] == "decision"
    offered = [line["candidates"] if line["type"] == "decision" else [line["action"]] for line in call]
    sets = [None if first["index"] is None else unlisted(rows, agent.dim) for rows in offered]
    target.ledger.next_id = first["id"]
    if "batch" in first:
        agent.choose_many(sets, [line["task"] for line in call])
    elif "place" in first:
        slate = sets[0] if whole else unlisted([line["action"] for line in call], agent.dim)
        agent.choose_slate(slate, len(call), first["task"])
    else:
        agent.choose(sets[0], first["task"])
    target.service.figures.served(target.ledger.now, NOWHERE, len(call))
    left = list(range(len(offered[0]))) if whole and "place" in first else None
    state, issued = state_of(target.recommender) if "item" in first else None, []
    for line, rows in zip(call, sets, strict=True):
        number, index, task = line["id"], line["index"], line["task"]
        among = line["type"] == "decision"
        action = np.array(line["action"]) if rows is None else row_of(rows, index if among else 0)
        decisions_of(agent).amend(number, action)
        if isinstance(state, FeatureState):
            state.mark(task, str(line["item"]), number)
        index = left.pop(index) if among and left is not None else index
        issued.append(Issued(number, index, line["propensity"], task, action, line.get("item")))
    return issued


def _action(made: Issued) -> Any:
    assert made.action is not None
    return listed_action(made.action)
