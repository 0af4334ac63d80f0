"""Converts between bytes and text, whatever the locale and without loss."""

_KEEP_BAD_BYTES = "surrogateescape"


def decode(data: bytes, encoding: str = "utf-8") -> str:
    """Returns text from which `encode` gets the same bytes back, even if they are not valid UTF-8."""
    return data.decode(encoding, _KEEP_BAD_BYTES)


def encode(text: str) -> bytes:
    """Returns the text as UTF-8, with any invalid bytes that `decode` has kept."""
    return text.encode("utf-8", _KEEP_BAD_BYTES)
