"""Both protocols on one event loop, until the job is stopped."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from stretto.events import Listening, Log, emit, stop_token
from stretto.serving import limits
from stretto.serving.access import KEY_VARIABLE
from stretto.serving.addresses import Address
from stretto.serving.catalogue import Catalogue
from stretto.serving.discovery import announced
from stretto.serving.http_server import HttpServer
from stretto.serving.openai_api import application
from stretto.serving.speaking import Speaking
from stretto.serving.wyoming_api import WyomingServer

log = Log(__name__)

_POLL_SECONDS = 0.05


def _explain(address: Address, catalogue: Catalogue, key: str, wyoming: bool) -> None:
    for each in catalogue.voices:
        if wyoming and not each.language:
            log.warning(
                "%s has no language, so Home Assistant will not offer it. Give one, as in --set text.language=de.",
                each.name,
            )
    if key:
        log.info("HTTP requests need the key.")
    if address.ip.is_loopback:
        log.info("Only this machine can connect. For others, put a key in %s and add --host 0.0.0.0.", KEY_VARIABLE)
    elif wyoming:
        log.warning(
            "Wyoming has no key: anyone who can reach its port can use these voices. Keep it to a network that you"
            " trust, or add --no-wyoming."
        )


@asynccontextmanager
async def _http(server: HttpServer, listener: socket.socket) -> AsyncIterator[asyncio.Task[None]]:
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield serving
    finally:
        server.should_exit = True
        await serving


@asynccontextmanager
async def _wyoming(server: WyomingServer, listener: socket.socket) -> AsyncIterator[None]:
    accepting = await asyncio.start_server(server.connect, sock=listener, limit=limits.MESSAGE_BYTES)
    try:
        yield
    finally:
        accepting.close()
        await server.disconnect()


async def run(
    catalogue: Catalogue,
    speaking: Speaking,
    address: Address,
    key: str,
    http: socket.socket,
    wyoming: socket.socket | None,
    ready: Listening,
) -> None:
    """Call it outside the main thread, where uvicorn leaves signals alone."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback(speaking.finished)
        serving = await stack.enter_async_context(_http(HttpServer(application(catalogue, speaking, key)), http))
        if wyoming:
            await stack.enter_async_context(_wyoming(WyomingServer(catalogue, speaking), wyoming))
            if not address.ip.is_loopback:
                await stack.enter_async_context(announced(address, wyoming.getsockname()[1]))
        _explain(address, catalogue, key, wyoming is not None)
        emit(ready)
        while not (stop_token().is_set() or serving.done()):
            await asyncio.sleep(_POLL_SECONDS)
