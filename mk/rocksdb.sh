#!/usr/bin/env bash
# Installs conda-forge's current RocksDB in the user's cache, where lwckv_bench looks for it.
# Debian's own has its assertions on, which would make it an unfair peer.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
dir=$cache/rocksdb

mkdir -p "$cache"
exec 9>"$cache/rocksdb.lock"
flock 9
[[ ! -f $dir/.installed ]] || exit 0

client=$(type -P micromamba mamba conda | head -n 1) || true
if [[ -z $client ]]; then
	echo "RocksDB comes from conda-forge: install micromamba, mamba or conda." >&2
	exit 1
fi
echo "Installing RocksDB in $dir"
rm -rf "$dir"
"$client" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge rocksdb >/dev/null
touch "$dir/.installed"
