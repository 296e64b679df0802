"""Queues of the tests' own, on loopback: a real Valkey or Redis server, and librdkafka's mock cluster."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest

from streamrep import Agent
from streamrep.serving.journal.journal import Journal
from streamrep.serving.queues.broker import Address, broker_for
from streamrep.serving.queues.consumer import Consumer

_MOCK = """
import sys, confluent_kafka
owner = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
(broker,) = owner.list_topics(timeout=60).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


def _until(condition):
    for _ in range(3_000):
        if found := condition():
            return found
        time.sleep(0.03)
    raise TimeoutError(condition)


def _bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class RedisQueue:
    def __init__(self, program, folder):
        import redis

        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._command = [program, "--bind", "127.0.0.1", "--port", str(port), "--dir", folder]
        self._command += ["--appendonly", "yes", "--requirepass", "se/cret"]
        self.url = f"redis://:se%2Fcret@127.0.0.1:{port}"
        self.client, self._failure = redis.Redis.from_url(self.url, protocol=2), redis.RedisError
        self._start()

    def _start(self):
        def answers():
            with contextlib.suppress(self._failure):
                return self.client.dbsize() >= 0

        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        _until(answers)

    def send(self, *bodies, partition=0):
        with self.client.pipeline() as sending:
            for body in bodies:
                sending.xadd("streamrep.commands", {"json": _bytes(body)})
            sending.execute()

    def read(self, name):
        return [json.loads(fields[b"json"]) for _, fields in self.client.xrange(f"streamrep.{name}")]

    def discard_unread(self):
        self.send(*[{"type": "stats"}] * 7)
        self.client.xtrim("streamrep.commands", 0, approximate=False)

    @contextlib.contextmanager
    def outage(self):
        self.process.kill()
        self.process.wait()
        yield
        self._start()


class KafkaQueue:
    def __init__(self, kafka):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, "-c", _MOCK], text=True, **pipes)
        self.settings = {"bootstrap.servers": self.process.stdout.readline().strip(), "log_level": 0}
        self.url, self._kafka = f"kafka://{self.settings['bootstrap.servers']}", kafka
        self._producer = kafka.Producer(self.settings)
        for name in ("commands", "replies", "events", "dead_letters"):  # which makes it, with 4 partitions
            self._producer.list_topics(f"streamrep.{name}", 60)

    def send(self, *bodies, partition=0):
        for body in bodies:
            self._producer.produce("streamrep.commands", _bytes(body), partition=partition)
        assert not self._producer.flush(60)

    def read(self, name):
        options = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 5}
        consumer = self._kafka.Consumer(self.settings | options | {"enable.auto.commit": False})
        start, found, ends = self._kafka.OFFSET_BEGINNING, [], set()
        consumer.assign([self._kafka.TopicPartition(f"streamrep.{name}", n, start) for n in range(4)])
        while len(ends) < 4:
            if (message := consumer.poll(60)).error():
                ends.add(message.partition())
            else:
                found.append(json.loads(message.value()))
        consumer.close()
        return found

    def discard_unread(self):
        for _ in range(8):  # the mock keeps 5 MB of a partition
            self.send(b" " * 900_000)

    @contextlib.contextmanager
    def outage(self):
        import signal

        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture
def until():
    return _until


@pytest.fixture
def redis_queue(tmp_path_factory):
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if not os.environ.get("STREAMREP_TEST_QUEUES"):
        pytest.importorskip("redis")
        if program is None:
            pytest.skip("neither valkey-server nor redis-server is installed")
    queue = RedisQueue(program, tmp_path_factory.mktemp("redis"))
    yield queue
    queue.process.kill()
    queue.process.wait()


@pytest.fixture
def kafka_queue():
    queue = KafkaQueue(pytest.importorskip("confluent_kafka"))
    yield queue
    queue.process.kill()
    queue.process.communicate()


@pytest.fixture(params=["redis", "kafka"])
def queue(request):
    return request.getfixturevalue(f"{request.param}_queue")


@pytest.fixture
def consuming(tmp_path):
    """A consumer on a folder, which has `journal` and `broker`. With `running`, it runs in a thread."""

    @contextlib.contextmanager
    def start(url, *, running=False):
        address = Address.parse(url)
        with (
            contextlib.closing(broker_for(address)) as broker,
            Journal(tmp_path / "state", Agent(2, 0)) as journal,
        ):
            consumer = Consumer(journal, broker, address)
            consumer.journal, consumer.broker = journal, broker
            consumer.metric = lambda name: next(
                family.samples[0].value for family in consumer.collect() if family.name.endswith(name)
            )
            thread = threading.Thread(target=consumer.run if running else None)
            thread.start()
            try:
                yield consumer
            finally:
                consumer.stop()
                thread.join()

    return start
