#!/usr/bin/env bash
# Serves a store named `default` on local files, and makes them the first time.
#   LWCKV_DATA     their folder (data)
#   LWCKV_SOCKET   the daemon's socket, here and for the clients (/var/tmp/spdk.sock)
set -euo pipefail

top=$(cd "$(dirname "$0")/.." && pwd)
data=${LWCKV_DATA:-$top/data}
export LWCKV_SOCKET=${LWCKV_SOCKET:-/var/tmp/spdk.sock}
readonly device_mb=2048 buffer_mb=128 memory_mb=512

fail() {
	echo "make run: $1" >&2
	exit 1
}

rpc() {
	local output
	output=$("$top/scripts/rpc.py" -r 25 "$@" 2>&1) ||
		fail "$1 failed: $(sed -n 's/^ *"message": //p' <<<"$output" | grep . || echo "$output")"
}

mkdir -p "$data"
data=$(cd "$data" && pwd)
log=$data/lwckv_tgt.log
exec 9>"$data/lock"
flock -n 9 || fail "another 'make run' is serving $data"
if ! flock -n "$LWCKV_SOCKET.lock" true 2>/dev/null; then
	fail "$LWCKV_SOCKET is in use, or another user's: choose another with LWCKV_SOCKET=/path"
fi
(($(awk '/^MemAvailable/ { print int($2 / 1024) }' /proc/meminfo) > memory_mb)) ||
	fail "the daemon needs $memory_mb MiB of free memory"

# A crash before the store exists leaves this mark, and only then are the files made anew.
if [[ ! -e $data/device && ! -e $data/pm ]]; then
	touch "$data/creating"
fi
if [[ -e $data/creating ]]; then
	rm -f "$data/device" "$data/pm"
	(umask 077 && fallocate -l "${device_mb}M" "$data/device") ||
		fail "$data needs $device_mb MiB of free space"
fi

[[ -S $LWCKV_SOCKET || ! -e $LWCKV_SOCKET ]] || fail "$LWCKV_SOCKET exists, and is not a socket"
rm -f "$LWCKV_SOCKET"
"$top/build/bin/lwckv_tgt" -r "$LWCKV_SOCKET" --no-huge -s $memory_mb --no-pci \
	--disable-cpumask-locks >"$log" 2>&1 &
daemon=$!
trap '! kill $daemon 2>/dev/null || wait $daemon' EXIT
trap 'echo "Closing the store"; exit 0' INT TERM

until [[ -S $LWCKV_SOCKET ]]; do
	kill -0 $daemon 2>/dev/null || fail "the daemon did not start: $(tail -n 5 "$log")"
	sleep 0.05
done
rpc framework_wait_init
# The file of a folder that lwckv/db.h has made is sparse, and stays so.
holes=()
(($(stat -c '%b * %B >= %s' "$data/device"))) || holes=(--fallocate)
rpc bdev_aio_create "$data/device" default 4096 "${holes[@]}"
if [[ -e $data/creating ]]; then
	rpc lwckv_create_store default -b default --buffer-mb $buffer_mb
	rm "$data/creating"
	sync "$data"
elif [[ -e $data/pm ]]; then
	rpc lwckv_open_store default -b default -p "$data/pm"
else
	rpc lwckv_open_store default -b default
fi
resp="  redis-cli -s $data/resp.sock set visits 1"
if ((${#data} < 98)); then
	rpc lwckv_resp_start default "$data/resp.sock"
else
	resp="(Redis clients are not served, since the folder's path is too long for a socket.)"
fi

cat <<END
Serving the store 'default' from $data on $LWCKV_SOCKET.
Ctrl-C stops it. In another terminal, try:

  scripts/lwckv put greeting hello
  scripts/lwckv get greeting
  scripts/lwckv import conf/sample.jsonl
  scripts/lwckv scan --prefix planet/
  scripts/rpc.py lwckv_get_stores
$resp
END
wait $daemon || fail "the daemon ended with status $?. Its log, $log, ends:
$(tail -n 5 "$log")"
