#!/usr/bin/env bash
# Fetches and builds SPDK, with its DPDK and ISA-L, in the user's cache.
#   spdk.sh path    prints the folder of the build
#   spdk.sh build   makes it, unless it is there
#
# Debian has no SPDK package, but the source package of Ceph in sid carries SPDK 26.01.
set -euo pipefail

readonly oldest=26.01
readonly known_archive=ceph_20.2.4+ds.orig.tar.xz
readonly known_sha256=190b4ca726717069b1d85b613aab99f9976a488129352a66a5ff41ada5d06730
readonly subtree=src/nvmeof/gateway/spdk
# No apps: this copy's libspdk_nvmf links only together with Ceph's rbd module.
readonly options=(--target-arch=x86-64-v3 --disable-tests --disable-unit-tests --disable-examples
	--disable-apps --with-uring --without-vhost --without-virtio --without-nvme-cuse
	--without-fsdev --without-aio-fsdev)

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
dir=$cache/spdk-$oldest-$(echo "${options[*]}" | sha256sum | cut -c1-8)

fail() {
	echo "spdk.sh: $1" >&2
	echo "To use an SPDK $oldest or later that you built yourself: make SPDK_DIR=/path/to/spdk" >&2
	exit 1
}

# shellcheck source=mk/sources.sh
source "$(dirname "$0")/sources.sh"

download() {
	local state=$cache/apt
	echo "Downloading SPDK's source (250 MB)"
	download_source "$state" sid ceph
	if [[ -f $state/$known_archive ]]; then
		echo "$known_sha256  $state/$known_archive" | sha256sum --check --quiet ||
			fail "$known_archive has the wrong checksum"
	fi
}

unpack() {
	local archive version
	archive=$(find "$cache/apt" -maxdepth 1 -name 'ceph_*.orig.tar.*' | sort -V | tail -n 1)
	echo "Unpacking $(basename "$archive")"
	rm -rf "$dir"
	mkdir -p "$dir"
	tar -xf "$archive" -C "$dir" --no-same-owner --strip-components=5 --wildcards \
		--no-wildcards-match-slash "*/$subtree" ||
		fail "$(basename "$archive") no longer holds SPDK under $subtree"
	version=$(cut -d. -f1,2 "$dir/VERSION")
	printf '%s\n' "$oldest" "$version" | sort -CV ||
		fail "$(basename "$archive") holds SPDK $version, and lwckv needs $oldest or later"
}

show_progress() {
	local steps=0
	while read -r _; do
		steps=$((steps + 1))
		if [[ -t 1 ]]; then
			printf '\r  %d steps, %d s' "$steps" "$SECONDS"
		elif ((steps % 250 == 0)); then
			echo "  $steps steps, $SECONDS s"
		fi
	done
	[[ ! -t 1 ]] || echo
}

build() {
	local log=$dir/build.log
	echo "Building SPDK, once (about 5 minutes; the log is $log)"
	# SPDK's generators need the modules of Debian's Python, and none of the calling make's flags.
	(cd "$dir" && export PATH=/usr/bin:$PATH && unset MAKEFLAGS MAKELEVEL CC CFLAGS LDFLAGS &&
		./configure "${options[@]}" && make -j"$(nproc)") 2>&1 | tee "$log" | show_progress || {
		tail -n 20 "$log" >&2
		fail "SPDK did not build"
	}
}

# It needs only the ciphers of ISA-L, while --with-crypto would also build DPDK's drivers.
build_crypto() {
	(unset MAKEFLAGS MAKELEVEL CC CFLAGS LDFLAGS && make -C "$dir/module/bdev/crypto") \
		>>"$dir/build.log" 2>&1 || fail "SPDK's crypto bdev did not build: see $dir/build.log"
}

case ${1:-} in
path)
	echo "$dir"
	;;
build)
	mkdir -p "$cache"
	exec 9>"$cache/lock"
	flock 9
	if [[ ! -f $dir/.built ]]; then
		grep -qw avx2 /proc/cpuinfo || fail "this build needs an x86-64 processor with AVX2"
		download
		unpack
		build
		touch "$dir/.built"
		rm -rf "$cache/apt"
	fi
	[[ -f $dir/build/lib/pkgconfig/spdk_bdev_crypto.pc ]] || build_crypto
	;;
*)
	echo "usage: $0 path|build" >&2
	exit 2
	;;
esac
