"""The shop's pages, and what it reports. Cookies hold the visitor's id and their basket."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal

import lists
import views
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from streamrep import Client


def storefront(shop: Client, products: dict[str, views.Product]) -> FastAPI:
    app = FastAPI(openapi_url=None)

    def page(request: Request, top: str, shown: lists.Lists, bottom: str = "") -> Response:
        content = top + views.sections(shown, products) + bottom
        return HTMLResponse(views.layout(content, request.state.user, len(basket_of(request)), products))

    def basket_of(request: Request) -> list[str]:
        return [item for item in request.cookies.get("basket", "").split("|") if item in products]

    def find(item: str) -> views.Product:
        if item not in products:
            raise HTTPException(404)
        return products[item]

    def redirect(to: str, **cookies: str) -> Response:
        response = RedirectResponse(to, 303)
        for name, value in cookies.items():
            response.set_cookie(name, value)
        return response

    @app.middleware("http")
    async def identify(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        visitor = request.cookies.get("visitor") or f"guest-{secrets.token_hex(4)}"
        request.state.user = request.cookies.get("account") or visitor
        response = await answer(request)
        if not request.cookies.get("visitor"):
            response.set_cookie("visitor", visitor)
        return response

    @app.get("/")
    def home(request: Request) -> Response:
        return page(request, "<h1>Welcome</h1>", lists.home(shop, request.state.user))

    @app.get("/product/{item}")
    def product(request: Request, item: str, shown: int | None = None) -> Response:
        top = views.details(find(item))
        if shown is None:
            shop.feedback(request.state.user, item, "click")
        else:
            shop.observe(shown, "click")
        return page(request, top, lists.product(shop, request.state.user, item))

    @app.get("/category/{kind}")
    def category(request: Request, kind: str, listing: str = "") -> Response:
        listing = listing or secrets.token_hex(8)
        shown = lists.category(shop, request.state.user, kind, listing)
        return page(request, "", shown, views.more(listing) if any(shown.values()) else "<p>That is all.</p>")

    @app.get("/search")
    def search(request: Request, q: str = "") -> Response:
        matches = [item for item, each in products.items() if q.casefold() in each["title"].casefold()]
        return page(request, views.searched(q, len(matches)), lists.search(shop, request.state.user, matches))

    @app.get("/email")
    def email(request: Request) -> Response:
        return page(request, "<h1>Your weekly e-mail</h1>", lists.email(shop, request.state.user))

    @app.get("/basket")
    def basket(request: Request) -> Response:
        items = basket_of(request)
        top = views.basket([products[item] for item in items])
        return page(request, top, lists.basket(shop, request.state.user, items) if items else {})

    @app.post("/basket/{item}")
    def add(request: Request, item: str) -> Response:
        shop.feedback(request.state.user, find(item)["item"], "basket")
        return redirect("/basket", basket="|".join([*basket_of(request), item]))

    @app.post("/checkout")
    def checkout(request: Request) -> Response:
        for item in basket_of(request):
            shop.feedback(request.state.user, item, "purchase")
        return redirect("/", basket="")

    @app.post("/sign-in/{account}")
    def sign_in(request: Request, account: Literal["u001", "u002"]) -> Response:
        if not request.cookies.get("account"):
            shop.merge_users(request.state.user, into=account)
        return redirect("/", account=account)

    @app.post("/sign-out")
    def sign_out() -> Response:
        return redirect("/", account="", visitor="", basket="")

    @app.get("/style.css")
    def style() -> Response:
        return FileResponse(Path(__file__).with_name("style.css"))

    return app
