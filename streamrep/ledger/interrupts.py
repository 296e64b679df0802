"""Go on working after Ctrl-C, or whatever else a signal handler raises in the middle of a call."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from streamrep.core.errors import InputError
from streamrep.ledger.eviction import Probation
from streamrep.ledger.ledger import Ledger

_Method = TypeVar("_Method", bound=Callable[..., Any])


def repair(ledger: Ledger, lock: threading.RLock, error: BaseException) -> None:
    """Work out again what a call that ended with `error` may have left half done."""
    if isinstance(error, InputError):
        return
    with lock:
        ledger.probation = Probation()
        for name, task in ledger.tasks.items():
            task.listed = True
            ledger.probation.add(name, task.uses)
        ledger.learner.repair()
    # numba reports an interrupt that comes while it wraps up a kernel's result as another error's cause.
    cause = error
    while isinstance(cause, SystemError) and cause.__cause__ is not None:
        cause = cause.__cause__
    if cause is not error:
        raise cause from None


def interruptible(
    ledger_and_lock: Callable[[Any], tuple[Ledger, threading.RLock]],
) -> Callable[[_Method], _Method]:
    """A decorator that has methods `repair` the ledger which `ledger_and_lock(self)` gives, with its lock."""

    def decorate(method: _Method) -> _Method:
        @wraps(method)
        def guarded(self: Any, *values: Any, **named: Any) -> Any:
            try:
                return method(self, *values, **named)
            except BaseException as error:
                repair(*ledger_and_lock(self), error)
                raise

        return cast(_Method, guarded)

    return decorate
