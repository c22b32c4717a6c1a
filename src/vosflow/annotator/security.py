"""Restricts the server to the browser that was given its URL.

Other users of a shared machine can reach loopback, and so can any web page in the user's browser.
"""

import hmac
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEARTBEAT_PATH = "/heartbeat"
LOOPBACK_HOSTS = "127.0.0.1", "localhost"
PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
# The run's report has inline scripts, styles and images.
FILE_POLICY = "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'none'"


def sign_nonce(token: str, nonce: str) -> bytes:
    """Prove knowledge of `token` without revealing it."""
    return hmac.digest(token.encode(), nonce.encode(), "sha256")


class AccessGuard:
    """ASGI middleware that checks Host, Origin and the token in the path, and adds headers."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_file = scope["path"].split("/")[2:3] == ["files"]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = FILE_POLICY if is_file else PAGE_POLICY
                headers["Cache-Control"] = "no-store"
                headers["Referrer-Policy"] = "no-referrer"
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
            await send(message)

        refusal = PlainTextResponse("Open the address that vosflow printed.", 403)
        handler = self._app if self._is_allowed(scope) else refusal
        await handler(scope, receive, send_with_headers)

    def _is_allowed(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        path_token = scope["path"].removeprefix("/").partition("/")[0]
        has_token = secrets.compare_digest(path_token.encode(), self._token.encode())
        return (
            host.partition(":")[0] in LOOPBACK_HOSTS
            and headers.get("origin", f"http://{host}") == f"http://{host}"
            and (has_token or scope["path"] == HEARTBEAT_PATH)
        )
