"""Work on a snapshot of this process while it goes on, as Redis does to save.

A forked child sees memory as it was at the fork, and the system copies a page only when one of the two writes
to it. So the parent waits for its page tables to be copied, whatever the size and the form of its state.
"""

import gc
import os
import pickle
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn


def fork() -> int:
    """`os.fork`, without its warning that other threads are left behind and their locks copied."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def in_child(work: Callable[[], Any]) -> Callable[[], Any]:
    """Begin `work` in a child, and give a function that waits for its result, which comes as a pickle.

    The child has no other thread, so `work` must take no lock and use no open file. It may be killed at any
    moment, and it dies with its parent. Any failure of it is raised as `OSError`.
    """
    import socket

    ours, theirs = socket.socketpair()
    with theirs:
        try:
            child = fork()
        except OSError:
            ours.close()
            raise
        if not child:
            _serve(work, theirs.fileno())

    def result() -> Any:
        done, value = False, ["the process that was working on it was killed, perhaps for lack of memory"]
        with ours, ours.makefile("rb") as stream, suppress(EOFError, pickle.UnpicklingError):
            done, value = pickle.load(stream)
        with suppress(ChildProcessError):  # the program may collect its children itself
            os.waitpid(child, 0)
        if not done:
            raise OSError(*value)
        return value

    return result


def _serve(work: Callable[[], Any], line: int) -> NoReturn:
    try:
        gc.disable()  # it would write to every page, and might run the parent's finalizers
        os.nice(5)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM):  # a parent that stops cleanly waits for the result
            signal.signal(number, signal.SIG_IGN)
        # A socket or pipe that stayed open here would not close when the parent closed it.
        blank = os.open(os.devnull, os.O_RDWR)
        for descriptor in set(map(int, os.listdir("/dev/fd"))) - {line, blank}:
            os.dup2(blank, descriptor)
        threading.Thread(target=_die_with_parent, args=(line,), daemon=True).start()
        try:
            answer = True, work()
        except OSError as error:
            answer = False, [error.errno, error.strerror, error.filename] if error.errno else [str(error)]
        except Exception as error:
            answer = False, [str(error) or type(error).__name__]
        with open(line, "wb", closefd=False) as stream:
            pickle.dump(answer, stream)
    finally:
        os._exit(0)


def _die_with_parent(line: int) -> None:
    with suppress(OSError):
        os.read(line, 1)
    os._exit(1)
