# SPDX-License-Identifier: BSD-3-Clause
"""Durations, times and sizes as people type them."""

import re
import time
from datetime import UTC, datetime
from fractions import Fraction

_MILLISECONDS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_SPELLINGS = {"week": "w", "day": "d", "hour": "h", "hr": "h", "minute": "m", "min": "m"}
_SPELLINGS |= {"second": "s", "sec": "s", "msec": "ms"}
_NUMBER = r"(\d+(?:\.\d+)?)"
# A Unix time in milliseconds has more digits from 1973 on, and one in seconds fewer until 5138.
_SECONDS_BELOW = 10**11


def duration_ms(text: str) -> int:
    """Such as 90s, 1h30m or 1.5d. A number alone is seconds."""
    if re.fullmatch(rf"[^hHsS]*{_NUMBER}\s*M\s*(?:{_NUMBER}\s*[dDwW]\s*)*", text):
        raise ValueError("M may mean months: write m for minutes, or count the days, as in 180d")
    spelled = text.strip().lower() + "s" * bool(re.fullmatch(_NUMBER, text.strip()))
    part, total = rf"{_NUMBER}\s*([a-z]+)\s*", Fraction()
    for number, unit in re.findall(part, spelled) if re.fullmatch(f"(?:{part})+", spelled) else ():
        if not (scale := _MILLISECONDS.get(_SPELLINGS.get(unit.removesuffix("s"), unit))):
            raise ValueError(f"its unit is not one of {', '.join(_MILLISECONDS)}")
        total += Fraction(number) * scale
    if total < 1:
        raise ValueError("a duration of 1ms or more is expected, such as 90s, 1h30m or 7d")
    return int(total)


def time_ms(text: str) -> int:
    """As in ISO 8601, in local time unless it has a zone; or a Unix time in s or ms."""
    if (text := text.strip()).isdecimal() and len(text) > len("YYYYMMDD"):
        return int(text) * (1000 if int(text) < _SECONDS_BELOW else 1)
    try:
        return max(round(datetime.fromisoformat(text.upper()).timestamp() * 1000), 1)
    except (ValueError, OverflowError):
        raise ValueError("a time such as 2030-01-31T12:00Z, or a Unix time, is expected") from None


def future_time_ms(text: str) -> int:
    if (ms := time_ms(text)) <= time.time() * 1000:
        raise ValueError("that time has passed, so the record would be gone at once")
    return ms


def size_bytes(text: str) -> int:
    """K, KiB and so on are powers of 1024, and KB and so on of 1000."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgtp])(ib?|b)?|b)?", text.strip().lower())
    if not match:
        raise ValueError("a size such as 500M, 10GiB or 2TB is expected")
    number, scale, suffix = match.groups()
    power = "kmgtp".index(scale) + 1 if scale else 0
    return int(Fraction(number) * (1000 if suffix == "b" else 1024) ** power)


def duration_text(ms: int) -> str:
    """As duration_ms() reads it."""
    text = ""
    for unit, scale in list(_MILLISECONDS.items())[1:]:
        count, ms = divmod(ms, scale)
        text += f"{count}{unit}" * bool(count)
    return text or "0s"


def time_text(ms: int) -> str:
    moment = datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds")
    left = duration_text(max(ms // 1000 - int(time.time()), 0) * 1000)
    return f"{moment.removesuffix('+00:00')}Z, in {left}"
