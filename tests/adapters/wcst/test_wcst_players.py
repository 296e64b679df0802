import numpy as np
import pytest
from slow import slow

from streamrep.adapters.wcst.cards import Card
from streamrep.adapters.wcst.figure import rewards, rewards_of
from streamrep.adapters.wcst.game import Form, Game
from streamrep.adapters.wcst.players import Kind
from streamrep.adapters.wcst.players.base import moves
from streamrep.detectors.representation import RepresentationSwitch

CARD = Card(0, 1, 2)  # key r is right under rule r


def mean_score(kind, seeds, noise=0.0):
    return rewards_of(kind, seeds, noise).sum(axis=1).mean()


@slow
def test_bayesian_player_averages_93_over_1000_seeds():
    assert mean_score(Kind.BAYESIAN, 1000) >= 93


def test_bayesian_player_copes_with_noise_better_than_trial_and_error():
    assert mean_score(Kind.BAYESIAN, 60, 0.1) > mean_score(Kind.ORLT, 60, 0.1) + 4


def test_figure_ranks_the_players_as_the_paper_does():
    earned = rewards(30)
    assert {(array.shape, *np.unique(array)) for array in earned.values()} == {((30, 100), 0, 1)}
    mean = {name: array.sum() / 30 for name, array in earned.items()}
    assert mean["ORLT variant"] > 90 > 50 > mean["deep Q"] > mean["tabular Q"] > mean["random"] > 22


@pytest.mark.parametrize("kind", [Kind.BAYESIAN, Kind.ORLT])
def test_players_cannot_foresee_a_switch(kind):
    for seed in range(10):
        played = list(moves(kind.build(seed), Game.dealt(Form.PAPER, seed, unambiguous=True)))
        assert not any(played[place].trial.correct for place in (20, 40, 60, 80))
        assert sum(not move.trial.correct for move in played) <= 10
        switches = [
            (place // 20, m.dropped, m.found) for place, m in enumerate(played) if m.dropped is not None
        ]
        assert switches == [(1, 0, 1), (2, 1, 2), (3, 2, 0), (4, 0, 1)]


@pytest.mark.parametrize("kind", list(Kind))
def test_a_seed_repeats_a_game(kind):
    assert np.array_equal(rewards_of(kind, 2, 0.1), rewards_of(kind, 2, 0.1))


@pytest.mark.parametrize("kind", [Kind.DEEP_Q, Kind.TABULAR_Q])
def test_q_learners_learn_a_rule_that_stays(kind):
    player, right = kind.build(0), []
    for card in Game.dealt(Form.FULL, 0).deck * 6:
        choice = player.choose(card)
        right.append(choice == card.shape)
        player.learn(card, choice, right[-1])
    assert np.mean(right[-128:]) > 0.8


@pytest.mark.parametrize(("history", "stays"), [([True] * 40, False), (([True] * 5 + [False]) * 8, True)])
def test_one_wrong_overturns_a_rule_only_where_feedback_has_been_true(history, stays):
    player = Kind.BAYESIAN.build(0)
    for right in [*history, True, True, True, False]:
        player.learn(CARD, 0, right)
    assert (player.choose(CARD) == 0) == stays


def test_no_representation_is_announced_while_two_are_tied():
    test = RepresentationSwitch.over(3, hazard=0.02, confidence=0.9)
    assert test.belief() == pytest.approx([1 / 3] * 3, abs=0.01)
    assert test.update(np.log([1, 1e-6, 1e-6])) == 0
    assert test.update(np.log([1e-6, 1, 1])) is None
    assert test.belief() == pytest.approx([0, 0.5, 0.5], abs=0.02)
    assert test.update(np.log([1, 1e-6, 1])) == 2
