# SPDX-License-Identifier: BSD-3-Clause
"""The release. It is written only in the library's header, to which lwckv.h here is a link."""

import re
from pathlib import Path

_HEADER = Path(__file__).with_name("lwckv.h").read_text(encoding="utf-8")
VERSION = ".".join(re.findall(r"^#define LWCKV_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", _HEADER, re.M))
