"""Rewards that waited in a queue, and what Kafka may refuse or replace."""

import contextlib
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from serving.folders import crashed
from slow import slow

from streamrep import Agent, Recommender
from streamrep.serving.journal.journal import Journal
from streamrep.serving.journal.outbox import Letter
from streamrep.serving.queues.broker import Address, QueueError, broker_for
from streamrep.serving.queues.consumer import Consumer

LEARN = {"type": "learn", "action": [1, 0], "reward": 1}
WAIT = {"reward_timeout": 600, "default_reward": 0}


@contextlib.contextmanager
def after(seconds, folder, url):
    """The folder with its consumer, that much later than now."""
    address = Address.parse(url)
    journal = Journal(folder, clock=lambda: time.time() + seconds)
    with journal, contextlib.closing(broker_for(address)) as broker:
        yield journal, Consumer(journal, broker, address)


@pytest.mark.parametrize("kind", ["recommender", "agent"])
@slow
def test_clicks_that_were_queued_in_time_count_after_a_long_stop(queue, folder, kind):
    start = Recommender(range(300), seed=0, **WAIT) if kind == "recommender" else Agent(2, 0, **WAIT)

    def show(journal, count):
        return (
            journal.recommend("ana", count)
            if kind == "recommender"
            else journal.choose_slate([[1, 0]] * count, count)
        )

    with Journal(folder, start, clock=lambda: time.time() - 700) as journal:
        (old,) = show(journal, 1)
    with Journal(folder) as journal:
        *clicked, _ = show(journal, 251)
    for partition, places in enumerate([clicked[:220], [*clicked[220:], old]]):
        queue.send(
            *({"type": "reward", "id": place.id, "reward": 1} for place in places), partition=partition
        )
    with after(660, folder, queue.url) as (journal, consumer):
        show(journal, 1)  # a request by HTTP comes first
        consumer.run(drain=True)
        stats = journal.stats()
        assert (stats.pending, stats.expired_decisions) == (1, 2)
        with Journal(crashed(folder)) as recovered:
            assert recovered.agent.stats == stats
    events = [
        event for event in queue.read("events") if event["kind"].endswith(("late_reward", "ignored_reward"))
    ]
    assert [event["evidence"]["decision"] for event in events] == [old.id]


def test_a_queued_purchase_is_not_credited_to_a_later_slate(queue, folder, logged):
    Journal(folder, Recommender(["tea"], seed=0, **WAIT)).close()
    queue.send({"type": "feedback", "user": "ana", "item": "tea", "reward": 1})
    with after(660, folder, queue.url) as (journal, consumer):
        journal.recommend("ana")
        consumer.run(drain=True)
        assert (journal.stats().pending, len(logged(folder, "feedback"))) == (1, 1)


def test_beside_http_many_items_come_in_parts(queue, folder, logged):
    Journal(folder, Recommender(seed=0)).close()
    queue.send(
        {"type": "stats"}, *({"type": "add_items", "items": [*range(2_000), last]} for last in ("5", "x"))
    )
    with after(0, folder, queue.url) as (journal, consumer):
        consumer.shared = True
        consumer.run(drain=True)
        assert (len(journal.recommender.items), len(logged(folder, "add_items"))) == (2_001, 5)
    assert (len(queue.read("replies")), len(queue.read("dead_letters"))) == (2, 1)


class Standing:
    """A client of Kafka's with some of its methods replaced."""

    def __init__(self, client, **methods):
        vars(self).update(methods, client=client)

    def __getattr__(self, name):
        return getattr(self.client, name)


def refusing(broker, refusal):
    """Have the broker's producers fail each message for which `refusal` gives a code. Returns those sent."""
    from confluent_kafka import KafkaError

    def producer(real=broker._new_producer):
        client, waiting = real(), []

        def flush():
            batch = [waiting.pop(0) for _ in range(len(waiting))]
            for topic, text, told in batch:
                code = refusal(topic, len(batch))
                sent.extend([text.decode()] * (code is None))
                told(code and KafkaError(code), None)

        return Standing(
            client,
            produce=lambda topic, text, _, on_delivery: waiting.append((topic, text, on_delivery)),
            flush=flush,
        )

    sent = []
    broker._new_producer, broker._producer = producer, producer()
    return sent


def test_a_forbidden_topic_is_named_and_only_what_was_not_delivered_is_sent_again(kafka_queue, consuming):
    forbidden, letters = {"b": 29}, [Letter("a", None, "1"), Letter("b", None, "2")]
    with consuming(kafka_queue.url) as consumer:
        sent = refusing(consumer.broker, lambda topic, _: forbidden.get(topic))
        for _ in range(2):
            with pytest.raises(QueueError, match="the topic b cannot be written"):
                consumer.broker.publish(letters, "batch")
        forbidden.clear()
        consumer.broker.publish(letters, "batch")
    assert sent == ["1", "2"]


def test_each_reply_of_a_batch_that_is_too_large_is_tried_alone(kafka_queue, consuming):
    with consuming(kafka_queue.url) as consumer:
        sent = refusing(consumer.broker, lambda _, together: 18 if together > 1 else None)
        consumer.broker.publish([Letter("a", None, text) for text in "123"], "batch")
    assert sent == ["1", "2", "3"]


def test_a_missing_output_topic_is_named_on_connecting(kafka_queue, consuming):
    from confluent_kafka import KafkaError

    def list_topics(name, _):
        error = KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART) if name.endswith("events") else None
        return SimpleNamespace(topics={name: SimpleNamespace(error=error)})

    with consuming(kafka_queue.url) as consumer:
        consumer.broker._producer = Standing(consumer.broker._producer, list_topics=list_topics)
        with pytest.raises(QueueError, match=r"the topic streamrep\.events cannot be written"):
            consumer.connect()


def test_a_topic_that_was_made_anew_is_read_from_its_start(kafka_queue, consuming, caplog):
    """The mock cluster has no controller and cannot delete a topic, so the ids are given here."""
    from confluent_kafka import Uuid

    def rewards_with(id):
        def list_topics(*arguments):
            cluster = real.list_topics(*arguments)
            cluster.controller_id = next(iter(cluster.brokers))
            return cluster

        (described := Future()).set_result(SimpleNamespace(topic_id=Uuid(1, id)))
        with consuming(kafka_queue.url) as consumer:
            real = consumer.broker._consumer
            consumer.broker._consumer = Standing(real, list_topics=list_topics)
            consumer.broker._admin = SimpleNamespace(
                describe_topics=lambda *_, **__: {"streamrep.commands": described}
            )
            consumer.run(drain=True)
            return consumer.journal.agent.stats.rewards

    kafka_queue.send(LEARN, LEARN)
    kafka_queue.send(LEARN, partition=2)
    assert [rewards_with(id) for id in (1, 1, 2, 2)] == [3, 3, 6, 6]
    assert caplog.text.count("was made anew") == 1
