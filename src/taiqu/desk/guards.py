"""Who may talk to the desk: this computer's browser, on the desk's own page, with its key."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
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
        request = HTTPConnection(scope)
        by_link = scope["path"] == "/" and self._is_key(request.query_params.get("key"))
        refusal = self._refusal(request, by_link)

        async def with_headers(event: Event) -> None:
            if event["type"] == "http.response.start":
                (headers := MutableHeaders(scope=event)).update(HEADERS)
                if by_link and not refusal:
                    headers["Set-Cookie"] = f"{self.cookie}={self.key}; HttpOnly; SameSite=Strict"
            await send(event)

        await (refusal or self.application)(scope, receive, with_headers)

    def _refusal(self, request: HTTPConnection, by_link: bool) -> Response | None:
        host, reads = request.headers.get("host"), request.scope["method"] in ("GET", "HEAD")
        if host not in self.hosts:  # Another site's name that was pointed at this computer.
            return _advice(403)
        own = f"http://{host}"
        if request.headers.get("origin", own if reads else None) != own:
            return _advice(403)
        if by_link:
            return None
        # A link or a picture on another page sends no Origin.
        if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return _advice(403)
        return None if self._is_key(request.cookies.get(self.cookie)) else _advice(401)

    def _is_key(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self.key.encode())


def _advice(status: int) -> Response:
    advice = Message("desk.refused")
    return PlainTextResponse(f"{advice.text('zh')}\n\n{advice.text('en')}", status)
