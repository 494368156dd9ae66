#!/usr/bin/env bash
# Runs every test on what `make test-build` has built.
# usage: run.sh [vm]   with `vm`, the short form of test/vm too
set -euo pipefail
cd "$(dirname "$0")/.."

bin=build/${LWCKV_VARIANT:-sanitized}/bin
logs=$bin/../logs
rm -rf "$logs"
mkdir -p "$logs"

# part NAME COMMAND...: prints its output in one piece, and notes a failure.
part() {
	local name=$1 start=$SECONDS
	shift
	"$@" >"$logs/$name" 2>&1 || echo "$name" >>"$logs/failed"
	printf '== %s, %d s\n%s\n' "$name" $((SECONDS - start)) "$(<"$logs/$name")"
}

part unit "$bin/unit_test"
part db "$bin/db_test"
part sim "$bin/sim" 1 32 "$(nproc)"
part sim_large "$bin/sim_large" 1 2 "$(nproc)"

# Each of these keeps about one core busy.
{
	part store "$bin/store_test"
	LWCKV_VARIANT='' part cluster mk/go.sh test -race -count=1 .
	[[ ${1:-} != vm ]] || part vm test/vm/run.sh short
} &
part daemon /usr/bin/python3 -m pytest -q -rsfE --durations=5 test/daemon
wait

[[ -f $logs/failed ]] || exit 0
while read -r name; do
	echo "== FAILED: $name"
	grep -E -B1 '^ +[0-9]+\. .*\.c:[0-9]+|FAILED|^E  |ERROR:|runtime error' "$logs/$name" | tail -n 40 ||
		tail -n 20 "$logs/$name"
done <"$logs/failed"
exit 1
