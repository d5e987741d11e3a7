"""Who may talk to the desk: this computer's browser, on the desk's own page, with its key."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as Event

from taiqu.core.messages import Message

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Cache-Control": "no-store",  # Customers' data stays out of the browser's cache.
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page itself forbids the rest.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Stands before every route. The key in the printed link is exchanged for a cookie."""

    def __init__(self, application: ASGIApp, port: int, key: str) -> None:
        self.application, self.key = application, key
        self.hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}
        self.cookie = f"taiqu-{port}"  # Browsers share cookies among ports.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(event: Event) -> None:
            if event["type"] == "http.response.start":
                MutableHeaders(scope=event).update(HEADERS)
            await send(event)

        answer = self._instead(HTTPConnection(scope)) or self.application
        await answer(scope, receive, with_headers)

    def _instead(self, request: HTTPConnection) -> Response | None:
        """The response to a request that does not reach the routes."""
        host, reads = request.headers.get("host"), request.scope["method"] in ("GET", "HEAD")
        if host not in self.hosts:  # Another site's name that was pointed at this computer.
            return _refusal(403)
        own = f"http://{host}"
        if request.headers.get("origin", own if reads else None) != own:
            return _refusal(403)
        if reads and self._is_key(request.query_params.get("key")):
            response = RedirectResponse("/", 303)  # Takes the key out of the address bar.
            response.set_cookie(self.cookie, self.key, httponly=True, samesite="strict")
            return response
        # A link or a picture on another page sends no Origin.
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return _refusal(403)
        return None if self._is_key(request.cookies.get(self.cookie)) else _refusal(401)

    def _is_key(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self.key.encode())


def _refusal(status: int) -> Response:
    advice = Message("desk.refused")
    return PlainTextResponse(f"{advice.text('zh')}\n\n{advice.text('en')}", status)
