"""One small instance of every policy, and a short stream that each can play."""

import numpy as np

from streamrep import Agent, detectors, policies
from streamrep.adapters.synthetic import Scenario
from streamrep.experiments.candidate_policies import POLICIES as SIMULATED

DIM, ROUNDS = 4, 60
STREAM = Scenario(dim=DIM, ranks=(2,), tasks=40, rounds=ROUNDS, noise=0.1).stream(0)
THETAS = [visit.theta for visit in STREAM]

POLICIES = {name: build(STREAM) for name, build in SIMULATED.items()} | {
    "adaptive-adwin": policies.Adaptive(detector=detectors.ADWIN()),
    "adaptive-page-hinkley": policies.Adaptive(detector=detectors.PageHinkley()),
    "adaptive-no-detector": policies.Adaptive(detector=None),
    "boss": policies.BOSS(horizon=ROUNDS, rank=2, tasks=40, experts=20),
    "boss-semi-oracle": policies.BOSS(
        horizon=ROUNDS, rank=2, tasks=40, experts=20, true_basis=STREAM.bases[0]
    ),
    "repl": policies.RepL(horizon=ROUNDS, noise=0.1),
    "rept": policies.RepT(horizon=ROUNDS, basis=STREAM.bases[0]),
}


def agent_for(name, seed=0, **settings):
    return Agent(DIM, seed, policy=POLICIES[name], **settings)


def takes_candidates(name):
    return name.startswith(("adaptive", "independent", "lin", "random")) or name in ("oracle", "oracle-union")


def play(agent, name, start, stop, lag=0):
    """Play those steps of the stream, and list the decisions. Each reward comes `lag` steps late.

    A step depends on its number alone, so an agent that was saved can be taken up at any of them.
    """
    played = []
    for step in range(start, stop):
        rng, theta = np.random.default_rng(step), THETAS[step // ROUNDS % len(THETAS)]
        candidates = rng.standard_normal((5, DIM)) / 2 if takes_candidates(name) and step % 2 else None
        decision = agent.choose(candidates)
        played.append((decision.id, decision.index, decision.propensity, *decision.action.tolist()))
        if step >= lag:
            action = decision.action if lag == 0 else np.full(DIM, 0.5)
            agent.observe(decision.id - lag, action @ theta + 0.1 * rng.standard_normal())
        if (step + 1) % ROUNDS == 0:
            agent.end_task()
    return played
