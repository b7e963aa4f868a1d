"""The address that the server listens on."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from typing import Self

from stretto.display import excerpt
from stretto.errors import InputError

LOOPBACK, HTTP_PORT, WYOMING_PORT = "127.0.0.1", 5002, 10200


@dataclass(frozen=True)
class Address:
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address

    @classmethod
    def of(cls, host: str) -> Self:
        """A name's IPv4 address if it has one, since more clients reach that."""
        try:
            found = socket.getaddrinfo(host.strip("[]"), 0, type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            raise InputError(
                f"{excerpt(host)} is not an address. Give one of this machine's, with no port, or 0.0.0.0 for all."
            ) from None
        return cls(ipaddress.ip_address(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0]))

    def _with_port(self, port: int) -> str:
        return f"{self.ip}:{port}" if self.ip.version == 4 else f"[{self.ip}]:{port}"

    def url(self, scheme: str, listener: socket.socket) -> str:
        return f"{scheme}://{self._with_port(listener.getsockname()[1])}"

    def listen(self, port: int, option: str) -> socket.socket:
        """Port 0 takes any that is free. `option` chooses another."""
        if not 0 <= port < 2**16:
            raise InputError(f"{option} {port}: is not a port. Give a number from 0 to 65535.")
        family = socket.AF_INET if self.ip.version == 4 else socket.AF_INET6
        both = family == socket.AF_INET6 and self.ip.is_unspecified and socket.has_dualstack_ipv6()
        try:
            listener = socket.create_server((str(self.ip), port), family=family, dualstack_ipv6=both)
        except OSError as error:
            causes = {
                errno.EADDRINUSE: f"is in use. Stop the program that has it, or choose another with {option}",
                errno.EACCES: f"is a port that this user may not have. Choose another with {option}",
                errno.EADDRNOTAVAIL: "is not an address of this machine. Choose another with --host",
            }
            cause = causes.get(error.errno or 0, f"cannot be listened on ({error.strerror}). Check --host and {option}")
            raise InputError(f"{self._with_port(port)}: {cause}.") from None
        # Connections inherit this. Without it, the end of a sentence may wait 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
