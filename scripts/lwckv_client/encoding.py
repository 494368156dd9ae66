# SPDX-License-Identifier: BSD-3-Clause
"""Keys and values as text."""

import base64
import binascii
import os
import re

ENCODINGS = ("utf8", "base64", "hex")

_NOT_PLAIN = re.compile(r"[^ -\[\]-~]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\"}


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


def displayed(data: bytes, encoding: str) -> str:
    """Any key or value, as one line of a listing."""
    return printable(data) if encoding == "utf8" else encode(data, encoding)


def quoted(data: bytes | str) -> str:
    """For a message. Text from the command line may stand for bytes that are not UTF-8."""
    return f"'{printable(os.fsencode(data))}'"


def harmless(text: str) -> str:
    """Escapes control characters alone, so that what is already printable stays as it is."""
    return _NOT_PLAIN.sub(lambda match: "\\" if match.group() == "\\" else _escape(match), text)
