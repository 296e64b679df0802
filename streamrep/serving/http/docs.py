"""`GET /docs`: the schema in Swagger UI, with every file from this host."""

from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse

_PACKAGE = find_spec("fastapi_offline")
assert _PACKAGE is not None
_FILES = Path(str(_PACKAGE.origin)).with_name("static")
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>streamrep's HTTP API</title><link rel="icon" href="static/icon.svg">
<link rel="stylesheet" href="docs/swagger-ui.css"><div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script><script src="docs/start.js"></script></html>
"""
_START = """SwaggerUIBundle({
  url: "docs/openapi.json", dom_id: "#api", validatorUrl: null, defaultModelsExpandDepth: 0,
});
"""

#: They hold nothing of the service's own, so they need no key. A request that the page sends does.
PATHS = "/docs", "/docs/start.js", "/docs/swagger-ui.css", "/docs/swagger-ui-bundle.js", "/docs/openapi.json"


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/docs")
    async def page() -> Response:
        return HTMLResponse(_PAGE, headers={"content-security-policy": _POLICY})

    @router.get("/docs/start.js")
    async def start() -> Response:
        return Response(_START, media_type="text/javascript")

    @router.get("/docs/swagger-ui.css")
    async def style() -> Response:
        return FileResponse(_FILES / "swagger-ui.css")

    @router.get("/docs/swagger-ui-bundle.js")
    async def script() -> Response:
        return FileResponse(_FILES / "swagger-ui-bundle.js")

    return router
