import pickle

import pytest

from streamrep.serving.shards.shard import Shard


class PlainActors:
    """In place of Ray's actors: plain objects that can crash on cue."""

    def __init__(self, folder, starts, address, **options):
        self.shards = [Shard(folder, n, len(starts), start, **options) for n, start in enumerate(starts)]
        self.crashes = lambda: False

    def call(self, method, arguments):
        results = {}
        for number, given in arguments.items():
            shard = self.shards[number]
            results[number] = getattr(shard, method)(*pickle.loads(pickle.dumps(given)))
            if self.crashes():  # the answer is lost with the process, and the call is sent again
                shard._opened._log.close()
                results[number] = getattr(shard, method)(*given)
        return results

    def start(self, method, arguments):
        results = self.call(method, arguments)
        return lambda: results

    def exchange(self, give, take, *arguments):
        given = self.call(give, dict.fromkeys(range(len(self.shards)), arguments))
        return self.start(take, {shard: [given[n] for n in given if n != shard] for shard in given})

    def stop(self):
        for shard in self.shards:
            shard.close()


@pytest.fixture
def plain_actors(monkeypatch):
    monkeypatch.setattr("streamrep.serving.shards.router.Actors", PlainActors)
