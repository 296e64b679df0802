"""`streamrep stream`."""

import sys
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from streamrep.cli import queue_options
from streamrep.cli.output import note
from streamrep.cli.setting_options import given, with_settings
from streamrep.core.errors import InputError, StateError


@with_settings({})
def stream(
    state: Annotated[Path, Option(metavar="DIR", help="The folder of the checkpoint and the decision log.")],
    dim: Annotated[
        int | None, Option(help="The number of features of a candidate, for a new folder.")
    ] = None,
    source: Annotated[
        Path | None, Option("--from", help="Begin a new folder from a saved state, or from another folder.")
    ] = None,
    keep_log: Annotated[
        bool | None,
        Option(
            "--keep-log/--no-keep-log",
            help="Keep every decision with its candidates, for replay, or only what a restart needs. "
            "[default: keep-log]",
        ),
    ] = None,
    max_line: Annotated[int, Option(min=1, metavar="BYTES", help="The longest request.")] = 16_000_000,
    queue: queue_options.Queue = None,
    drain: Annotated[bool, Option("--drain", help="Stop once the queue has been read to its end.")] = False,
    metrics: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve the queue's lag and counts to Prometheus.")
    ] = None,
    **options: Any,
) -> None:
    """Run the agent as a process that speaks JSON Lines and survives a crash.

    Each line on standard input gets one line on standard output, once it is safe on the disk.

    \b
    {"type": "choose", "task": "ana", "candidates": [[1, 0], [0, 1]]}
    {"type": "reward", "id": 0, "reward": 1}
    {"type": "stats"}

    Other types are learn and end_task, and for the state of a recommender, recommend, feedback, add_items
    and retire_items. A restart needs only --state, and any --queue.
    """
    if queue is None and (drain or metrics):
        raise InputError("--drain and --metrics need --queue")
    for name, pipe in (("input", sys.stdin), ("output", sys.stdout)):
        if pipe is None and queue is None:
            raise InputError(f"standard {name} is closed; the stream needs an input and an output")

    from streamrep.serving.bootstrap import Sources, open_folder
    from streamrep.serving.journal.journal import folder_of
    from streamrep.serving.json_stream import serve

    settings = given(options | {"dim": dim, "keep_log": keep_log})
    with ExitStack() as stack:
        consumer_for = None if queue is None else queue_options.prepare(queue, stack)
        journal = stack.enter_context(
            open_folder(state, Sources(source=source), settings, for_site=False, queued=queue is not None)
        )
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
