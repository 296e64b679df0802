"""What every policy must do."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from policy_table import DIM, POLICIES, ROUNDS, THETAS, agent_for, play, takes_candidates
from slow import slow

from streamrep import InputError, policies
from streamrep.experiments import check_policy

every_policy = pytest.mark.parametrize("name", POLICIES)


def test_the_table_holds_every_policy():
    assert {type(policy).__name__ for policy in POLICIES.values()} == set(policies.__all__)


@slow
@every_policy
def test_it_passes_the_public_check(name):
    check_policy(POLICIES[name], DIM, ROUNDS)


@pytest.mark.parametrize("name", [name for name in POLICIES if name != "random" and "pooled" not in name])
def test_it_earns_more_than_chance(name):
    played = np.array([row[3:] for row in play(agent_for(name), name, 0, 20 * ROUNDS)])
    earned = np.einsum("ntd,nd->nt", played.reshape(20, ROUNDS, DIM), THETAS[:20])
    assert earned[10:, -10:].mean() > 0.3


@every_policy
def test_candidates_are_served_or_refused_by_name(name):
    agent, rows = agent_for(name), np.eye(DIM)
    if takes_candidates(name):
        decision = agent.choose(rows)
        assert decision.action.tolist() == rows[decision.index].tolist()
        assert 0 < decision.propensity <= 1
    else:
        with pytest.raises(InputError, match="candidates"):
            agent.choose(rows)


@slow
@every_policy
def test_a_copy_taken_at_any_step_goes_on_identically(name):
    agent, expected, copies = agent_for(name), [], {}
    for start in range(0, 700, 50):
        copies[start] = copy.deepcopy(agent)
        expected += play(agent, name, start, start + 50)
    for start, twin in list(copies.items())[:-2]:
        assert play(twin, name, start, start + 150) == expected[start : start + 150]


RESUME = """
import json, sys
from policy_table import POLICIES, Agent, play
agents = {name: Agent.load(f"{sys.argv[1]}/{name}") for name in POLICIES}
print(json.dumps({name: play(agent, name, 330, 1_330, 20) for name, agent in agents.items()}))
"""


@slow
def test_every_policy_resumes_in_another_process_with_rewards_pending(tmp_path):
    expected = {}
    for name in POLICIES:
        agent = agent_for(name)
        play(agent, name, 0, 330, lag=20)
        assert agent.stats.pending == 20
        agent.save(tmp_path / name)
        expected[name] = [list(row) for row in play(agent, name, 330, 1_330, lag=20)]
    script = f"import sys; sys.path[:0] = {[str(Path(__file__).parents[1]), *sys.path]!r}\n{RESUME}"
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True)
    assert json.loads(done.stdout) == expected
