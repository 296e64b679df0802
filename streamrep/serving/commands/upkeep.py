"""What a folder logs for itself: the passing of time, a step of the clock, and ids that it leaves out."""

from collections.abc import Sequence
from typing import Literal

from streamrep.serving.commands.base import Command, Issued, Outcome, Target
from streamrep.storage.decision_log import Record


class Advance(Command):
    """Time has passed, as it does with every call. With `read`, take the events not yet handed over."""

    public = False

    type: Literal["advance"] = "advance"
    read: bool

    def apply(self, target: Target) -> Outcome:
        return Outcome(target.ledger.drain() if self.read else ())

    def redo(self, target: Target, call: list[Record]) -> Sequence[Issued]:
        """Only this line applies timeouts: a call applies a bounded number, and so must its recovery."""
        if not self.read:
            target.ledger.advance(call[0]["time"])
        return super().redo(target, call)


class SetClock(Command):
    """The log's times are now that many seconds ahead of the date."""

    public = False

    type: Literal["set_clock"] = "set_clock"
    ahead: float

    def apply(self, target: Target) -> Outcome:
        target.ledger.ahead = self.ahead
        return Outcome()


class SkipIds(Command):
    """Go on from that id, since the folder was restored."""

    public = False

    type: Literal["skip_ids"] = "skip_ids"
    first: int

    def apply(self, target: Target) -> Outcome:
        target.ledger.skip_ids(self.first)
        return Outcome()
