#!/usr/bin/python3
# SPDX-License-Identifier: BSD-3-Clause
"""SPDK's own rpc.py, with the lwckv_rpc plugin loaded."""

import os
import runpy
import sys
from pathlib import Path


def main() -> None:
    built = Path(__file__).resolve().parent.parent / "build" / "spdk"
    script = Path(os.environ.get("SPDK_DIR") or built) / "scripts" / "rpc.py"
    if not script.is_file():
        sys.exit(f"rpc.py: there is no {script}: run make, or set SPDK_DIR")
    socket = ["-s", os.environ["LWCKV_SOCKET"]] if "LWCKV_SOCKET" in os.environ else []
    sys.argv[1:1] = ["--plugin", "lwckv_rpc", *socket]
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
