"""The server's own process, in which HTTP takes none of the model's time.

It is forked before the state is loaded, so it holds none of that. It takes its orders from the model's
process and from no signal, and it ends at once if that process is killed.
"""

import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

from streamrep.core.errors import InputError, StateError
from streamrep.serving.http.channel import Channel, pair
from streamrep.storage.forking import fork


@contextmanager
def forked(serve: Callable[[Channel], None]) -> Iterator[Channel]:
    """Run `serve` in a child, and give the other ends of its channel. Leaving the block waits for it."""
    (ours, theirs), (refusals, refusing) = pair(), os.pipe()
    if not (child := fork()):
        ours.close()
        _run(serve, theirs, refusing)
    theirs.close()
    os.close(refusing)
    try:
        with closing(ours):
            yield ours
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with open(refusals, "rb") as pipe:
            refusal = pipe.read().decode()
    if refusal:
        raise InputError(refusal)
    if status:
        how = f"was killed by signal {-status}" if status < 0 else "failed"
        raise StateError(f"the process that serves HTTP {how}; a restart has all that was answered")


def _run(serve: Callable[[Channel], None], channel: Channel, refusing: int) -> NoReturn:
    """The message of an `InputError` goes to that descriptor, for the parent to raise."""
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        serve(channel)
        os._exit(0)
    except InputError as error:
        os.write(refusing, str(error).encode())
    except Exception:
        logging.getLogger("streamrep.serve").critical("the server failed", exc_info=True)
    finally:
        os._exit(1)
