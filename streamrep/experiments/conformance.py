"""What every policy must do, as one check that an author can call from a test."""

import inspect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from streamrep.adapters.synthetic import Scenario
from streamrep.agent import Agent
from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.experiments.candidate_policies import CandidatePolicy, Source
from streamrep.policies.base import Learner

_TASKS = 8
_LAG = 5  # steps by which a late reward is late


def check_policy(policy: Source, dim: int = 4, rounds: int = 60) -> None:
    """Raise `AssertionError`, naming each promise that the policy breaks. It is given as to `compare`.

    It plays a few tasks of `rounds` rounds in `dim` dimensions. It tests conduct, and not how well it learns.

    >>> check_policy("linucb")
    """
    probe, failures = _Probe(CandidatePolicy.of(policy), dim, rounds), []
    promises: dict[str, Callable[[], None]] = {
        "chooses inside the ellipsoid, or among the candidates": probe.chooses,
        "gives the same decisions for the same seed": probe.repeats,
        "takes late and logged rewards, and interleaved tasks": probe.waits,
        "is left unchanged by a refused call": probe.refuses,
        "goes on identically after it is saved and loaded": probe.resumes,
        "reports its statistics and an orthonormal representation": probe.represents,
    }
    for promise, check in promises.items():
        try:
            check()
        except Exception as error:
            failures.append((promise, error))
    if failures:
        lines = [f"- {promise} ({type(error).__name__}: {error})" for promise, error in failures]
        raise AssertionError("\n".join([f"{probe.name} is not a policy that", *lines])) from failures[0][1]


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)


class _Probe:
    """A policy and a short stream. A step depends on its number alone, so play can resume at any of them."""

    def __init__(self, candidate_policy: CandidatePolicy, dim: int, rounds: int) -> None:
        stream = Scenario(dim=dim, ranks=(min(2, dim),), tasks=_TASKS, rounds=rounds, noise=0.1).stream(0)
        self.name, self.dim, self.rounds, self.steps = candidate_policy.name, dim, rounds, _TASKS * rounds
        self.policy = candidate_policy.build(stream)
        self.thetas = [visit.theta for visit in stream]

    def agent(self, **options: Any) -> Agent:
        return Agent(self.dim, 0, policy=self.policy, **options)

    def takes_candidates(self) -> bool:
        """A policy may refuse candidates, but only with `InputError`."""
        try:
            self.agent().choose(np.eye(self.dim))
        except InputError:
            return False
        return True

    def play(self, agent: Agent, start: int, stop: int, lag: int = 0, tasks: int = 1) -> list[Any]:
        """Every other step offers candidates, to a policy that takes them. Returns the decisions."""
        played, offers = [], self.takes_candidates()
        for step in range(start, stop):
            rng, theta = np.random.default_rng(step), self.thetas[step // self.rounds % _TASKS]
            rows = rng.standard_normal((5, self.dim)) / 2 if offers and step % 2 else None
            before = np.copy(rows)  # type: ignore[arg-type]
            decision = agent.choose(rows, None if tasks == 1 else step % tasks)
            _expect(np.array_equal(rows, before), "it changed the candidates")  # type: ignore[arg-type]
            played.append((decision.index, decision.propensity, decision.action.tolist()))
            if step >= lag:
                agent.observe(decision.id - lag, float(decision.action @ theta) + rng.normal(0, 0.1))
            if (step + 1) % self.rounds == 0:
                agent.end_task(None if tasks == 1 else 0)
        return played

    def chooses(self) -> None:
        root = np.random.default_rng(1).standard_normal((self.dim, self.dim))
        matrix = (root @ root.T + 0.2 * np.eye(self.dim)) / (4 * self.dim)
        for index, propensity, action in self.play(self.agent(ellipsoid=matrix), 0, self.steps):
            _expect(np.shape(action) == (self.dim,), f"an action has the shape {np.shape(action)}")
            _expect(np.isfinite(action).all(), "an action is not finite")
            _expect(0 < propensity <= 1, f"a propensity is {propensity}")
            inside = index is not None or action @ np.linalg.solve(matrix, action) <= 1 + 1e-9
            _expect(inside, "an action lies outside; `space.best(theta)` gives one inside")

    def repeats(self) -> None:
        first, second = self.agent(), self.agent()
        _expect(
            self.play(first, 0, self.steps) == self.play(second, 0, self.steps),
            "draw from `self.rng` alone, and keep no state on a class or in the settings",
        )

    def waits(self) -> None:
        agent = self.agent()
        played = self.play(agent, 0, self.steps, _LAG, tasks=1 if self.policy.sequential else 3)
        agent.learn(np.array(played[-1][2]), 1.0, None if self.policy.sequential else 1)
        _expect(all(np.isfinite(action).all() for _, _, action in played), "an action is not finite")

    def refuses(self) -> None:
        agent, twin, middle = self.agent(), self.agent(), 2 * self.rounds
        for each in (agent, twin):
            self.play(each, 0, middle, lag=1)
        spoiled = np.full((2, self.dim), np.nan)
        calls: list[Callable[[], object]] = [
            lambda: agent.choose(spoiled),
            lambda: agent.choose_slate(spoiled, 2),
            lambda: agent.choose_many(np.stack([np.ones((2, self.dim)), spoiled]), [None, None]),
            lambda: agent.observe(middle - 1, np.inf),
            lambda: agent.learn(np.ones(self.dim + 1), 1.0),
        ]
        for call in calls:
            try:
                call()
            except InputError:
                continue
            raise AssertionError("it accepted bad input")
        _expect(
            self.play(agent, middle, 2 * middle, lag=1) == self.play(twin, middle, 2 * middle, lag=1),
            "`open` must change nothing, and draw nothing from `self.rng`",
        )

    def resumes(self) -> None:
        agent, middle = self.agent(), self.steps // 2 + self.rounds // 2
        self.play(agent, 0, middle, _LAG)
        with tempfile.TemporaryDirectory() as folder:
            agent.save(Path(folder, "agent"))
            loaded = Agent.load(Path(folder, "agent"))
        _expect(
            self.play(loaded, middle, self.steps, _LAG) == self.play(agent, middle, self.steps, _LAG),
            "all that it has learned must be in fields of its dataclasses that are not transient",
        )

    def represents(self) -> None:
        agent = self.agent()
        self.play(agent, 0, self.steps)
        learner = self.policy.build(Ellipsoid.of(self.dim), np.random.default_rng(0))
        for method, _ in inspect.getmembers(Learner, inspect.isfunction):
            _expect(callable(getattr(learner, method)), f"the field {method!r} hides a method of Learner")
        found = agent.representation
        _expect(agent.stats.rank == found.rank, "the rank differs from one call to the next")
        _expect(found.basis.shape == (self.dim, found.rank), f"the basis has the shape {found.basis.shape}")
        _expect(np.allclose(found.basis.T @ found.basis, np.eye(found.rank)), "BᵀB is not the identity")
        _expect(found.mean.shape == (self.dim,) and np.isfinite(found.mean).all(), "the mean is not a vector")
