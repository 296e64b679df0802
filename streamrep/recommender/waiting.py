"""Showings that wait for their rewards, each of which counts for the share of its wait that has passed."""

from dataclasses import dataclass, field
from typing import Annotated, cast

from streamrep.core.records import Event
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.tasks import Pending
from streamrep.policies.catalogue.exposure import STAGES
from streamrep.policies.catalogue.learner import CatalogueLearner
from streamrep.policies.catalogue.showings import Showing
from streamrep.storage.schema import Size

#: A call takes each stage through twice as many decisions as it made, and this many more.
_CATCH_UP = 20
#: A smaller step in a showing's share is left for a later stage. The last step ends the wait.
_LEAST_STEP, _MOST_SHARE = 0.1, 0.99


@dataclass(slots=True)
class Waiting:
    #: For each stage, the first decision that has not reached it.
    cursors: Annotated[list[int], Size("stages")] = field(default_factory=lambda: [0] * len(STAGES))

    def advance(self, ledger: Ledger, learner: CatalogueLearner, end: int) -> None:
        """Credit the decisions before `end` with the stages that they have reached.

        With no default reward, or before any reward has come, silence says nothing, and nor does waiting.
        """
        pending, budget = ledger.awaited(), 2 * (ledger.next_id - end) + _CATCH_UP
        if learner.silence is None or not learner.heard:
            self.cursors = [end if learner.silence is None else next(iter(pending), end)] * len(STAGES)
            return
        for stage, start in enumerate(STAGES):
            first = number = self.cursors[stage]
            share = min(learner.delays.share(stage), _MOST_SHARE)
            while number < min(end, first + budget):
                if (entry := pending.get(number)) is not None:
                    if _age(ledger, number, entry) < start:
                        break
                    task, showing = entry[0], cast(Showing, entry[1])
                    if share - showing.waited >= _LEAST_STEP:
                        learner.credit(task.state, showing, None, share)
                number += 1
            learner.delays.reach(stage, number - first)
            end = self.cursors[stage] = number

    def observe(
        self, ledger: Ledger, learner: CatalogueLearner, number: int, reward: float, kind: str | None
    ) -> None:
        """Take a reward for a decision that is in time."""
        entry = ledger.pending[number]
        task, showing, silence = entry[0], cast(Showing, entry[1]), learner.silence
        if kind in (showing.kinds or ()):
            reason = "duplicate: the decision already has a reward of that kind"
            return ledger.report(task, (Event("ignored_reward", reason, {"decision": number}),))
        if silence is not None and (kind is not None or reward != silence):
            size = abs(reward - silence * (kind is None)) / (
                learner.units.unit or abs(reward - silence) or 1.0
            )
            learner.delays.arrive(_age(ledger, number, entry), min(size, 5.0))
        if kind is None:
            return ledger.settle(number, reward)
        showing.kinds, showing.earned = [*(showing.kinds or ()), kind], showing.earned + reward
        share = max(showing.waited, min(learner.delays.share(0), _MOST_SHARE), 0.01)
        events = learner.credit(task.state, showing, (silence or 0.0) + showing.earned, share)
        ledger.rewards += 1
        ledger.report(task, events, number)


def _age(ledger: Ledger, number: int, entry: Pending) -> float:
    """The share of its wait that a decision has had: of the timeout, or else of `max_pending` decisions."""
    settings = ledger.settings
    if settings.reward_timeout is None:
        return min((ledger.next_id - number) / settings.max_pending, 1.0)
    return min(max(ledger.now - entry[2], 0.0) / settings.reward_timeout, 1.0)
