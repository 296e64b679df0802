"""Task-switch detectors, for `policies.Adaptive(detector=...)`."""
