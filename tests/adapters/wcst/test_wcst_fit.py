import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamrep.adapters.wcst.cards import Card, deal
from streamrep.adapters.wcst.fitting import fit
from streamrep.adapters.wcst.game import Form, Game, Response
from streamrep.adapters.wcst.learning_models import Attention, Bayesian
from streamrep.cli.wcst import app


def simulated(model, seed, **parameters):
    game = Game.dealt(Form.FULL, seed)
    model.play(game, parameters, np.random.default_rng(seed))
    return game.trials


def chances(model, answers, **parameters):
    trials = [Response(Card(0, 1, 2), key, 0, 0, right, right) for key, right in answers]
    values = {name: np.array([value]) for name, value in parameters.items()}
    return [chance.item() for chance in model.chances(trials, values)]


def test_bayesian_chances_worked_by_hand():
    # The belief goes from thirds to (0.8, 0.1, 0.1), and after the error to (0.1, 0.45, 0.45).
    found = chances(Bayesian(), [(0, True), (0, False), (1, True), (3, False)], hazard=0.2, lapse=0.2)
    assert found == pytest.approx([0.8 / 3 + 0.05, 0.69, 0.41, 0.05], abs=1e-3)


def test_attention_chances_worked_by_hand():
    # Attention goes from thirds to (4, 1, 1) / 6, and after the error to (2, 1.5, 1.5) / 5.
    answers = [(0, True), (None, False), (0, False), (1, True)]
    found = chances(Attention(), answers, reward=0.5, punishment=0.4, consistency=2, lapse=0)
    assert found == pytest.approx([1 / 3, 16 / 18, 2.25 / 8.5], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (Bayesian(), {"hazard": 0.05, "lapse": 0.25}),
        (Bayesian(), {"hazard": 0.3, "lapse": 0.05}),
        (Attention(), {"reward": 0.7, "punishment": 0.25, "consistency": 1.0, "lapse": 0.1}),
    ],
)
def test_parameters_are_recovered_from_a_long_game(model, truth):
    game = Game(deal(600, 0), Form.PAPER)
    game.stage = 9  # past the sixth category, so that only the deck ends the game
    model.play(game, truth, np.random.default_rng(0))
    assert fit(model, game.trials).means == pytest.approx(truth, abs=0.04, rel=0.3)


def test_the_command_tells_two_kinds_of_player_apart(tmp_path):
    players = {
        "quick": simulated(Bayesian(), 1, hazard=0.2, lapse=0.05),
        "stuck": simulated(Attention(), 1, reward=0.9, punishment=0.1, consistency=2, lapse=0.05),
    }
    players["left"] = players["quick"][:4]
    lines = [
        ",".join(map(str, [name, *(key + 1 for key in (*trial.card, trial.choice))]))
        for name, trials in players.items()
        for trial in trials
    ]
    (tmp_path / "class.csv").write_text("\n".join(["subject,color,shape,number,choice", *lines]))
    result = CliRunner().invoke(app, ["fit", str(tmp_path / "class.csv"), "--json"])
    quick, stuck = json.loads(result.stdout)
    assert (quick["better_model"], stuck["better_model"]) == ("bayesian", "attention")
    assert quick["bayesian_hazard_low"] < 0.2 < quick["bayesian_hazard_high"]
    assert "player left" in result.stderr
    shown = CliRunner().invoke(app, ["fit", str(tmp_path / "class.csv")]).stdout
    assert "Bayesian 1, attention 1, neither 0" in shown
