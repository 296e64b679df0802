import contextlib
import errno
import importlib
import sys
import threading

import pytest
from slow import slow

from streamrep import Agent, InputError, StateError
from streamrep.serving.bootstrap import Sources, open_folder
from streamrep.serving.journal import outbox
from streamrep.serving.queues.broker import Address, QueueError, broker_for
from streamrep.serving.queues.consumer import Consumer

CHOOSE = {"type": "choose", "task": "ana", "candidates": [[1, 0], [0, 1]]}
LEARN = {"type": "learn", "action": [1, 0], "reward": 1}


@pytest.fixture
def drain(consuming):
    def run(url):
        with consuming(url) as consumer:
            consumer.run(drain=True)
            return consumer.journal.agent.stats

    return run


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_commands_get_replies_and_events_and_bad_ones_a_reason(queue, drain, tmp_path):
    reward = {"type": "reward", "id": 0, "reward": 1}
    bad = [b"\xff?", b"", reward | {"id": 9, "key": "k"}, {"type": "adopt_model", "model": ""}]
    queue.send(CHOOSE | {"key": 1}, *bad, reward, reward, CHOOSE | {"key": 1})
    stats = drain(queue.url)
    assert (stats.decisions, stats.rewards, stats.ignored_rewards) == (1, 1, 1)
    assert drain(queue.url) == stats
    replies = queue.read("replies")
    assert len({reply["source"] for reply in replies}) == len(replies) == 4
    assert [(r["id"], r["key"]) for r in replies if r["type"] == "decision"] == [(0, 1)] * 2
    assert [event["kind"] for event in queue.read("events")] == ["ignored_reward"]
    dead = sorted(queue.read("dead_letters"), key=lambda letter: letter["message"])
    assert [letter["message"][:12] for letter in dead] == [
        "decision_id:",
        *["invalid JSON"] * 2,
        "type must be",
    ]
    assert dead[0]["key"] == "k"
    assert {letter["body"] for letter in dead[1:3]} == {"", "\\xff?"}
    assert not (tmp_path / "state" / "outbox").exists()


def test_lag_counts_what_is_not_yet_read(queue, consuming):
    queue.send(*[LEARN] * 250)
    queue.send(*[LEARN] * 50, partition=3)
    with consuming(queue.url) as consumer:
        consumer.connect()
        assert consumer.metric("lag") == 300
        consumer.run(drain=True)
        assert (consumer.metric("lag"), consumer.metric("messages")) == (0, 300)
    queue.send(*[LEARN] * 5)
    with consuming(queue.url) as consumer:
        consumer.connect()
        assert (consumer.metric("lag"), consumer.metric("lost")) == (5, 0)


@slow
def test_replies_that_were_not_published_are_after_a_restart(queue, consuming, drain):
    queue.send(CHOOSE, b"?")
    with consuming(queue.url) as consumer:
        consumer.broker.publish = raising(QueueError("gone"))
        with pytest.raises(QueueError):
            consumer.run(drain=True)
    assert queue.read("replies") == []
    assert drain(queue.url).decisions == 1
    assert (len(queue.read("replies")), len(queue.read("dead_letters"))) == (1, 1)


def test_a_batch_that_was_not_stored_is_not_published(queue, consuming, drain, monkeypatch):
    def write_and_fail(*arguments):
        write(*arguments)
        raise OSError(errno.ENOSPC, "full")

    queue.send(CHOOSE)
    write = outbox.write_atomically
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "write_atomically", write_and_fail)
        with pytest.raises(OSError, match="full"):
            drain(queue.url)
    assert drain(queue.url).decisions == 1
    assert len(queue.read("replies")) == 1


def test_a_message_that_breaks_the_model_is_not_tried_for_ever(kafka_queue, drain, monkeypatch):
    monkeypatch.setattr(Agent, "learn", raising(ZeroDivisionError()))
    kafka_queue.send(CHOOSE, LEARN, CHOOSE, LEARN, CHOOSE)
    for offset in (1, 3):
        with pytest.raises(StateError, match=f"commands:0:{offset} failed with ZeroDivisionError"):
            drain(kafka_queue.url)
    assert drain(kafka_queue.url).decisions == 3
    assert ["ZeroDivisionError" in letter["message"] for letter in kafka_queue.read("dead_letters")] == [
        True
    ] * 2


@slow
def test_it_goes_on_after_an_outage(queue, consuming, until, monkeypatch, caplog):
    client = importlib.import_module(f"streamrep.serving.queues.{Address.parse(queue.url).scheme}")
    monkeypatch.setattr(client, "TIMEOUT", 1.0)
    monkeypatch.setattr(client, "_SURVEY", 0.2)
    with consuming(queue.url, running=True) as consumer:
        queue.send(*[CHOOSE] * 3)
        until(lambda: len(queue.read("replies")) == 3)
        with queue.outage():
            until(lambda: not consumer.metric("connected"))
        queue.send(*[CHOOSE] * 2)
        until(lambda: len({reply["id"] for reply in queue.read("replies")}) == 5)
        assert consumer.journal.agent.stats.decisions == 5
    assert "is being tried again" in caplog.text
    assert "cret" not in caplog.text


def test_it_stops_while_kafka_is_away(kafka_queue, consuming, monkeypatch):
    kafka_queue.send(LEARN)
    with contextlib.ExitStack() as stack:
        stack.enter_context(consuming(kafka_queue.url)).run(drain=True)
        monkeypatch.setattr("streamrep.serving.queues.kafka.TIMEOUT", 0.2)
        with kafka_queue.outage():
            closing = threading.Thread(target=stack.close)
            closing.start()
            closing.join(30)
            assert not closing.is_alive()


