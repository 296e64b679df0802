"""The key, and without one the rule against other origins. Every request goes to the test's own server."""

import pytest

from streamrep import InputError
from streamrep.serving.http.access import Access

CLOSED = [
    ("POST", "/v1/stats"),
    ("POST", "/v1/batch"),
    ("POST", "/personalizer/rank"),
    ("POST", "/personalizer/v1.0/events/e/activate"),
    ("POST", "/health"),
    ("GET", "/metrics"),
    ("GET", "/openapi.json"),
    ("GET", "/v1/backup"),
    ("GET", "/dashboard/totals/overview"),
    ("GET", "/static/%2e%2e/metrics"),
    ("GET", "/elsewhere"),
]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "shop.example", "localhost.example"])
def test_an_address_that_others_can_reach_needs_a_key(host):
    for keys in ({}, {"STREAMREP_API_KEY": ""}):
        with pytest.raises(InputError, match="STREAMREP_API_KEY"):
            Access(host, keys)
    Access(host, {"STREAMREP_API_KEY": "secret"})


def test_a_key_that_no_header_can_carry_is_refused():
    with pytest.raises(InputError, match="printable ASCII"):
        Access("127.0.0.1", {"STREAMREP_API_KEY": "sécret"})


def test_with_a_key_only_health_and_static_files_are_open(serve):
    client = serve(key="secret")
    del client.headers["Authorization"]
    assert {client.get(path).status_code for path in ("/health", "/", "/static/main.js")} == {200}
    for headers in [{}, {"Authorization": "Bearer secre"}, {"Authorization": "Basic secret"}]:
        assert {client.request(*route, headers=headers).status_code for route in CLOSED} == {401}
    for headers in [{"Authorization": "bearer secret"}, {"Ocp-Apim-Subscription-Key": "secret"}]:
        assert client.post("/v1/stats", headers=headers | {"Host": "shop.example"}).status_code == 200


def test_without_a_key_another_origin_gets_nothing(serve):
    client = serve()
    port = client.base_url.port
    for headers in [
        {"Origin": "https://shop.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"shop.example:{port}", "Origin": f"http://shop.example:{port}"},
        {"Host": f"127.0.0.1.example:{port}"},
    ]:
        replies = [client.request(*route, headers=headers) for route in [*CLOSED, ("OPTIONS", "/v1/stats")]]
        assert {reply.status_code for reply in replies} == {403}
        assert not any("access-control-allow-origin" in reply.headers for reply in replies)
    for host in (f"localhost:{port}", f"[::1]:{port}", f"127.0.0.1:{port}"):
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert client.post("/v1/stats", headers=own).status_code == 200
