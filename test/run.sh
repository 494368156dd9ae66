#!/usr/bin/env bash
# Runs every test on what `make test-build` has built.
set -euo pipefail
cd "$(dirname "$0")/.."

bin=build/${LWCKV_VARIANT:-sanitized}/bin

"$bin/unit_test"
"$bin/sim" 1 32 "$(nproc)"

# Each of these keeps about one core busy.
"$bin/store_test" >"$bin/store_test.log" 2>&1 &
status=0
/usr/bin/python3 -m pytest -q --durations=5 test/daemon || status=$?
wait $! || status=$?
cat "$bin/store_test.log"
exit $status
