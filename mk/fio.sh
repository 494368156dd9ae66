#!/usr/bin/env bash
# Fetches the headers of the installed fio, which its package lacks, into the user's cache.
#   fio.sh path    prints their folder, or nothing if fio is not installed from a Debian package
#   fio.sh build   makes it, unless it is there
set -euo pipefail

fail() {
	echo "fio.sh: $1" >&2
	echo "To use a configured source tree of your fio: make FIO_DIR=/path/to/fio" >&2
	echo "To do without the fio engine: make FIO_DIR=" >&2
	exit 1
}

# shellcheck source=mk/sources.sh
source "$(dirname "$0")/sources.sh"

read -r status version < <(dpkg-query -W -f '${db:Status-Status} ${source:Version}\n' fio 2>/dev/null) || true
[[ ${status:-} == installed ]] || exit 0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
dir=$cache/fio-${version//:/_}

case ${1:-} in
path)
	echo "$dir"
	;;
build)
	mkdir -p "$cache"
	exec 9>"$cache/fio.lock"
	flock 9
	[[ ! -f $dir/.built ]] || exit 0
	echo "Downloading the headers of fio $version"
	rm -rf "$dir"
	download_source "$dir/apt" "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "fio=$version"
	tar -xf "$dir"/apt/fio_*.orig.tar.*z* -C "$dir" --no-same-owner --strip-components=1
	# It writes config-host.h, which the other headers need.
	(cd "$dir" && unset CC CFLAGS LDFLAGS && ./configure --disable-native >configure.log 2>&1) ||
		fail "fio's configure failed: see $dir/configure.log"
	touch "$dir/.built"
	rm -rf "$dir/apt"
	;;
*)
	echo "usage: $0 path|build" >&2
	exit 2
	;;
esac
