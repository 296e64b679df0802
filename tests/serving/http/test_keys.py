"""Every route and command with every key. What the lesser keys may do is written out here a second time."""

import contextlib
import re

import pytest

from streamrep import InputError
from streamrep.serving.http import access, server
from streamrep.serving.json_requests import public_requests

KEYS = {"STREAMREP_API_KEY": "all", "STREAMREP_SITE_KEY": "site", "STREAMREP_VIEWER_KEY": "viewer"}
COMMANDS = {
    "site": {
        "recommend",
        "preview",
        "similar",
        "reward",
        "feedback",
        "set_user",
        "merge_users",
        "choose",
        "learn",
    },
    "viewer": set(),
}
PATHS = {"site": r"/personalizer/.*", "viewer": r"/metrics|/dashboard/totals/.*"}
WITH_ANY_KEY = r"/v1/batch|/openapi\.json"
WITH_NO_KEY = r"/|/health|/docs(/.*)?|/static/.*"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def routes_of(router):
    for route in router.routes:
        inner = getattr(route, "original_router", None)
        if inner is not None:
            yield from routes_of(inner)
        else:
            yield from ((method, re.sub(r"{[^}]*}", "x", route.path)) for method in route.methods)


def test_each_key_reaches_only_its_own_routes(serve, monkeypatch):
    built, build = [], server.build
    monkeypatch.setattr(server, "build", lambda *parts: built.append(build(*parts)) or built[0])
    client = serve(key=KEYS)
    routes = set(routes_of(built[0]._app))
    assert {("POST", f"/v1/{name}") for name in public_requests()} | {("GET", "/v1/backup")} < routes
    for method, path in routes:
        found = {
            key: client.request(method, path, headers=bearer(key), json={"?": 0}).status_code
            for key in ("wrong", "all", "site", "viewer")
        }
        refused = {key: status for key, status in found.items() if status in (401, 403)}
        expected = {"wrong": 401} | {
            key: 403
            for key in COMMANDS
            if path.removeprefix("/v1/") not in COMMANDS[key]
            and not re.fullmatch(f"{PATHS[key]}|{WITH_ANY_KEY}", path)
        }
        assert refused == ({} if re.fullmatch(WITH_NO_KEY, path) else expected), (method, path)


@pytest.mark.parametrize("key", COMMANDS)
def test_a_batch_with_a_command_beyond_its_key_is_refused_whole(serve, key):
    client = serve(key=KEYS)
    first = (
        {"type": "feedback", "user": "ana", "item": "tea", "reward": 1}
        if key == "site"
        else {"type": "stats"}
    )
    for name in [*public_requests(), "set_clock"]:
        before = client.journal.stats().rewards
        reply = client.post(
            "/v1/batch", json={"requests": [first, {"type": name, "?": 0}]}, headers=bearer(key)
        )
        allowed = name in COMMANDS[key]
        assert reply.status_code == (200 if allowed else 403), name
        assert client.journal.stats().rewards - before == (allowed and key == "site")


def test_a_key_in_a_file_is_replaced_while_the_service_runs(tmp_path, monkeypatch):
    file, now = tmp_path / "keys", [0.0]
    monkeypatch.setattr(access.time, "monotonic", lambda: now[0])
    file.write_text("STREAMREP_API_KEY=all\nSTREAMREP_SITE_KEY=old\n")
    rule = access.Access("0.0.0.0", {"STREAMREP_KEYS_FILE": str(file)})

    def roles(text):
        file.unlink(missing_ok=True) if text is None else file.write_bytes(text.encode())
        now[0] += 2
        found = {}
        for key in ("old", "new"):
            with contextlib.suppress(access.Refusal):
                found[key] = rule.check({b"authorization": f"Bearer {key}".encode()})
        return found

    assert roles("\ufeffSTREAMREP_API_KEY=all\r\nSTREAMREP_SITE_KEY = old new\r\n") == {
        "old": "site",
        "new": "site",
    }
    assert roles("STREAMREP_API_KEY=all\nSTREAMREP_SITE_KEY=new") == {"new": "site"}
    assert roles("") == roles(None) == {"new": "site"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"STREAMREP_SITE_KEY": "a"}, "must be set too"),
        (KEYS | {"STREAMREP_VIEWER_KEY": "all"}, "the same key"),
    ],
)
def test_keys_that_cannot_be_meant_are_refused(keys, words):
    with pytest.raises(InputError, match=words):
        access.Access("127.0.0.1", keys)
