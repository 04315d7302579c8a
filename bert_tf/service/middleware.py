"""What surrounds every request: safety headers, counting, and a last line of defence."""

import asyncio
import dataclasses
import time
import traceback
from collections.abc import Mapping

from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bert_tf.progress import Progress
from bert_tf.service.monitoring import Metrics

_CLIENT_LEFT = 499  # nginx's status for it. It is counted, never sent.
_SAFETY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def error_reply(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)


@dataclasses.dataclass
class Supervisor:
    app: ASGIApp
    metrics: Metrics
    progress: Progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start, status = time.perf_counter(), _CLIENT_LEFT

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            await send(message)

        failure = None
        try:
            await self.app(scope, receive, send_safely)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # uvicorn's time for a shutdown has run out.
            failure = error_reply(503, "The service is stopping")
        except Exception as error:
            # Not the exception's message, which can quote a user's text.
            frames = "".join(traceback.format_tb(error.__traceback__, -8))
            self.progress.warn(f"A request failed with {type(error).__name__}:\n{frames}")
            failure = error_reply(500, "The service failed. Its log says where")
        if failure and status == _CLIENT_LEFT:  # No reply has begun.
            await failure(scope, receive, send_safely)
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.requests.labels(route, status).inc()
        self.metrics.request_seconds.labels(route).observe(time.perf_counter() - start)
