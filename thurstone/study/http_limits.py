"""Limits on HTTP connections that Uvicorn does not enforce itself."""

import asyncio
from http import HTTPStatus

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_HEADER_BYTES = 16_384
KEEP_ALIVE_TIMEOUT_S = 15
IDLE_TIMEOUT_S = 20


class HeaderLimitMiddleware:
    """Rejects a request whose target and headers exceed `MAX_HEADER_BYTES`.

    The parser's own limit applies only to headers that are incomplete after a read.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and _count_header_bytes(scope) > MAX_HEADER_BYTES:
            message = f"A request's headers take up to {MAX_HEADER_BYTES:,} bytes."
            status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
            app = PlainTextResponse(message, status, {"Connection": "close"})
        await app(scope, receive, send)


def _count_header_bytes(scope: Scope) -> int:
    num_target_bytes = len(scope["raw_path"]) + len(scope["query_string"])
    line_lengths = (len(name) + len(value) + len(": \r\n") for name, value in scope["headers"])
    return num_target_bytes + sum(line_lengths)


class IdleTimeoutProtocol(H11Protocol):
    """Closes a connection that neither completes a request nor reads a response for a while.

    Uvicorn's keep-alive timer starts only after a response, and any received byte cancels it.
    """

    _idle_timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idle_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._idle_timer.cancel()
        self._start_idle_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle_timer.cancel()
        super().connection_lost(exc)

    def _start_idle_timer(self) -> None:
        num_unsent_bytes = self.transport.get_write_buffer_size()
        self._idle_timer = self.loop.call_later(IDLE_TIMEOUT_S, self._abort_idle, num_unsent_bytes)

    def _abort_idle(self, previous_num_unsent_bytes: int) -> None:
        if self.transport.get_write_buffer_size() < previous_num_unsent_bytes:
            self._start_idle_timer()
        else:
            self.transport.abort()
