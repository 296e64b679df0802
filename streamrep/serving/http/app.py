"""The application: its routes, and their OpenAPI schema."""

import asyncio
import functools
import inspect
import re
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from streamrep.core.errors import InputError
from streamrep.serving.http import api, backup, dashboard_data, dashboard_files, docs, personalizer
from streamrep.serving.http.access import Access, Refusal
from streamrep.serving.http.metrics import Monitor
from streamrep.serving.http.middleware import Middleware, Operation, failure_of
from streamrep.serving.http.service import Service, Unavailable

_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "subscription": {"type": "apiKey", "in": "header", "name": "Ocp-Apim-Subscription-Key"},
}


def build(
    service: Service, monitor: Monitor, access: Access, notices: Sequence[dict[str, Any]]
) -> Middleware:
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    operations = [*api.operations(service), *personalizer.operations(service)]
    for operation in operations:
        # Now, since building takes a lock, and a child that reads a long body might find that one held.
        if operation.body is not None and operation.name != "batch":
            operation.body.model_rebuild()
        app.add_route(operation.path, operation, ["POST"], operation.name, include_in_schema=False)  # type: ignore[arg-type]
    for kind in (HTTPException, RequestValidationError, Refusal, Unavailable, InputError):
        app.add_exception_handler(kind, _refuse)
    schema = functools.cache(lambda: _schema(app, operations))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Succeeds once the state is loaded and the code compiled. It needs no key."""
        service.refuse_if_failed()
        return {"status": "ok"}

    @app.head("/metrics", include_in_schema=False)
    @app.get("/metrics", operation_id="metrics", response_class=Response)
    async def metrics() -> Response:
        """Prometheus's text format."""
        return Response(await monitor.metrics(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs/openapi.json", include_in_schema=False)
    @app.get("/openapi.json", include_in_schema=False)
    async def openapi() -> Response:
        return JSONResponse(await asyncio.to_thread(schema))

    app.include_router(docs.routes())
    app.include_router(backup.routes(service))
    app.include_router(dashboard_files.routes())
    app.include_router(dashboard_data.routes(service, monitor, notices))
    return Middleware(
        app, operations, access, {"/health", *docs.PATHS, *dashboard_files.FILES}, monitor.record
    )


async def _refuse(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        headers = error.headers
        error = Refusal(
            error.status_code, f"{error.detail}: /openapi.json lists the routes and their methods"
        )
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        error = Refusal(400, f"{problem['loc'][-1]}: {problem['msg']}")
    status, body = failure_of(error, request.scope["path"])
    return JSONResponse(body, status, headers)


def _schema(app: FastAPI, operations: list[Operation]) -> dict[str, Any]:
    routes = [*map(_described, operations), *app.routes]
    with warnings.catch_warnings():  # FastAPI silences this itself, but not for a model that is built late
        warnings.filterwarnings("ignore", "The 'alias' attribute with value 'body'")
        schema = get_openapi(title="streamrep", version=version("streamrep"), routes=routes)
    schema["components"]["securitySchemes"] = _KEYS
    return schema | {"security": [{name: []} for name in _KEYS]}


def _described(operation: Operation) -> APIRoute:
    """The route as FastAPI would have it. It is made only for the schema, as it is slow to make and call."""

    def endpoint() -> None: ...

    forms: dict[str, Any] = dict.fromkeys(re.findall(r"{(\w+)", operation.path), str)
    if operation.body is not None:
        forms["body"] = operation.body
    parameters = [
        inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, annotation=a) for n, a in forms.items()
    ]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    error = operation.error or api.Error
    return APIRoute(
        operation.path,
        endpoint,
        methods=["POST"],
        name=operation.name,
        operation_id=operation.name,
        description=operation.summary,
        status_code=operation.status,
        response_model=operation.reply,
        responses={
            "4XX": {"model": error, "description": "Refused; nothing has changed."},
            503: {"model": error, "description": "Not answered; send it again, with the same key."},
        },
    )
