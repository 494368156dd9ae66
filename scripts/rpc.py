#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""SPDK's own rpc.py, with the lwckv_rpc plugin loaded. It is installed as lwckv-rpc."""

import argparse
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

from lwckv.version import VERSION


def _find_client() -> ModuleType:
    """From SPDK_DIR, or the SPDK that make built, or else SPDK's Python package."""
    named = os.environ.get("SPDK_DIR")
    built = Path(__file__).resolve().parent.parent / "build" / "spdk"
    script = Path(named or built) / "scripts" / "rpc.py"
    spec = importlib.util.spec_from_file_location("spdk_rpc", script)
    if script.is_file() and spec is not None and spec.loader is not None:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    try:
        return importlib.import_module("spdk.spdk_rpc")
    except ModuleNotFoundError:
        sys.exit(f"{Path(sys.argv[0]).name}: there is no {script}: run make, or set SPDK_DIR")


def spdk_client() -> Any:
    """With --version, which a plugin cannot add."""
    client: Any = _find_client()
    create_parser = client.create_parser

    def create_with_version() -> tuple[argparse.ArgumentParser, Any]:
        parser, methods = create_parser()
        parser.add_argument("--version", action="version", version=f"lwckv-rpc {VERSION}")
        return parser, methods

    client.create_parser = create_with_version
    return client


def main() -> None:
    # JSON is UTF-8, and in the C locale Python would take no argument or input for that.
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    client = spdk_client()
    socket = ["-s", os.environ["LWCKV_SOCKET"]] if "LWCKV_SOCKET" in os.environ else []
    sys.argv[1:1] = ["--plugin", "lwckv_rpc", *socket]
    client.main()


if __name__ == "__main__":
    main()
