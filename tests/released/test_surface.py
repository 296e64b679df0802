"""Nothing that a release offered has gone. surface.py recorded each .txt file here from that release."""

from pathlib import Path

from released.surface import surface

#: Defaults that were changed on purpose. With no exploration, coba's estimates from a log were wrong.
#: `max_pending` is still 100,000, unless that would cut a `reward_timeout` short.
#: A log has only the hash of a `key`, which may name a person.
CHANGED = {
    "log decision: key",
    "streamrep.adapters.coba.CobaLearner(min_exploration=0.0)",
    "streamrep.Agent(max_pending=100000)",
    "streamrep.agent.Agent(max_pending=100000)",
}


def test_every_released_name_parameter_flag_and_key_is_still_there(tmp_path):
    records = Path(__file__).parent.glob("*.txt")
    released = {fact for record in records for fact in record.read_text("utf-8").splitlines()}
    assert "streamrep.Agent.choose takes task in place 2" in released
    gone = released - CHANGED - surface(tmp_path)
    assert not gone, "\n".join(sorted(gone))
