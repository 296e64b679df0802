"""A folder's own settings: when it writes checkpoints, and how much log it keeps."""

import math
from collections.abc import Mapping
from typing import Any

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.settings_table import CHECKPOINT_BYTES
from streamrep.storage.segments import Retention

DEFAULTS: dict[str, Any] = {
    "retention_bytes": None,
    "retention_days": None,
    "checkpoint_bytes": CHECKPOINT_BYTES,
}


def check(given: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for a setting's default."""
    checked = {}
    for name, value in given.items():
        if value is None:
            checked[name] = DEFAULTS[name]
        elif name == "retention_days":
            if isinstance(value, bool) or inputs.as_number(value, name) <= 0:
                raise InputError(f"retention_days must be above 0, not {value!r}")
            checked[name] = float(value)
        elif not inputs.is_integer(value) or value < 1:
            raise InputError(f"{name} must be a positive integer, not {value!r}")
        else:
            checked[name] = int(value)
    return checked


def retention_of(settings: Mapping[str, Any]) -> Retention:
    return Retention(
        settings["retention_bytes"] or math.inf, 86_400 * (settings["retention_days"] or math.inf)
    )
