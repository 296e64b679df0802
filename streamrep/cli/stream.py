"""`streamrep stream`."""

import sys
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

from typer import Option

from streamrep.cli import queue_options
from streamrep.cli.output import note
from streamrep.core.errors import InputError, StateError


def stream(
    state: Annotated[Path, Option(metavar="DIR", help="The folder of the checkpoint and the decision log.")],
    dim: Annotated[
        int | None, Option(help="The number of features of a candidate, for a new folder.")
    ] = None,
    source: Annotated[
        Path | None, Option("--from", help="Begin a new folder from a saved state, or from another folder.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed and requests give the same decisions.")] = None,
    min_exploration: Annotated[
        float | None, Option(help="Each of K candidates has at least this probability over K. [default: 0]")
    ] = None,
    reward_timeout: Annotated[float | None, Option(help="Seconds after which a decision expires.")] = None,
    default_reward: Annotated[
        float | None, Option(help="What an expired decision earned; without it, nothing is learned.")
    ] = None,
    task_timeout: Annotated[float | None, Option(help="Seconds after which an idle task is evicted.")] = None,
    max_pending: Annotated[
        int | None,
        Option(help="The most decisions that await a reward. [default: 100000; with a timeout, 10000000]"),
    ] = None,
    max_tasks: Annotated[
        int | None, Option(help="The most tasks that are remembered. [default: 100000]")
    ] = None,
    keep_log: Annotated[
        bool | None,
        Option(
            "--keep-log/--no-keep-log",
            help="Keep every decision with its candidates, for replay, or only what a restart needs. "
            "[default: keep-log]",
        ),
    ] = None,
    checkpoint_bytes: Annotated[
        int, Option(help="How much log is written between checkpoints.")
    ] = 16_000_000,
    retention_bytes: Annotated[
        int | None, Option(help="About how much of the log is kept. [default: all]")
    ] = None,
    retention_days: Annotated[
        float | None, Option(help="For about how long the log is kept. [default: for ever]")
    ] = None,
    max_line: Annotated[int, Option(min=1, metavar="BYTES", help="The longest request.")] = 16_000_000,
    queue: queue_options.Queue = None,
    drain: Annotated[bool, Option("--drain", help="Stop once the queue has been read to its end.")] = False,
    metrics: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve the queue's lag and counts to Prometheus.")
    ] = None,
) -> None:
    """Run the agent as a process that speaks JSON Lines and survives a crash.

    Each line on standard input gets one line on standard output, once it is safe on the disk.

    \b
    {"type": "choose", "task": "ana", "candidates": [[1, 0], [0, 1]]}
    {"type": "reward", "id": 0, "reward": 1}
    {"type": "stats"}

    Other types are learn and end_task, and for the state of a recommender, recommend, feedback, add_items
    and retire_items. A restart needs only --state, and any --queue or retention.
    """
    if queue is None and (drain or metrics):
        raise InputError("--drain and --metrics need --queue")
    for name, pipe in (("input", sys.stdin), ("output", sys.stdout)):
        if pipe is None and queue is None:
            raise InputError(f"standard {name} is closed; the stream needs an input and an output")

    from streamrep.serving.journal.journal import folder_of
    from streamrep.serving.json_stream import open_journal, serve

    options = {
        "dim": dim,
        "seed": seed,
        "min_exploration": min_exploration,
        "reward_timeout": reward_timeout,
        "default_reward": default_reward,
        "task_timeout": task_timeout,
        "max_pending": max_pending,
        "max_tasks": max_tasks,
        "keep_log": keep_log,
    }
    settings = {name: value for name, value in options.items() if value is not None}
    retention = {"retention_bytes": retention_bytes, "retention_days": retention_days}
    with ExitStack() as stack:
        consumer_for = None if queue is None else queue_options.prepare(queue, stack)
        journal = stack.enter_context(open_journal(state, source, settings, checkpoint_bytes, **retention))
        stats = journal.agent.stats
        shop = folder_of(journal).target.shop
        size = f"{shop.count:,} items" if shop else f"dim {folder_of(journal).target.agent.dim}"
        ready = (
            f"Ready: {state} has {size}, {stats.decisions:,} decisions, "
            f"{stats.rewards:,} rewards and {stats.pending:,} pending."
        )
        if consumer_for is not None:
            return queue_options.consume(consumer_for(journal), drain, metrics, ready)
        note(ready)
        try:
            serve(journal, cast(BufferedIOBase, sys.stdin.buffer), sys.stdout.buffer, max_line)
        except BrokenPipeError:
            raise StateError(
                "standard output was closed, so the last replies were not read; "
                "send those requests again with their keys"
            ) from None
