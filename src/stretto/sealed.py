"""A JSON object on one line with its checksum, as `["CRC-32",{...}]`."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

_HEAD = len('["01234567",')


def seal(values: Mapping[str, Any]) -> str:
    text = json.dumps(values, separators=(",", ":"))
    return f'["{zlib.crc32(text.encode()):08x}",{text}]\n'


def unseal(line: bytes) -> dict[str, Any]:
    """Raises ValueError if it is damaged."""
    line = line.rstrip(b"\r\n")
    text = line[_HEAD:-1]
    if line[:_HEAD] + line[-1:] != b'["%08x",]' % zlib.crc32(text):
        raise ValueError("the checksum does not match")
    return json.loads(text)
