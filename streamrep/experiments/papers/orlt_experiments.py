"""The bandit experiments of the ORLT paper. Published values are read from its plots.

Tuned settings come from benchmarks/paper_tuning.py.
"""

from functools import partial

from streamrep import policies
from streamrep.adapters.synthetic import SCENARIOS, Scenario, Stream
from streamrep.experiments.paper_policies import PAPER_POLICIES, varied
from streamrep.experiments.papers.policy_comparison import DEFAULT, Contest, FigurePolicy
from streamrep.policies.base import Policy
from streamrep.policies.papers.exploration import root_rounds

ONE_REPRESENTATION = Scenario(dim=20, ranks=(2,), tasks=1_000, rounds=1_000, noise=0.1)

_TUNED_ETC = {"explore_rounds": 40}
_TUNED_PEGE = {"greedy_scale": 500}
_TUNED_ORACLE = {"transfer_scale": 0.06}
_TUNED_E2TC = {"explore_rounds": 10, "transfer_rounds": 4}
_TUNED_ORLT = {"explore_rounds": 60, "transfer_scale": 0.06, "probes": 5, "tolerance": 0.8, "learn_tasks": 2}
_TUNED_ORLT_ALONE = _TUNED_ORLT | {"probes": 1, "tolerance": 100, "learn_tasks": 1}  # no outliers


def _etc_never_restarted(stream: Stream) -> Policy:
    shape = stream.scenario
    return policies.ETC(
        horizon=shape.tasks * shape.rounds, explore_rounds=root_rounds(shape.dim, shape.rounds)
    )


def _figure_3a() -> list[FigurePolicy]:
    return [
        FigurePolicy("ETC", "theorem", PAPER_POLICIES["etc"], 730, told=True),
        FigurePolicy("Subspace-oracle", "theorem", PAPER_POLICIES["subspace-oracle"], 470, told=True),
        FigurePolicy("ORLT", "theorem", PAPER_POLICIES["orlt"], 240),
        FigurePolicy("Oracle", "theorem", PAPER_POLICIES["schedule-oracle"], 40, told=True),
        FigurePolicy("ETC", "tuned", varied("etc", **_TUNED_ETC), told=True),
        FigurePolicy("Subspace-oracle", "tuned", varied("subspace-oracle", **_TUNED_ORACLE), told=True),
        FigurePolicy("ORLT", "tuned", varied("orlt", **_TUNED_ORLT)),
        FigurePolicy("Oracle", "tuned", varied("schedule-oracle", **_TUNED_ORACLE), told=True),
        DEFAULT,
    ]


def _figure_4() -> list[FigurePolicy]:
    return [
        FigurePolicy("E²TC", "theorem", PAPER_POLICIES["e2tc"], 580),
        FigurePolicy("ORLT", "theorem", PAPER_POLICIES["orlt"], 280),
        FigurePolicy("E²TC", "tuned", varied("e2tc", **_TUNED_E2TC)),
        FigurePolicy("ORLT", "tuned", varied("orlt", **_TUNED_ORLT_ALONE)),
        DEFAULT,
    ]


def _figure_5(etc: float | None, pege: float | None, orlt: float) -> list[FigurePolicy]:
    return [
        FigurePolicy("ETC", "theorem", _etc_never_restarted, etc),
        FigurePolicy("PEGE", "theorem", PAPER_POLICIES["pege"], pege),
        FigurePolicy("ORLT", "theorem", PAPER_POLICIES["orlt"], orlt),
        FigurePolicy("ETC", "tuned", varied("etc", **_TUNED_ETC), told=True),
        FigurePolicy("PEGE", "tuned", varied("pege", **_TUNED_PEGE), told=True),
        FigurePolicy("ORLT", "tuned", varied("orlt", **_TUNED_ORLT)),
        DEFAULT,
    ]


_SCALE = "The paper gives no task norms or constants, so compare the order and not the values."
_FIGURE_5 = "With the theorems' settings, ETC and PEGE take the stream for one task. Tuned, they are told."
_HIDDEN = ONE_REPRESENTATION.but(tasks=2_000, announce=False)

FIGURE_3A = Contest(
    SCENARIOS["switching"],
    _figure_3a,
    seeds=5,
    quick_tasks=720,
    notes=("ORLT and Adaptive detect the task boundaries; the others are told.", _SCALE),
)
FIGURE_4 = Contest(
    ONE_REPRESENTATION,
    _figure_4,
    seeds=5,
    quick_tasks=400,
    notes=(
        "E²TC plays all tasks at once; the others play them in turn. All are told the boundaries.",
        _SCALE,
    ),
)
FIGURE_5A = Contest(
    _HIDDEN, partial(_figure_5, 353, 345, 210), seeds=10, quick_tasks=400, notes=(_FIGURE_5, _SCALE)
)
FIGURE_5B = Contest(
    _HIDDEN.but(ranks=(2, 4)),
    partial(_figure_5, None, None, 380),
    seeds=10,
    quick_tasks=400,
    notes=(_FIGURE_5, "The paper's two baselines end at 3,150 and 2,380.", _SCALE),
)
