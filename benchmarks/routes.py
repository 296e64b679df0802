"""What a FastAPI route would add to a top ten, beside the service's own middleware.

Both are called as ASGI applications in this process, with the real request class and a fixed reply of ten.
"""

import asyncio
import json

from fastapi import FastAPI
from harness import print_header, print_row, race

from streamrep.serving.commands.recommender import Recommend
from streamrep.serving.http.access import Access
from streamrep.serving.http.middleware import Middleware, Operation
from streamrep.serving.json_requests import parse

PATH, CALLS = "/v1/recommend", 2_000
BODY = json.dumps({"user": 7, "k": 10}).encode()
PLACES = [{"id": n, "item": n, "propensity": 1.0, "score": 1 / (3 + n)} for n in range(10)]
REPLY = {"type": "slate", "decisions": PLACES, "events": []}


async def answer(fields: dict) -> dict:
    parse(fields, Recommend)
    return REPLY


async def call(app: Middleware) -> None:
    async def receive() -> dict:
        return {"type": "http.request", "body": BODY}

    async def send(message: dict) -> None:
        assert message.get("status", 200) == 200

    headers = [(b"content-type", b"application/json")]
    for _ in range(CALLS):
        scope = {"type": "http", "method": "POST", "path": PATH, "headers": headers, "query_string": b""}
        await app(scope, receive, send)


def main() -> None:
    routed = FastAPI()

    @routed.post(PATH, response_model=Recommend.reply_form)
    async def recommend(request: Recommend) -> dict:
        return REPLY

    direct = [Operation("recommend", PATH, answer, Recommend, Recommend.reply_form, "")]
    apps = {
        name: Middleware(routed, operations, Access("127.0.0.1", {}), (), lambda *_: None)
        for name, operations in {"Direct": direct, "A FastAPI route": []}.items()
    }
    seconds = race(
        {name: lambda _, app=app: asyncio.run(call(app)) for name, app in apps.items()}, lambda: None
    )
    print_header("Request", "CPU µs")
    for name, taken in seconds.items():
        print_row([name, f"{1e6 * taken / CALLS:.0f}"])


if __name__ == "__main__":
    main()
