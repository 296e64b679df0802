"""What shards tell each other. It is logged like any call, so that a merge needs no checkpoint."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Literal

from streamrep.agent import shard_merging
from streamrep.core.records import Event
from streamrep.serving.commands.base import Command, Issued, Outcome, Target
from streamrep.storage.decision_log import Record
from streamrep.storage.files import write_atomically

_EVIDENCE = "evidence"


class TakeEvidence(Command):
    """Empty the outbox. The evidence is written before the log, so a repeated key gets it again."""

    public = False

    type: Literal["take_evidence"] = "take_evidence"

    def apply(self, target: Target) -> Outcome:
        write_atomically(target.path / _EVIDENCE, shard_merging.take_evidence(target.agent))
        return Outcome()

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        shard_merging.take_evidence(target.agent)
        return ()

    def result(self, outcome: Outcome, target: Target) -> str:
        return b64encode((target.path / _EVIDENCE).read_bytes()).decode()


class MergeEvidence(Command):
    """Have the lead learn from the others' evidence. It returns the events, and its model."""

    public = False

    type: Literal["merge_evidence"] = "merge_evidence"
    parts: list[str]

    def apply(self, target: Target) -> Outcome:
        return Outcome(shard_merging.merge_evidence(target.agent, map(b64decode, self.parts)))

    def result(self, outcome: Outcome, target: Target) -> tuple[tuple[Event, ...], str]:
        return outcome.events, b64encode(shard_merging.shared_model(target.agent)).decode()


class AdoptModel(Command):
    """Take the lead's model."""

    public = False

    type: Literal["adopt_model"] = "adopt_model"
    model: str

    def apply(self, target: Target) -> Outcome:
        shard_merging.adopt_model(target.agent, b64decode(self.model))
        return Outcome()
