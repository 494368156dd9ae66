#!/usr/bin/env bash
# Serves a cluster of three nodes on loopback, and makes it the first time.
#   LWCKV_DATA   its folder (data)
#   LWCKV_SHARDS of a new cluster (3)
#   LWCKV_PORT   the first node's port for clients (7001). Nodes use ports 10000 above those among
#                themselves, and 20000 above for metrics.
set -euo pipefail

top=$(cd "$(dirname "$0")/.." && pwd)
data=${LWCKV_DATA:-$top/data}
port=${LWCKV_PORT:-7001}
node=$top/build/bin/lwckv_node

fail() {
	echo "make run-cluster: $1" >&2
	exit 1
}

if ! [[ $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 45533)); then
	fail "LWCKV_PORT is a number from 1 to 45533"
fi
umask 077
mkdir -p "$data"
data=$(cd "$data" && pwd)
exec 9>"$data/cluster.lock"
flock -n 9 || fail "another 'make run-cluster' is serving $data"
[[ -e $data/ca.pem ]] || "$node" secrets "$data"
export LWCKV_SECRETS=$data

nodes=() daemons=() addresses=()
stop() {
	kill "${nodes[@]}" 2>/dev/null || true
	wait "${nodes[@]}" 2>/dev/null || true
	kill "${daemons[@]}" 2>/dev/null || true
	wait
	rm -f "$data"/{node,daemon}[123].pid
}
trap stop EXIT
trap 'echo "Stopping the cluster"; exit 0' INT TERM

cores=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
is_new=yes
for i in 1 2 3; do
	[[ ! -e $data/node$i/cluster.json ]] || is_new=
	addresses+=("127.0.0.1:$((port + i - 1 + 10000))")
	# In a session of its own, so that Ctrl-C stops the nodes first.
	setsid "$top/build/bin/lwckv_tgt" -r "$data/daemon$i.sock" --lcores "0@($cores)" --no-huge -s 1024 --no-pci \
		--disable-cpumask-locks >"$data/daemon$i.log" 2>&1 9>&- &
	daemons+=($!)
	echo $! >"$data/daemon$i.pid"
	"$node" serve --dir "$data/node$i" --daemon "$data/daemon$i.sock" --address "${addresses[-1]}" \
		--clients "127.0.0.1:$((port + i - 1))" --metrics "127.0.0.1:$((port + i - 1 + 20000))" \
		--shard-mb 2048 >"$data/node$i.log" 2>&1 9>&- &
	nodes+=($!)
	echo $! >"$data/node$i.pid"
done

for i in 1 2 3; do
	until grep -q "serves clients" "$data/node$i.log"; do
		kill -0 "${nodes[i - 1]}" 2>/dev/null || fail "node $i did not start: $(tail -n 5 "$data/node$i.log")"
		kill -0 "${daemons[i - 1]}" 2>/dev/null || fail "daemon $i did not start: $(tail -n 5 "$data/daemon$i.log")"
		sleep 0.05
	done
done
LWCKV_NODE=$(IFS=, && echo "${addresses[*]}")
export LWCKV_NODE
[[ -z $is_new ]] || "$node" init --shards "${LWCKV_SHARDS:-3}" --buffer-mb 32 "${addresses[@]}" >/dev/null
"$node" balance >/dev/null

cat <<END
Serving a cluster from $data on 127.0.0.1, ports $port to $((port + 2)).
Ctrl-C stops it. In another terminal, try:

  export REDISCLI_AUTH=\$(cat $data/password) LWCKV_SECRETS=$data LWCKV_NODE=$LWCKV_NODE
  redis-cli -c -p $port set greeting hello
  kill -9 \$(cat $data/node1.pid)
  redis-cli -c -p $((port + 1)) get greeting
  build/bin/lwckv_node status
END
wait
