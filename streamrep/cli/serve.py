"""`streamrep serve`."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamrep.cli import queue_options, table_options
from streamrep.cli.policy_options import parse_settings
from streamrep.cli.setting_options import given, with_settings
from streamrep.core.errors import InputError
from streamrep.core.settings_table import SERVICE_DEFAULTS

if TYPE_CHECKING:
    from streamrep.adapters.shop_visitors import Demo
    from streamrep.serving.bootstrap import Sources
    from streamrep.serving.http.access import Access
    from streamrep.serving.http.channel import Channel
    from streamrep.serving.request_methods import Calls


@with_settings(SERVICE_DEFAULTS)
def serve(
    state: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of the checkpoint and the decision log.")
    ] = None,
    demo: Annotated[bool, Option("--demo", help="Serve a generated shop to simulated visitors.")] = False,
    host: Annotated[str, Option(help="Any but a loopback address needs STREAMREP_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65_535, metavar="N", help="0 takes a free one.")] = 8000,
    items: Annotated[Path | None, Option(help="Items and their attributes.", metavar="FILE")] = None,
    history: Annotated[Path | None, Option(help="Past orders, clicks or ratings.", metavar="FILE")] = None,
    users: Annotated[Path | None, Option(help="Users and their attributes.", metavar="FILE")] = None,
    source: Annotated[
        Path | None, Option("--from", help="A saved state, or another folder.", metavar="FILE")
    ] = None,
    text: Annotated[
        list[str] | None, Option(help="A column of the items that is running text.", metavar="COLUMN")
    ] = None,
    embed: Annotated[bool, Option("--embed", help="Add sentence embeddings of the text.")] = False,
    columns: table_options.Columns = None,
    date_format: table_options.DateFormat = None,
    encoding: table_options.Encoding = None,
    reward: Annotated[
        list[str] | None,
        Option(help="A kind of reward, as in purchase=20. Repeat it for more.", metavar="KIND=WORTH"),
    ] = None,
    ratings: Annotated[
        bool, Option("--ratings", help="Learn nothing from an impression with no reward, as suits stars.")
    ] = False,
    holdout: Annotated[
        float | None,
        Option(help="Give this share of users the trending list; 0 ends that.", metavar="SHARE"),
    ] = None,
    queue: queue_options.Queue = None,
    shards: Annotated[
        int | None, Option(help="Spread a new folder's users over this many Ray actors.", metavar="N")
    ] = None,
    ray: Annotated[
        str | None,
        Option(help="The shards' cluster. [default: a private local one]", metavar="ADDRESS"),
    ] = None,
    access_log: Annotated[bool, Option("--access-log", help="Log a line for each request.")] = False,
    **options: Any,
) -> None:
    """Serve recommendations over HTTP, with a dashboard. A reply is sent once its request is on the disk.

    \b
    streamrep serve --state shop --items items.csv --history orders.csv
    curl 127.0.0.1:8000/v1/recommend -d '{"user": "ana", "k": 3}'

    A restart needs only --state. With STREAMREP_API_KEY set, each request must carry that key, or
    STREAMREP_SITE_KEY or STREAMREP_VIEWER_KEY, which allow less.
    """
    from streamrep.serving.http.access import Access

    _on_signal(partial(sys.exit, 0))  # the state is closed on the way out
    access = Access(host, os.environ)
    if state is None and not demo:
        raise InputError("give --state DIR, the folder that is to keep the service's state, or try --demo")
    if ratings and (reward or options["default_reward"] is not None):
        raise InputError("--ratings goes with neither --reward nor --default-reward")

    from streamrep.adapters import shop_visitors as demos
    from streamrep.recommender.warm_up import warm_up
    from streamrep.serving import backends, bootstrap
    from streamrep.serving.commands.experiments import SetHoldout
    from streamrep.serving.http import json_logging, process, server
    from streamrep.serving.http.request_queue import RequestQueue
    from streamrep.serving.journal.folder import has_state
    from streamrep.serving.queues.publishing import Publishing
    from streamrep.serving.shards.shard import count_in
    from streamrep.serving.source_files import SourceFiles

    settings = given(options) | ({"default_reward": None} if ratings else {})
    kinds = parse_settings(reward) or None
    reading = (
        table_options.options(columns, date_format, encoding) if columns or date_format or encoding else None
    )
    sources = bootstrap.Sources(items, history, users, source, text or (), embed, reading, kinds)
    json_logging.log_as_json(access_log)
    visitors = demos.Demo(settings) if demo else None
    with ExitStack() as stack:
        with server.reserve(host, port) as listener:
            channel = stack.enter_context(process.forked(partial(_serve_http, listener, access, visitors)))
        consumer_for = None if queue is None else queue_options.prepare(queue, stack)
        folder = state or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamrep-")))
        backend: backends.Backend
        files = SourceFiles(folder, {"items": items, "users": users, "history": history})
        changed = files.changed() if has_state(folder) or count_in(folder) else {}
        if shards is not None or ray is not None or count_in(folder):
            if demo:
                raise InputError("--demo does not run on shards")
            model: Any = stack.enter_context(
                sharded := bootstrap.open_shards(
                    folder, sources, settings, shards=shards, address=ray, queued=bool(queue)
                )
            )
            backend = backends.ShardsBackend(sharded)
        else:
            if demo and any(sources):
                raise InputError("--demo has its own items, users and kinds of reward")
            if visitors is not None:
                journal = visitors.open(folder)
            else:
                journal = bootstrap.open_folder(folder, sources, settings, queued=bool(queue))
            model, backend = stack.enter_context(journal), backends.JournalBackend(journal)
            warm_up()
        if changed:
            _import(model, changed, sources)
        files.note_read()
        if holdout is not None:
            model.run(SetHoldout.of(holdout))
        if consumer_for is not None:
            backend = Publishing(backend, consumer_for(model))
        requests = RequestQueue(backend, channel)
        _on_signal(requests.stop)
        _shorten_pauses()
        if isinstance(backend, Publishing):
            stack.enter_context(backend.consuming(requests.stop))
        requests.run()


def _serve_http(
    listener: socket.socket, access: "Access", visitors: "Demo | None", channel: "Channel"
) -> None:
    from streamrep.serving.http import server

    _shorten_pauses()
    background = [] if visitors is None else [partial(visitors.visit, listener, access)]
    ready = partial(print, f"Serving on {server.address_of(listener)}", flush=True)
    notices = () if visitors is None else visitors.notices
    server.run(channel, listener, access, background, ready, notices, lost=partial(os._exit, 0))


def _on_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: action())


def _shorten_pauses() -> None:
    sys.setswitchinterval(0.001)  # or a busy thread would hold up each step of a reply
    gc.freeze()  # or the collector would walk the whole state, with every request waiting
    gc.set_threshold(700, 10, 1_000)  # or it would walk a long reply again and again as that is built


def _import(model: "Calls", changed: dict[str, Path], sources: "Sources") -> None:
    """As `streamrep import` does without `--sync`."""
    from streamrep.adapters import service_import
    from streamrep.adapters.local_client import LocalClient

    items, users, history = map(changed.get, ("items", "users", "history"))
    plan = service_import.plan(client := LocalClient(model), items, users, history, sources.table_options())
    learned = service_import.apply(client, plan, lambda _: None)
    logging.getLogger("streamrep.serve").info(
        "imported what had changed in %s",
        ", ".join(map(str, changed.values())),
        extra={"items": len(plan.items), "users": len(plan.users), "rows": learned},
    )
