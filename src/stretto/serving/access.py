"""Who may use the HTTP side: whoever has the key or, where there is none, programs and pages of this machine."""

import hashlib
import hmac
import os
import re
from collections.abc import Mapping

from stretto.errors import InputError
from stretto.serving.limits import RefusedError

KEY_VARIABLE = "STRETTO_API_KEY"
_SHORTEST_KEY = 16
_MAKE_A_KEY = (
    f"Put one in {KEY_VARIABLE}, or in a file for --key-file. This makes one:\n"
    '  python -c "import secrets; print(secrets.token_urlsafe())"'
)
_LOCAL = r"localhost|[a-z0-9.-]+\.localhost|127(\.[0-9]{1,3}){3}|\[::1\]"
_PORT = r"(:[0-9]+)?"
LOCAL_ORIGIN = rf"(?i)[a-z][a-z0-9+.-]*://({_LOCAL}){_PORT}"
# Containers know their host by the last two names, which nobody can register.
_LOCAL_HOST = rf"(?i)({_LOCAL}|host\.docker\.internal|host\.containers\.internal){_PORT}"


def checked_key(key: str | None, host: str, loopback: bool) -> str:
    """The one given, or else the environment's, or "" if none is needed."""
    key = (os.environ.get(KEY_VARIABLE, "") if key is None else key).strip()
    if not re.fullmatch("[!-~]*", key):
        raise InputError(f"The key may hold only ASCII letters, digits and punctuation, with no spaces. {_MAKE_A_KEY}")
    if not loopback and len(key) < _SHORTEST_KEY:
        raise InputError(
            f"{host}: other machines can reach this address, so the server needs a key of at least {_SHORTEST_KEY}"
            f" characters. {_MAKE_A_KEY}"
        )
    return key


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not tell the key's."""
    return hashlib.sha256(key.encode()).digest()


def require_key(headers: Mapping[str, str], key: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if not hmac.compare_digest(_digest(given.strip()), _digest(key)) or scheme.lower() != "bearer":
        raise RefusedError(401, "invalid_api_key", "The key is missing or wrong. Send 'Authorization: Bearer KEY'.")


def require_local(headers: Mapping[str, str]) -> None:
    """A site's page shows in Origin or, if the site has pointed its own name at this machine, in Host."""
    remedy = f"Start the server with a key, in {KEY_VARIABLE}, to let others use it."
    if not re.fullmatch(_LOCAL_HOST, headers.get("host", "")):
        raise RefusedError(403, "host_not_allowed", f"The server answers only as localhost or 127.0.0.1. {remedy}")
    if "origin" in headers and not re.fullmatch(LOCAL_ORIGIN, headers["origin"]):
        raise RefusedError(403, "origin_not_allowed", f"The server answers only pages on localhost. {remedy}")
