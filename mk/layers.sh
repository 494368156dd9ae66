#!/usr/bin/env bash
# Fails when a folder includes one that is not below it: layers.sh [TOP_FOLDER]
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

# What each folder may include besides itself. `lwckv` is the public header.
media="util pm zone manifest"
parts="$media log buffer dtable value"
engine="$parts mvcc space commit plan merge jobs sched"
declare -A below=(
	[lib/bdev_zbd]=""
	[lib/util]=""
	[lib/pm]="util"
	[lib/zone]="util"
	[lib/manifest]="util pm zone"
	[lib/log]="$media"
	[lib/buffer]="$media log"
	[lib/dtable]="$media"
	[lib/value]="$media"
	[lib/mvcc]="$media"
	[lib/space]="util"
	[lib/commit]="$media log buffer"
	[lib/plan]="$media buffer value space"
	[lib/merge]="$parts mvcc space plan"
	[lib/jobs]="$parts mvcc space commit plan merge"
	[lib/sched]="$parts mvcc space commit plan jobs"
	[lib/store]="$engine lwckv"
	[lib/read]="$engine lwckv store"
	[lib/write]="$engine lwckv store read"
	[lib/lifecycle]="$engine lwckv store read write"
	[lib/api]="$engine lwckv store read write lifecycle"
	[lib/resp]="lwckv"
	[lib/rpc]="lwckv resp"
	[lib/app]="lwckv resp rpc"
	[lib/db]="lwckv app"
	[app/tgt]="lwckv app"
	[app/bench]="lwckv"
	[app/fio]="lwckv db"
	[app/hello]="lwckv"
)
# Libraries that only one folder of the store may call. lib/rpc may list the bdevs, for save_config,
# and lib/app sizes their pool.
declare -A owner=([libpmem.h]=lib/pm [spdk/bdev.h]="lib/zone lib/rpc lib/app" [spdk/bdev_zone.h]=lib/zone
	[spdk/bdev_module.h]=lib/zone)

status=0
complain() {
	echo "$1" >&2
	status=1
}

for folder in lib/* app/*; do
	[[ -v below[$folder] ]] || complain "$folder has no place in the layers of $0"
	while IFS=: read -r file line header; do
		used=${header%%/*}
		if [[ $folder == lib/* && $folder != lib/bdev_zbd && " ${owner[$header]:-$folder} " != *" $folder "* ]]; then
			complain "$file:$line: only ${owner[$header]} may include $header"
		elif [[ $header == *../* ]] || { [[ -d lib/$used || -d app/$used || $used == lwckv ]] &&
			[[ " ${folder#*/} ${below[$folder]:-} " != *" $used "* ]]; }; then
			complain "$file:$line: $folder may not include $header, which is not below it"
		fi
	done < <(grep -rnE '^\s*#\s*include' "$folder" | sed -E 's/:\s*#\s*include\s*["<]([^">]*).*/:\1/')
done
exit $status
