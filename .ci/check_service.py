"""Check the installed `streamrep serve`: its replies, its schema, its dashboard and its stop."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import closing


def ask(path: str, body: object = None) -> str:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as connection:
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
        reply = connection.getresponse()
        text = reply.read().decode()
    assert reply.status == 200, (path, text)
    return text


with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "streamrep", "serve", "--port", "0", "--state", folder]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"STREAMREP_API_KEY": ""}
    ) as server:
        try:
            port = int(server.stdout.readline().rpartition(b":")[2])
            ask("/v1/add_items", {"items": ["tea", "jam"]})
            assert len(json.loads(ask("/v1/recommend", {"user": "ana", "k": 2}))["decisions"]) == 2
            assert json.loads(ask("/dashboard/totals/overview"))["items"] == 2
            assert "/v1/recommend" in ask("/openapi.json")
            assert "streamrep_decisions_total 2" in ask("/metrics")
            wanted = re.findall(r'"static/([^"]+)"', ask("/"))
            for name in wanted:
                wanted += set(re.findall(r'from "\./([^"]+)"', ask(f"/static/{name}"))) - set(wanted)
            assert {"plotly.min.js", "charts.js"} <= set(wanted)
        finally:
            server.terminate()
    assert server.returncode == 0
