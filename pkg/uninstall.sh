#!/usr/bin/env bash
# Removes what install.sh has copied, except the configuration: uninstall.sh PREFIX [DESTDIR]
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

goal=uninstall
# shellcheck source=pkg/prefix.sh
source pkg/prefix.sh

# remove FOLDER FILE...: those of the folder's files that have these names.
remove() {
	local file
	for file in "${@:2}"; do
		rm -f "$root/$1/${file##*/}"
	done
}

[[ -e $root/bin/lwckv_tgt || -d $root/share/lwckv ]] ||
	fail "lwckv is not installed in ${root:-/}: give the PREFIX that make install had"
[[ -w $root/bin ]] || fail "cannot write to $root: use sudo"

programs=(lwckv lwckv-rpc lwckv_tgt lwckv_bench)
pkgconfig=(pkg/pc/*.in)
remove bin "${programs[@]}" lwckv_node
remove include/lwckv include/lwckv/*.h
remove lib "$root"/lib/liblwckv{,_db}.so* liblwckv{,_rpc,_bdev_zbd}.a
remove lib/lwckv lwckv_fio.so
remove lib/pkgconfig "${pkgconfig[@]%.in}"
remove lib/systemd/system lwckv{,-node}.service
remove share/bash-completion/completions "${programs[@]}"
remove share/doc/lwckv docs/* CHANGELOG.md copyright
remove share/lwckv/conf conf/*
remove share/lwckv/hello app/hello/*
remove share/man/man1 "${programs[@]/%/.1}"
rm -rf "$root/lib/lwckv/spdk" "$root"/share/lwckv/{python,scripts}
remove "$site" lwckv

# One of these may hold the operator's own files: with PREFIX=/var, lib/lwckv has the stores.
for folder in "$root"/{include/lwckv,lib/lwckv,share/doc/lwckv,share/lwckv/{conf,hello,}}; do
	[[ ! -d $folder ]] || rmdir --ignore-fail-on-non-empty "$folder"
done
[[ -n $destdir ]] || echo "Removed lwckv from $prefix. The stores stay, and so does $etc/lwckv."
