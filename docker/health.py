"""The container's health check. It takes the port from the service's own arguments, and uses no proxy."""

import argparse
import http.client
import sys
from pathlib import Path

# The service is the container's first process, or the child of an init that has the same arguments.
process = sys.argv[1] if sys.argv[1:] else "1"
parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--port", type=int, default=8000)
given, _ = parser.parse_known_args(Path("/proc", process, "cmdline").read_text().split("\0"))
connection = http.client.HTTPConnection("127.0.0.1", given.port, timeout=10)
connection.request("GET", "/health")
sys.exit(connection.getresponse().status != 200)
