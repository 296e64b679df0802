"""Connect to a Ray cluster, or start a private one that reaches loopback only."""

import atexit
import os
import shutil
import signal
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from streamrep.core.errors import InputError

_joined: set[str] = set()


def connect(address: str | None) -> Any:
    """The `ray` module, connected. Without an address, a connection that this process has is kept."""
    if not isinstance(address, str | None) or address == "":
        raise InputError(f"address must be a string such as 'auto' or 'head:6379', not {address!r}")
    if find_spec("ray") is None:
        raise InputError("this needs Ray: install streamrep with its `ray` extra")
    import ray

    if ray.is_initialized():
        if address is not None and address not in _joined:
            raise InputError("address: this process is already connected to Ray; leave the address out")
        return ray
    _joined.clear()
    handler = signal.getsignal(signal.SIGTERM)
    if address is None or address == "local":
        with _loopback_only():
            ray.init(address="local", include_dashboard=False, logging_level="warning")
    else:
        try:
            ray.init(address=address, logging_level="warning")
        except (ConnectionError, ValueError) as error:
            raise InputError(f"address: cannot connect to Ray at {address!r}: {error}") from None
    if callable(handler) and signal.getsignal(signal.SIGTERM) is not handler:
        signal.signal(signal.SIGTERM, handler)  # Ray puts its own in place of the program's
    _joined.add(address or "local")
    return ray


@contextmanager
def _loopback_only() -> Iterator[None]:
    """The settings under which Ray's processes, which inherit them, contact no outside address.

    Even with usage statistics off, Ray asks three cloud metadata services who hosts it, unless a file in
    HOME names the provider. And in cluster mode, it finds its own address by routing to a public one.
    """
    from ray._private import ray_constants

    home = Path(tempfile.mkdtemp(prefix="streamrep-ray-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "HOME": str(home),
        # Packages installed for the user, and numba's cache for them, stay under the real HOME.
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),
    }
    before, clustered = {name: os.environ.get(name) for name in settings}, ray_constants.ENABLE_RAY_CLUSTER
    os.environ.update(settings)
    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read its variable when it was imported
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clustered
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
