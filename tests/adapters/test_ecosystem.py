"""The river and coba adapters, in those libraries' own loops."""

import pickle
import random
import statistics

import pytest
from river import bandit
from slow import slow

from streamrep import InputError
from streamrep.adapters.coba import CobaLearner

ARMS = ["a", "b", "c"]


def history(count, best, **fixed):
    """A uniform log in which only the arm `best(context)` pays."""
    rng = random.Random(0)
    for _ in range(count):
        context = {"x": rng.choice([-1.0, 1.0]), "who": rng.choice(ARMS)} | fixed
        arm = rng.choice(ARMS)
        yield ARMS, context, arm, rng.random() < (0.9 if arm == best(context) else 0.1)


@pytest.fixture
def river_policy():
    from streamrep.adapters.river import RiverPolicy

    return RiverPolicy


@pytest.mark.parametrize(
    ("user", "best"),
    [(None, lambda context: "a" if context["x"] > 0 else "c"), ("who", lambda context: context["who"])],
    ids=["context", "users"],
)
def test_river_evaluates_the_policy_offline(river_policy, user, best):
    policy = river_policy(user=user, seed=0)
    assert isinstance(policy, bandit.base.ContextualPolicy)
    total, used = bandit.evaluate_offline(policy, history(1500, best))
    assert used == policy.agent.stats.rewards
    assert total.get() / used > 0.72  # no policy that ignores the context passes 0.5
    assert policy.agent.stats.tasks == (3 if user else 0)


def test_river_clones_and_pickles_the_policy(river_policy):
    policy = river_policy(min_exploration=0.5, seed=3)
    policy.update("a", None, 1)
    twin, fresh = pickle.loads(pickle.dumps(policy)), policy.clone()
    assert [twin.pull(ARMS) for _ in range(30)] == [policy.pull(ARMS) for _ in range(30)]
    assert (fresh.min_exploration, fresh.agent.stats.rewards, policy.ranking) == (0.5, 0, ["a"])


@pytest.mark.parametrize(
    "collect", [set, frozenset, tuple, dict.fromkeys, lambda arms: dict.fromkeys(arms).keys()]
)
def test_river_takes_any_collection_of_arms(river_policy, collect):
    listed, other = river_policy(seed=0), river_policy(seed=0)
    assert [other.pull(collect(ARMS)) for _ in range(20)] == [listed.pull(ARMS) for _ in range(20)]


@pytest.fixture
def coba():
    return pytest.importorskip("coba")


def late_rewards(coba, environments, learners, evaluator=None):
    experiment = coba.Experiment(environments, learners, evaluator or coba.SequentialCB())
    result = experiment.run(processes=1, quiet=True)
    rows = list(zip(*result.interactions[["learner_id", "index", "reward"]], strict=True))
    last = max(index for _, index, _ in rows)
    halves = [
        [r for owner, index, r in rows if owner == n and index > last / 2] for n in range(len(learners))
    ]
    return [sum(half) / len(half) for half in halves]


@pytest.mark.parametrize("action_features", [0, 3])
def test_coba_runs_the_learner_in_an_experiment(coba, action_features):
    environments = coba.Environments.from_linear_synthetic(400, 5, 3, action_features, seed=1)
    best = [max(map(row["rewards"], row["actions"])) for row in environments[0].read()][200:]
    ours, chance = late_rewards(coba, environments, [CobaLearner(seed=0), coba.RandomLearner()])
    assert ours - chance > 0.7 * (sum(best) / len(best) - chance)


def test_coba_batches_and_logged_data(coba):
    environments = coba.Environments.from_linear_synthetic(400, 4, 2, 2, seed=1)
    for source, evaluator in [
        (environments.batch(4), None),
        (environments.logged(coba.RandomLearner()), coba.SequentialCB(["reward"], "off", "ips")),
    ]:
        learner = CobaLearner(seed=0)
        assert len(list((evaluator or coba.SequentialCB()).evaluate(source[0], learner))) in (100, 400)
        assert learner.agent.stats.rewards == 400


@slow
def test_a_log_of_the_learner_values_another_policy(coba):
    truths, estimates = [], []
    for seed in range(3):
        environments = coba.Environments.from_linear_synthetic(600, 4, 2, 2, seed=seed)
        truths += [row["rewards"](action) for row in environments[0].read() for action in row["actions"]]
        log = environments.logged(CobaLearner(seed=seed))[0]
        rows = coba.SequentialCB(["reward"], None, "ips").evaluate(log, coba.RandomLearner())
        estimates += [row["reward"] for row in rows]
    assert statistics.fmean(estimates) == pytest.approx(statistics.fmean(truths), abs=0.1)


def test_probabilities_are_true():
    learner = CobaLearner(min_exploration=0.3, seed=0)
    for arm in ARMS * 2:
        learner.learn(None, arm, float(arm == "a") / 10)
    choices = [learner.predict(None, ARMS) for _ in range(600)]
    for arm in ARMS:
        assert sum(1 / chance for choice, chance in choices if choice == arm) / 600 == pytest.approx(
            1, abs=0.3
        )


def test_scores_are_probabilities():
    learner = CobaLearner(min_exploration=0.3, seed=0)
    for _ in range(60):
        for arm in (1, 2, 3):
            learner.learn(None, float(arm), float(arm == 2))
    assert [learner.score(None, [1, 2, 3], arm) for arm in (1, 2, 3, 4)] == pytest.approx([0.1, 0.8, 0.1, 0])


def test_arms_learn_an_effect_of_the_context_that_is_not_linear():
    learner, rng, hits = CobaLearner(min_exploration=0.1, seed=0), random.Random(0), []
    for _ in range(700):
        x, y = rng.gauss(), rng.gauss()
        arm, chance = learner.predict([x, y], ["same", "opposite"])
        assert chance in (pytest.approx(0.05), pytest.approx(0.95))
        hits.append((arm == "same") == (x * y > 0))
        learner.learn([x, y], arm, float(hits[-1]))
    assert statistics.fmean(hits[-300:]) > 0.75  # a linear model gets a half
    twin = pickle.loads(pickle.dumps(learner))
    assert [
        twin.score([1, -1], ["same", "opposite"], arm) for arm in ("same", "opposite", "other")
    ] == pytest.approx([0.05, 0.95, 0])


def test_features_past_the_room_share_columns():
    learner = CobaLearner(dim=4, seed=0)
    for number in range(30):
        context = {"city": f"c{number}", "tags": ["x", None, 2]}
        learner.learn(context, learner.predict(context, ARMS)[0], 1.0)
    assert (learner.agent.stats.rewards, len(learner._named._model._encoder.columns)) == (30, 4)


@pytest.mark.parametrize(
    ("context", "actions", "message"),
    [
        ({"who": 1, "x": float("nan")}, ARMS, "feature 'x'"),
        ({}, ARMS, "no 'who'"),
        ({"who": 1}, [], "actions"),
    ],
)
def test_bad_input_is_named(context, actions, message):
    with pytest.raises(InputError, match=message):
        CobaLearner(user="who").predict(context, actions)
