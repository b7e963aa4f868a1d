"""Telling Home Assistant, by zeroconf, where the Wyoming side is."""

import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import zeroconf
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from stretto.events import Log
from stretto.serving.addresses import Address

log = Log(__name__)

_SERVICE = "_wyoming._tcp.local."
_MULTICAST_DNS = "224.0.0.251", 5353


def _outward_address() -> str:
    """Of the network that announcements go to, and not a container's bridge. Connecting sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(_MULTICAST_DNS)
        return probe.getsockname()[0]


@asynccontextmanager
async def announced(address: Address, port: int) -> AsyncIterator[None]:
    # Home Assistant knows a service by its name, so that is the same at every start.
    name = f"stretto-{re.sub('[^A-Za-z0-9]+', '-', socket.gethostname())[:40]}-{port}"
    async with AsyncExitStack() as stack:
        try:
            ip = _outward_address() if address.ip.is_unspecified else str(address.ip)
            service = AsyncServiceInfo(
                _SERVICE, f"{name}.{_SERVICE}", port, parsed_addresses=[ip], server=f"{name}.local."
            )
            announcer = await stack.enter_async_context(AsyncZeroconf(interfaces=[ip]))
            await announcer.async_register_service(service, allow_name_change=True)
            log.info("Announced to Home Assistant at %s, port %d.", ip, port)
        except (OSError, RuntimeError, zeroconf.Error) as error:
            log.warning("Wyoming could not be announced (%r). Add it in Home Assistant by its address and port.", error)
        yield
