"""Serves a study over HTTP."""

import asyncio
import html
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from importlib.resources import files
from string import Template
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from thurstone.errors import InputError
from thurstone.io.images import resize_stimulus
from thurstone.study.batched_writer import BatchedWriter
from thurstone.study.config import Study
from thurstone.study.http_limits import (
    KEEP_ALIVE_TIMEOUT_S,
    MAX_HEADER_BYTES,
    HeaderLimitMiddleware,
    IdleTimeoutProtocol,
)
from thurstone.study.messages import RequestError, StartRequest, TrialResponse
from thurstone.study.sessions import SessionStore

MAX_BODY_BYTES = 2_048
MAX_CONNECTIONS = 2_000
MAX_RESIZED_SIDE = 4_096
_BODY_TIMEOUT_S = 10
_REFRESH_INTERVAL_S = 0.1

_STATIC_FILES = {
    "page.css": "text/css",
    "page.js": "text/javascript",
    "network.js": "text/javascript",
    "recruiters.js": "text/javascript",
    "resampler.js": "text/javascript",
    "screens.js": "text/javascript",
    "stimuli.js": "text/javascript",
    "tokens.js": "text/javascript",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_IMAGE_HEADERS = _HEADERS | {"Cache-Control": "private, max-age=604800, immutable"}
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StudyServer:
    """A study whose port is bound and whose database is open."""

    sessions: SessionStore
    listener: socket.socket
    url: str

    def run(self) -> None:
        """Serves until Ctrl-C or SIGTERM."""
        with suppress(KeyboardInterrupt):
            create_http_server(self.sessions).run([self.listener])


def create_http_server(sessions: SessionStore) -> uvicorn.Server:
    """Creates a server that logs no request, as those hold IP addresses and ids."""
    config = uvicorn.Config(
        create_application(sessions),
        http=IdleTimeoutProtocol,
        ws="none",
        access_log=False,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_S,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)


@contextmanager
def open_server(study: Study, host: str, port: int) -> Iterator[StudyServer]:
    """Binds the port and then opens the database, so that a busy port changes no file."""
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # With Nagle's algorithm, each response body waits 40 ms for the headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url_host = f"[{host}]" if is_ipv6 else host
    url = f"http://{url_host}:{listener.getsockname()[1]}/"
    with listener, closing(SessionStore(study)) as sessions:
        yield StudyServer(sessions, listener, url)


def create_application(sessions: SessionStore) -> Starlette:
    """Creates the ASGI application of a study."""
    writer = BatchedWriter(sessions.open_transaction)
    resizing_lock = asyncio.Lock()

    async def get_study_info(_: Request) -> Response:
        return _encode_json(sessions.get_study_info())

    async def check_admission(request: Request) -> Response:
        body = await _decode_body(request, StartRequest)
        await writer.submit_job(sessions.check_admission, body.participant)
        return _encode_json({})

    async def start_session(request: Request) -> Response:
        body = await _decode_body(request, StartRequest)
        state = await writer.submit_job(sessions.start_session, body, _get_token(request))
        return _encode_json(state)

    async def get_state(request: Request) -> Response:
        return _encode_json(await writer.submit_job(sessions.load_state, _get_token(request)))

    async def record_response(request: Request) -> Response:
        body = await _decode_body(request, TrialResponse)
        state = await writer.submit_job(sessions.record_response, _get_token(request), body)
        return _encode_json(state)

    async def load_image(key: str) -> bytes:
        return sessions.get_cached_image(key) or await writer.submit_job(sessions.read_image, key)

    async def get_image(request: Request) -> Response:
        png = await load_image(request.path_params["key"])
        return Response(png, headers=_IMAGE_HEADERS, media_type="image/png")

    async def get_resized_image(request: Request) -> Response:
        """Resizes for a browser that does not let the page read pixels."""
        width, height = (_parse_side(request.path_params[name]) for name in ("width", "height"))
        # One at a time, which bounds the memory and leaves threads for the commits.
        async with resizing_lock:
            if await request.is_disconnected():
                raise RequestError(HTTPStatus.REQUEST_TIMEOUT, "The request was cancelled.")
            png = await load_image(request.path_params["key"])
            png = await asyncio.to_thread(resize_stimulus, png, width, height)
        return Response(png, headers=_IMAGE_HEADERS, media_type="image/png")

    async def report_error(_: Request, error: Any) -> Response:
        return _encode_json({"error": str(error), "textKey": error.text_key}, error.status)

    @asynccontextmanager
    async def run_background_tasks(_: Starlette) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            writer_task = group.create_task(writer.process_jobs())
            selection_task = group.create_task(_refresh_pairs(sessions))
            yield
            writer_task.cancel()
            selection_task.cancel()

    routes = [
        _create_static_route("/", _render_index(sessions.study), "text/html"),
        *(
            _create_static_route(f"/{name}", _read_static_file(name), media_type)
            for name, media_type in _STATIC_FILES.items()
        ),
        Route("/welcome", get_study_info),
        Route("/admission", check_admission, methods=["POST"]),
        Route("/start", start_session, methods=["POST"]),
        Route("/state", get_state),
        Route("/answer", record_response, methods=["POST"]),
        Route("/picture/{key}", get_image),
        Route("/picture/{key}/{width}/{height}", get_resized_image),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(HeaderLimitMiddleware)],
        exception_handlers={RequestError: report_error},
        lifespan=run_background_tasks,
    )


async def _refresh_pairs(sessions: SessionStore) -> None:
    while sessions.pair_selectors:
        await asyncio.sleep(_REFRESH_INTERVAL_S)
        for selector in sessions.pair_selectors.values():
            try:
                await asyncio.to_thread(selector.refresh_batch)
            except Exception as error:
                _logger.error("Pair selection failed, so the last batch is reused: %r", error)


def _read_static_file(name: str) -> str:
    return (files("thurstone.study") / "static" / name).read_text(encoding="utf-8")


def _render_index(study: Study) -> str:
    """Fills in the texts that the page shows before its script has run."""
    values = msgspec.structs.asdict(study.text) | {"language": study.language}
    escaped = {name: html.escape(value) for name, value in values.items()}
    return Template(_read_static_file("index.html")).substitute(escaped)


def _create_static_route(path: str, content: str, media_type: str) -> Route:
    async def get_file(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return Route(path, get_file)


def _encode_json(message: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(message), status, _HEADERS, "application/json")


async def _decode_body[T](request: Request, schema: type[T]) -> T:
    # Another origin cannot send this media type without a CORS preflight, which never succeeds.
    media_type, _, _ = request.headers.get("content-type", "").partition(";")
    if media_type != "application/json":
        raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Expected application/json.")
    body = b""
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    message = f"A request takes up to {MAX_BODY_BYTES:,} bytes."
                    raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        return msgspec.json.decode(body, type=schema)
    except (TimeoutError, ClientDisconnect):
        raise RequestError(HTTPStatus.REQUEST_TIMEOUT, "The request was incomplete.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, f"Invalid request: {error}.") from None


def _parse_side(text: str) -> int:
    """Returns a side in pixels, up to `MAX_RESIZED_SIDE`. The browser enlarges beyond that."""
    if not re.fullmatch("[1-9][0-9]{0,5}", text):
        raise RequestError(HTTPStatus.BAD_REQUEST, "width and height must be in [1, 999999].")
    return min(int(text), MAX_RESIZED_SIDE)


def _get_token(request: Request) -> str:
    # Not in Authorization, which a password-protected proxy needs for itself.
    return request.headers.get("x-session", "")
