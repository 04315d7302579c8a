"""uvicorn's HTTP/1.1 connection, with a time limit on stalled clients and a JSON 400."""

import json
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol


class Connection(H11Protocol):
    """uvicorn alone waits for ever on unfinished headers, an unread reply or a refused body."""

    def __init__(self, timeout: float, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._timeout = timeout

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_look.cancel()
        super().connection_lost(exc)

    def _watch(self, earlier: tuple[Any, bool] | None) -> None:
        """Drops a client that two looks in a row find holding up the same request."""
        clients_turn = not self.cycle or self.cycle.response_complete or self.flow.write_paused
        now = (self.cycle, clients_turn)
        if clients_turn and now == earlier:
            self.transport.abort()
        else:
            self._next_look = self.loop.call_later(self._timeout, self._watch, now)

    def send_400_response(self, msg: str) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):  # No reply has begun.
            body = json.dumps({"error": "The request is not valid HTTP"}).encode()
            self.transport.write(
                b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
                b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
            )
        self.transport.close()
