# SPDX-License-Identifier: BSD-3-Clause
"""Keys and values as text."""

import base64
import binascii
import re

ENCODINGS = ("utf8", "base64", "hex")

_NOT_PLAIN = re.compile(r"[^ -\[\]-~]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\"}
# Those of printable(), and the \0 of jq and MySQL.
ESCAPE = re.compile(r"\\(?:[nrt0\\]|x[0-9a-fA-F]{2})")
_BACKSLASH = re.compile(rb"\\(?:x([0-9a-fA-F]{2})|(.?))", re.DOTALL)
_UNESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"0": b"\0", b"\\": b"\\"}


def decode(text: str, encoding: str, what: str) -> bytes:
    """The bytes that the text stands for. `what` names it in the ValueError."""
    try:
        if encoding == "base64":
            return base64.b64decode(text, validate=True)
        return binascii.unhexlify(text) if encoding == "hex" else text.encode()
    except ValueError:
        raise ValueError(f"the {what} is not valid {encoding}") from None


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def encode(data: bytes, encoding: str) -> str:
    """Raises UnicodeDecodeError for data that is not the UTF-8 asked for."""
    if encoding == "utf8":
        return data.decode()
    return data.hex() if encoding == "hex" else to_base64(data)


def _escape(match: re.Match[str]) -> str:
    char = match.group()
    if char in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[char]
    if char.isprintable():
        return char
    return "".join(rf"\x{byte:02x}" for byte in char.encode(errors="surrogateescape"))


def printable(data: bytes) -> str:
    """One line that a terminal shows as it is, and that no other bytes give."""
    return _NOT_PLAIN.sub(_escape, data.decode(errors="surrogateescape"))


def _unescape(match: re.Match[bytes]) -> bytes:
    digits, letter = match.groups()
    if digits:
        return binascii.unhexlify(digits)
    if letter not in _UNESCAPED:
        raise ValueError(
            f"\\{printable(letter)} is no escape: if backslashes are data, pass --no-escapes"
        )
    return _UNESCAPED[letter]


def unescaped(data: bytes) -> bytes:
    """The reverse of printable(). Raises ValueError for a backslash that starts no escape."""
    return _BACKSLASH.sub(_unescape, data)


def displayed(data: bytes, encoding: str) -> str:
    """Any key or value, as one line of a listing."""
    return printable(data) if encoding == "utf8" else encode(data, encoding)


def quoted(data: bytes | str) -> str:
    """For a message. Text from the command line may stand for bytes that are not UTF-8."""
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return f"'{printable(raw)}'"


def harmless(text: str) -> str:
    """Escapes control characters alone, so that what is already printable stays as it is."""
    return _NOT_PLAIN.sub(lambda match: "\\" if match.group() == "\\" else _escape(match), text)
