"""Task-switch detectors, for `policies.Adaptive(detector=...)`."""

from streamrep.detectors.base import Detector, Watch
from streamrep.detectors.cusum import Cusum
from streamrep.detectors.river import ADWIN, PageHinkley

__all__ = ["ADWIN", "Cusum", "Detector", "PageHinkley", "Watch"]
