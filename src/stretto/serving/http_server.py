"""uvicorn, with the limits on connections that it lacks."""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from stretto.serving import limits
from stretto.serving.openai_api import error_response


def _busy() -> bytes:
    response = error_response(limits.busy())
    headers = [b": ".join(header) for header in response.raw_headers]
    return b"\r\n".join([b"HTTP/1.1 429 Too Many Requests", *headers, b"connection: close", b"", response.body])


class _Connection(H11Protocol):
    """uvicorn waits for ever for a request's headers, and for a client to read the last of a response."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that a finished response has left this process
        self._excess = len(self.connections) > limits.CONNECTIONS
        self._watch = self.loop.call_later(limits.PATIENCE_SECONDS, self._look, None)
        if self._excess:
            transport.write(_busy())
            transport.write_eof()
            self._watch.cancel()
            self._watch = self.loop.call_later(limits.LINGER_SECONDS, transport.abort)

    def data_received(self, data: bytes) -> None:
        if not self._excess:
            super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _look(self, last_request: object) -> None:
        idle = self.cycle is None or self.cycle.response_complete
        if self.transport.is_closing() or (idle and self.cycle is last_request):
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(limits.PATIENCE_SECONDS, self._look, self.cycle if idle else None)


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        # There is no access log, since a client may put its text in an address.
        super().__init__(
            uvicorn.Config(
                app, http=_Connection, ws="none", lifespan="off", log_config=None, access_log=False, proxy_headers=False
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Speech in progress is cut off, as it may have minutes to go."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)
