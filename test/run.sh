#!/usr/bin/env bash
# Runs every test on what `make test-build` has built.
set -euo pipefail
cd "$(dirname "$0")/.."

build/sanitized/bin/unit_test
build/sanitized/bin/sim 1 16
build/sanitized/bin/store_test
/usr/bin/python3 -m pytest -q --durations=5 test/daemon
