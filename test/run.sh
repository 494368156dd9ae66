#!/usr/bin/env bash
# Runs every test on what `make test-build` has built.
set -euo pipefail
cd "$(dirname "$0")/.."

bin=build/${LWCKV_VARIANT:-sanitized}/bin

"$bin/unit_test"
"$bin/sim" 1 16 "$(nproc)"
"$bin/store_test"
/usr/bin/python3 -m pytest -q --durations=5 test/daemon
