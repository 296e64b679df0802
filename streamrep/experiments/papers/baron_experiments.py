"""The bandit experiments of the BARON paper. Published values are those stored in its authors' repository.

Tuned settings come from benchmarks/paper_tuning.py.
"""

from typing import Any

from streamrep import policies
from streamrep.adapters.synthetic import SCENARIOS, Stream
from streamrep.experiments.paper_policies import PAPER_POLICIES, varied
from streamrep.experiments.papers.outcome import Source
from streamrep.experiments.papers.policy_comparison import (
    CUMULATIVE,
    DEFAULT,
    ESTIMATE,
    SUBSPACE,
    Contest,
    FigurePolicy,
)
from streamrep.policies.base import Policy

_NAMES = {
    "BARON": "baron",
    "BOSS-semi-oracle": "boss-semi-oracle",
    "BOSS": "boss",
    "SeqRepL": "seqrepl",
    "No transfer": "etc",
    "Independent PEGE": "pege",
}


def _entry(policy: str, source: Source, published: float | None = None, **settings: Any) -> FigurePolicy:
    def oracle(stream: Stream) -> Policy:
        return policies.RepT(horizon=stream.scenario.rounds, basis=stream.bases[-1], **settings)

    return FigurePolicy(
        policy, source, oracle if policy == "Oracle" else varied(_NAMES[policy], **settings), published
    )


def _lengths(explore_rounds: int, transfer_rounds: int) -> dict[str, Any]:
    return {"explore_rounds": explore_rounds, "transfer_rounds": transfer_rounds}


_AS_RUN = _lengths(1_000, 300)


def _figure_1() -> list[FigurePolicy]:
    return [
        _entry("Oracle", "code", 168, transfer_rounds=55),
        _entry("BARON", "code", 341, p=0.065, **_AS_RUN),
        _entry("BOSS-semi-oracle", "code", 342, p=0.065, **_AS_RUN),
        _entry("BOSS", "code", 479, p=0.065, **_AS_RUN),
        _entry("No transfer", "code", 523, explore_rounds=210),
        _entry("SeqRepL", "code", 1_114, **_AS_RUN),
        _entry("Oracle", "tuned", transfer_rounds=84),
        _entry("BARON", "tuned", p=0.07, **_lengths(400, 84)),
        _entry("BOSS-semi-oracle", "tuned", p=0.04, radius=0.6, **_lengths(400, 84)),
        _entry("BOSS", "tuned", p=0.04, radius=0.6, **_lengths(400, 84)),
        _entry("No transfer", "tuned", explore_rounds=300),
        _entry("SeqRepL", "tuned", **_lengths(1_000, 84)),
        DEFAULT,
    ]


def _figure_1_text() -> list[FigurePolicy]:
    stated = _lengths(500, 300)
    return [
        _entry("Oracle", "theorem"),
        _entry("BARON", "text", p=0.15, **stated),
        FigurePolicy("BARON, Theorem 8", "theorem", PAPER_POLICIES["baron"]),
        _entry("BOSS-semi-oracle", "text", p=0.15, **stated),
        _entry("BOSS", "text", p=0.15, **stated),
        _entry("No transfer", "theorem"),
        _entry("Independent PEGE", "theorem"),
        _entry("SeqRepL", "text", **stated),
        _entry("Oracle", "tuned", transfer_rounds=42),
        _entry("BARON", "tuned", p=0.04, **_lengths(300, 42)),
        _entry("BOSS-semi-oracle", "tuned", p=0.04, radius=0.5, **_lengths(200, 42)),
        _entry("BOSS", "tuned", p=0.04, radius=0.5, **_lengths(200, 42)),
        _entry("No transfer", "tuned", explore_rounds=100),
        _entry("Independent PEGE", "tuned", greedy_scale=4),
        _entry("SeqRepL", "tuned", **_lengths(200, 42)),
        DEFAULT,
    ]


def _figure_2() -> list[FigurePolicy]:
    return [
        _entry("Oracle", "code", 170, transfer_rounds=55),
        _entry("BARON", "code", 392, p=0.15, **_AS_RUN),
        _entry("BOSS-semi-oracle", "code", 389, p=0.15, **_AS_RUN),
        _entry("BOSS", "code", 582, p=0.15, **_AS_RUN),
        _entry("No transfer", "code", 523, explore_rounds=210),
        FigurePolicy("SeqRepL", "code", varied("baron", p=0.15, **_AS_RUN), 391),
        _entry("Oracle", "tuned", transfer_rounds=84),
        _entry("BARON", "tuned", p=0.04, **_lengths(400, 84)),
        _entry("BOSS-semi-oracle", "tuned", p=0.04, radius=0.75, **_lengths(400, 84)),
        _entry("BOSS", "tuned", p=0.04, radius=0.75, **_lengths(400, 84)),
        _entry("No transfer", "tuned", explore_rounds=300),
        _entry("SeqRepL", "tuned", **_lengths(600, 84)),
        DEFAULT,
    ]


_PANELS = (CUMULATIVE, SUBSPACE, ESTIMATE)
_RUN = "The settings of the authors' code are not those of their text, which baron-1-text has."
_DROPPED = (
    "Once tasks stop using the first direction, Adaptive keeps it as a separate representation. It reports "
    "only the current one, so its subspace error stays near 1."
)
_RANDOM = "In the authors' run SeqRepL explores at random, so it is BARON. Tuned, it keeps its schedule."
_CUT = "The text's τ₁ = 1,000 exceeds τ = 500, and is cut to 500. No values were published for this set-up."

FIGURE_1 = Contest(SCENARIOS["adversarial-authors"], _figure_1, 5, 300, _PANELS, (_RUN, _DROPPED))
FIGURE_1_TEXT = Contest(SCENARIOS["adversarial"], _figure_1_text, 5, 800, _PANELS, (_CUT,))
FIGURE_2 = Contest(SCENARIOS["benign-authors"], _figure_2, 5, 300, _PANELS, (_RUN, _RANDOM))
