"""river's drift detectors behind the detector protocol."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from streamrep.core.settings import Settings
from streamrep.storage.schema import Scope, require, stored, transient

_MEMORY = 2_048
_CLIP = 10.0
_SINCE_CHANGE = 8  # river reports no change point; its alarms come at least about this late


class _RiverDetector(Settings):
    def start(self) -> "RiverWatch":
        return RiverWatch(self)


@stored("adwin")
class ADWIN(_RiverDetector):
    """Adaptive windowing (Bifet and Gavaldà, 2007). The settings are those of `river.drift.ADWIN`."""

    delta: float = Field(default=0.002, gt=0, lt=1)
    clock: int = Field(default=4, ge=1)


@stored("pagehinkley")
class PageHinkley(_RiverDetector):
    """The settings are those of `river.drift.PageHinkley`, with defaults for residuals of unit variance."""

    delta: float = Field(default=0.5, ge=0)
    threshold: float = Field(default=12.0, gt=0)
    min_instances: int = Field(default=10, ge=1)


@stored("river.watch")
@dataclass(slots=True)
class RiverWatch:
    """river's objects can be stored only by pickle, so this keeps their input and replays it after a load."""

    settings: _RiverDetector
    residuals: list[float] = field(default_factory=list)
    live: Any = transient()

    def after_loading(self, scope: Scope) -> None:
        require(isinstance(self.settings, ADWIN | PageHinkley), "it names no detector")

    def update(self, residual: float) -> int:
        if len(self.residuals) >= _MEMORY:
            self.residuals, self.live = self.residuals[-_MEMORY // 4 :], None
        if self.live is None:
            from river import drift

            self.live = getattr(drift, type(self.settings).__name__)(**self.settings.model_dump())
            for earlier in self.residuals:
                self.live.update(earlier)
        self.residuals.append(min(max(residual, -_CLIP), _CLIP))
        self.live.update(self.residuals[-1])
        return _SINCE_CHANGE if self.live.drift_detected else 0
