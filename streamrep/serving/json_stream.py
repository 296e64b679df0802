"""A journal behind JSON Lines: one reply for each request, in order. See docs/research/json-stream.md."""

import codecs
import json
from collections import deque
from collections.abc import Iterator
from io import BufferedIOBase
from typing import BinaryIO

from streamrep.core.errors import InputError
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import answer, decode, parse
from streamrep.storage.decision_log import Record

#: Decoded JSON takes many times the memory of its text.
MAX_LINE = 16_000_000

_CHUNK = 1 << 18
#: Far fewer than the journal keeps keys for, so that whatever a crash leaves unanswered can be retried.
_MAX_UNANSWERED = 1_000


def serve(journal: Journal, requests: BufferedIOBase, replies: BinaryIO, max_line: int = MAX_LINE) -> None:
    """Answer requests until they end. Those that arrive together share one write to the disk."""
    number = 0
    for lines in map(deque, _arrivals(requests, max_line)):
        while lines:
            answers, weight = [], 0
            with journal.batch():
                while lines and weight < _MAX_UNANSWERED:
                    line, number = lines.popleft(), number + 1
                    if isinstance(line, InputError) or line.strip():
                        answers.append(_answer(journal, line, number))
                        decisions = answers[-1].get("decisions")
                        weight += len(decisions) if isinstance(decisions, list) else 1
            replies.write("".join(json.dumps(a, separators=(",", ":")) + "\n" for a in answers).encode())
            replies.flush()


def _arrivals(requests: BufferedIOBase, limit: int) -> Iterator[list[bytes | InputError]]:
    """The whole lines that are there to read. One past the limit is an error, as soon as that is known."""
    too_long = InputError(f"the line is too long; the limit is {limit:,} bytes, and --max-line raises it")
    partial, skipping = bytearray(), False
    while chunk := requests.read1(_CHUNK):
        lines: list[bytes | InputError] = []
        for place, piece in enumerate(chunk.split(b"\n")):
            if place:
                if not skipping:
                    lines.append(bytes(partial))
                partial, skipping = bytearray(), False
            if not skipping:
                partial += piece
                if len(partial) > limit:
                    lines.append(too_long)
                    partial, skipping = bytearray(), True
        yield lines
    yield [bytes(partial)]


def _answer(journal: Journal, line: bytes | InputError, number: int) -> Record:
    echo = {}
    try:
        if isinstance(line, InputError):
            raise line.with_traceback(None)
        request = parse(decode(line.removeprefix(codecs.BOM_UTF8)))
        echo = {} if request.key is None else {"key": request.key}
        return answer(journal, request)
    except InputError as error:
        return {"type": "error", "line": number, "message": str(error)} | echo
