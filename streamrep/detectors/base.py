"""The protocol of a task-switch detector that is not compiled into the policy."""

from typing import Protocol, runtime_checkable


@runtime_checkable
class Watch(Protocol):
    """One task's detector. It is replaced after an alarm."""

    def update(self, residual: float) -> int:
        """Take a finite standardised residual. Return 0, or how many rewards have come since a change."""


@runtime_checkable
class Detector(Protocol):
    """A detector's settings, for `policies.Adaptive(detector=...)`."""

    def start(self) -> Watch:
        """The detector of a new task."""
