"""Who may call what. With no key, that is programs and pages of this machine's own address.

Whatever is not named here needs all rights, so a new route or command cannot be open by accident.
"""

import hmac
import ipaddress
import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path

from streamrep.core.errors import InputError

#: The roles, each with the variable that holds its keys.
ALL, SITE, VIEWER = "all", "site", "viewer"
KEY_VARIABLE = "STREAMREP_API_KEY"
VARIABLES = {ALL: KEY_VARIABLE, SITE: "STREAMREP_SITE_KEY", VIEWER: "STREAMREP_VIEWER_KEY"}
#: Names a file whose lines set those variables. It is read again whenever it changes.
FILE_VARIABLE = "STREAMREP_KEYS_FILE"

#: A site asks for slates and reports what visitors do.
SITE_COMMANDS = frozenset(
    {"recommend", "preview", "similar", "reward", "feedback", "set_user", "merge_users", "choose", "learn"}
)
#: A viewer has no command, since any reply may carry events, which name people.
_COMMANDS = {SITE: SITE_COMMANDS, VIEWER: frozenset[str]()}
#: The other paths of each. One that ends in a slash stands for all below it.
_PATHS = {SITE: ("/personalizer/",), VIEWER: ("/metrics", "/dashboard/totals/")}
_LOG = logging.getLogger("streamrep.serve")

_HOST = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+))(?::\d*)?", re.IGNORECASE)


class Refusal(Exception):
    """A request that is answered with this status, and changes nothing."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[type["Refusal"], tuple[int, str]]:
        """It may come from the child that read a long body."""
        return type(self), (self.status, str(self))


def is_loopback(host: str) -> bool:
    """By its spelling alone, since whoever owns a name can point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_command(role: str, command: object) -> None:
    if role != ALL and not (isinstance(command, str) and command in _COMMANDS[role]):
        raise Refusal(403, f"the {role}'s key does not allow {str(command)[:60]}; that needs {KEY_VARIABLE}")


def check_path(role: str, path: str) -> None:
    """A batch is open to all, since each of its requests is checked."""
    if role == ALL or path in ("/v1/batch", "/openapi.json"):
        return
    if not any(path == own or (own.endswith("/") and path.startswith(own)) for own in _PATHS[role]):
        check_command(role, path.removeprefix("/v1/"))


class Access:
    """The rule for a server on `host`.

    Args:
        variables: Each of `VARIABLES` holds a key, or several with spaces between them. An empty one is none.
    """

    def __init__(self, host: str, variables: Mapping[str, str]) -> None:
        self._variables, self._known_host = variables, b"localhost"
        self._file = Path(name) if (name := variables.get(FILE_VARIABLE)) else None
        self._roles, self._read_at = self._read(), time.monotonic()
        if not self._roles and not is_loopback(host):
            raise InputError(
                f"--host {host} can be reached from other machines; set {KEY_VARIABLE} to a secret first"
            )

    @property
    def key(self) -> str | None:
        """One with all rights."""
        return next((key.decode() for key, role in self._roles.items() if role == ALL), None)

    def _read(self) -> dict[bytes, str]:
        lines = [] if self._file is None else self._file.read_text("utf-8-sig", "replace").splitlines()
        pairs = [(name.strip(), keys) for name, _, keys in (line.partition("=") for line in lines)]
        roles: dict[bytes, str] = {}
        for role, variable in VARIABLES.items():
            given = [self._variables.get(variable, ""), *(keys for name, keys in pairs if name == variable)]
            for key in " ".join(given).split():
                if not re.fullmatch(r"[!-~]+", key):
                    raise InputError(f"{variable} must be printable ASCII, as it goes in a header")
                if roles.setdefault(key.encode(), role) != role:
                    raise InputError(f"{variable} has the same key as {VARIABLES[roles[key.encode()]]}")
        if (roles or self._file) and ALL not in roles.values():
            raise InputError(f"{KEY_VARIABLE} must be set too, or nobody could manage the service")
        return roles

    def _refresh(self) -> None:
        """A file that is missing or half written leaves the keys as they were."""
        self._read_at = time.monotonic()
        try:
            self._roles = self._read()
        except (OSError, InputError) as error:
            _LOG.warning("the keys were not read again: %s", error)

    def check(self, headers: Mapping[bytes, bytes]) -> str:
        """The role of a request with these headers, named in lower case. Raises `Refusal` if it has none."""
        if self._file is not None and time.monotonic() > self._read_at + 1:
            self._refresh()
        if self._roles:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            bearer = token.strip() if scheme.lower() == b"bearer" else b""
            subscription = headers.get(b"ocp-apim-subscription-key", b"").strip()
            for key, role in self._roles.items():
                if hmac.compare_digest(bearer, key) or hmac.compare_digest(subscription, key):
                    return role
            raise Refusal(401, "the key is missing or wrong; send it as Authorization: Bearer KEY")
        # A page whose own name has been pointed at this machine counts as the same origin, but for its Host.
        if (host := headers.get(b"host", b"localhost")) != self._known_host:
            name = _HOST.fullmatch(host)
            if name is None or not is_loopback((name[1] or name[2]).decode()):
                raise Refusal(
                    403, f"Host must be a loopback address or localhost, unless {KEY_VARIABLE} is set"
                )
            self._known_host = host
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if origin not in (None, b"http://" + host) or site not in (b"none", b"same-origin"):
            raise Refusal(403, "Origin: a page from another origin may not call this service")
        return ALL