def test_messages_that_the_server_deleted_unread_are_reported(queue, consuming, drain, caplog):
    queue.send(LEARN)
    drain(queue.url)
    queue.discard_unread()
    queue.send(LEARN)
    with consuming(queue.url) as consumer:
        consumer.run(drain=True)
        assert consumer.journal.agent.stats.rewards == 2
        assert consumer.metric("lost") + consumer.metric("dead_letters") == (8 if "kafka" in queue.url else 7)
    assert "deleted before they were read" in caplog.text


def test_a_queue_that_was_made_anew_is_not_read_from_its_middle(queue, consuming):
    queue.send(LEARN)
    with consuming(queue.url) as consumer:
        consumer.journal.commit({"kafka:streamrep.commands:0": 5, "redis:streamrep.commands": f"{2**60}-0"})
        with pytest.raises(QueueError, match="ends at"):
            consumer.run(drain=True)


def test_a_folder_that_takes_over_goes_on_from_the_same_message(kafka_queue, consuming, tmp_path):
    kafka_queue.send(CHOOSE)
    with consuming(kafka_queue.url) as old:
        old.broker.publish = raising(QueueError("gone"))
        with pytest.raises(QueueError):
            old.run(drain=True)
    kafka_queue.send(CHOOSE)
    broker = broker_for(old.address)
    with open_folder(
        tmp_path / "new",
        Sources(source=tmp_path / "state"),
        {"max_tasks": 9} | {"checkpoint_bytes": 10**6},
        False,
    ) as journal:
        Consumer(journal, broker, old.address).run(drain=True)
    broker.close()
    assert [reply["id"] for reply in kafka_queue.read("replies")] == [0, 1]


@slow
def test_a_rebalance_of_its_group_changes_nothing(kafka_queue, consuming, until):
    from confluent_kafka import Consumer

    def send_round(total):
        for partition in range(4):
            kafka_queue.send(LEARN, partition=partition)
        until(lambda: consumer.metric("messages") >= total)

    with consuming(kafka_queue.url, running=True) as consumer:
        send_round(4)
        other = Consumer(kafka_queue.settings | {"group.id": "streamrep"})
        other.subscribe(["streamrep.commands"])
        until(lambda: (other.poll(0), other.assignment())[1])
        send_round(8)
        other.close()
        send_round(12)
        assert consumer.journal.agent.stats.rewards == 12


def test_a_reply_too_large_for_kafka_holds_up_no_other(kafka_queue, drain):
    kafka_queue.send(CHOOSE | {"candidates": [[1, 0]] * 200, "size": 200}, CHOOSE)
    drain(f"{kafka_queue.url}?message.max.bytes=4000")
    notice, reply = sorted(kafka_queue.read("replies"), key=lambda reply: reply["source"])
    assert (notice["message"], notice["source"]) == ("too large for the queue", "streamrep.commands:0:0")
    assert reply["id"] == 200


def test_redis_gets_a_batch_once_though_its_answer_was_lost(redis_queue, consuming, drain):
    def publish_unheard(*batch):
        publish(*batch)
        raise QueueError("timed out")

    redis_queue.send(CHOOSE)
    redis_queue.client.xadd("streamrep.commands", {"type": "reward", "id": 0})
    with consuming(redis_queue.url) as consumer:
        publish, consumer.broker.publish = consumer.broker.publish, publish_unheard
        with pytest.raises(QueueError):
            consumer.run(drain=True)
    drain(redis_queue.url)
    assert len(redis_queue.read("replies")) == 1
    (dead,) = redis_queue.read("dead_letters")
    assert (dead["body"], "one field" in dead["message"]) == ('{"type":"reward","id":"0"}', True)


def test_replies_wait_while_their_key_holds_something_else(redis_queue, drain):
    redis_queue.client.set("streamrep.replies", 1)
    redis_queue.send(CHOOSE)
    with pytest.raises(QueueError, match="other than a stream"):
        drain(redis_queue.url)
    redis_queue.client.delete("streamrep.replies")
    assert (drain(redis_queue.url).decisions, len(redis_queue.read("replies"))) == (1, 1)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("127.0.0.1:1", "must be a URL"),
        ("redis://:secret@", "must be a URL"),
        ("redis://:secret@127.0.0.1:1/orders", "database's number"),
        ("redis://:secret/x@127.0.0.1:1", "as in a URL"),
        ("redis://127.0.0.1:1?stream=a", "no option 'stream'"),
        ("redis://127.0.0.1:1?maxlen=0", "positive"),
        ("redis://127.0.0.1:1?commands", "NAME=VALUE"),
        ("redis://127.0.0.1:1?commands=a&replies=a", "name of its own"),
        ("kafka://127.0.0.1:1?dead_letters=", "need a name"),
        ("kafka://127.0.0.1:1/orders", "commands=TOPIC"),
        ("kafka://127.0.0.1:1?acks=0", "cannot be changed"),
        ("kafka://127.0.0.1:1?topik=a", "No such configuration property"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, message):
    pytest.importorskip("redis" if "redis" in url else "confluent_kafka")
    with pytest.raises(InputError, match=message) as refusal:
        broker_for(Address.parse(url))
    assert "secret" not in str(refusal.value)


def test_a_missing_client_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(InputError, match="`kafka` extra"):
        broker_for(Address.parse("kafka://127.0.0.1:1"))
