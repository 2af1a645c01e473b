"""The one hash behind every key."""

import hashlib
from typing import Any


def digest(*parts: Any) -> bytes:
    """16 bytes from parts that are bytes, or whose repr says all about them."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        raw = part if isinstance(part, bytes) else repr(part).encode()
        hasher.update(len(raw).to_bytes(8, "little"))
        hasher.update(raw)
    return hasher.digest()
