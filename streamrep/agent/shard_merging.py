"""Let several agents, each with its own tasks, learn one representation.

Every agent keeps a bounded outbox of the evidence that its tasks have given. One of them, the lead, learns
from the others' evidence as from its own, and they then adopt its model.
See docs/research/agent-shards.md.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from streamrep.agent.agent import Agent, decisions_of
from streamrep.core.errors import InputError
from streamrep.core.records import Event
from streamrep.ledger.base_agent import lock_of
from streamrep.policies.adaptive.learner import AdaptiveLearner
from streamrep.policies.adaptive.model import Model
from streamrep.policies.adaptive.tasks import Task
from streamrep.storage.statefile import dump_value, load_value

#: Past this many pieces between two merges the oldest are dropped, which bounds the lead's work.
OUTBOX = 2_048


def start_sharing(agent: Agent, leads: bool = False) -> None:
    """Shards take features and rewards as they come, since their evidence must be in the same units."""
    with lock_of(agent):
        learner = _learner(agent)
        learner.conditioning = None
        if learner.outbox is None and not leads:
            learner.outbox = deque(maxlen=OUTBOX)


def take_evidence(agent: Agent) -> bytes:
    """Empty the outbox."""
    with lock_of(agent):
        outbox = _learner(agent).outbox or deque()
        pieces = list(outbox)
        outbox.clear()
        return dump_value("evidence", pieces, list[Task])


def merge_evidence(agent: Agent, parts: Iterable[bytes]) -> tuple[Event, ...]:
    """Have the lead learn from what `take_evidence` gave for the other agents."""
    tasks = [task for part in parts for task in load_value("evidence", part, list[Task], dim=agent.dim)]
    with lock_of(agent):
        decisions_of(agent).report(None, _learner(agent).absorb(tasks))
        return decisions_of(agent).drain()


def shared_model(agent: Agent) -> bytes:
    with lock_of(agent):
        model = _learner(agent).model
        components = [replace(component, batch=[]) for component in model.components]
        return dump_value("model", replace(model, components=components), Model)


def adopt_model(agent: Agent, model: bytes) -> None:
    """Take the lead's representations and units. From now on this agent leaves switches to the lead."""
    lead = load_value("model", model, Model)
    with lock_of(agent):
        learner = _learner(agent)
        learner.model.adopt(lead)
        learner.leading = False


def _learner(agent: Agent) -> AdaptiveLearner:
    learner = decisions_of(agent).learner
    if not isinstance(learner, AdaptiveLearner):
        raise InputError("policy: only the default policy can share a representation between shards")
    return learner
