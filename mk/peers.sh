#!/usr/bin/env bash
# Installs programs from conda-forge in the user's cache, where the benchmarks and the build look.
#   peers.sh rocksdb   its current RocksDB. Debian's has its assertions on, which would be unfair.
#   peers.sh servers   Kvrocks and Valkey
#   peers.sh go        Go, for mk/go.sh. Debian 12's is too old.
set -euo pipefail

declare -A packages=([rocksdb]=rocksdb [servers]="kvrocks valkey-server" [go]=go-nocgo)
read -ra wanted <<<"${packages[$1]}"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
dir=$cache/$1

mkdir -p "$cache"
exec 9>"$dir.lock"
flock 9
[[ ! -f $dir/.installed ]] || exit 0

client=$(type -P micromamba mamba conda | head -n 1) || true
if [[ -z $client ]]; then
	echo "${wanted[*]} comes from conda-forge: install micromamba, mamba or conda." >&2
	exit 1
fi
echo "Installing ${wanted[*]} in $dir"
rm -rf "$dir"
"$client" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge \
	"${wanted[@]}" >/dev/null
touch "$dir/.installed"
