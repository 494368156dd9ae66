#!/usr/bin/env bash
# Installs the Debian packages of the named groups that are missing: packages.sh GROUP ...
set -euo pipefail

declare -A groups=(
	[build]="build-essential pkg-config xz-utils debian-archive-keyring meson ninja-build nasm
		autoconf automake libtool patchelf libaio-dev liburing-dev uuid-dev libssl-dev libnuma-dev
		liblz4-dev libzstd-dev libkeyutils-dev libbsd-dev libcunit1-dev libjson-c-dev libncurses-dev
		libpmem-dev libxxhash-dev libinih-dev python3 python3-pyelftools python3-jinja2
		python3-tabulate python3-yaml python3-tqdm fio"
	[peers]="libleveldb1d liblmdb0 python3-matplotlib redis-tools"
	[test]="python3-pytest python3-hypothesis python3-pip python3-venv git groff-base abigail-tools
		rocksdb-tools redis-tools ccache tcl"
	[deb]="dpkg-dev"
	[vm]="qemu-system-x86 busybox-static cpio kmod ndctl e2fsprogs zbd-utils"
	[coverage]="gcovr"
	[fuzz]="clang libclang-rt-dev"
	[lint]="clang-format clang-tidy libclang-rt-dev shellcheck python3-venv"
)

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian, so nothing is installed. The packages are listed in $0." >&2
	exit 0
fi

missing=()
for group in "$@"; do
	for package in ${groups[$group]}; do
		status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
		[[ $status == installed || " ${missing[*]} " == *" $package "* ]] || missing+=("$package")
	done
done
((${#missing[@]})) || exit 0

as_root=()
if ((EUID != 0)); then
	if ! command -v sudo >/dev/null || ! sudo -v; then
		echo "Packages are missing. Ask an administrator to run:" >&2
		echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
		exit 1
	fi
	as_root=(sudo)
fi

echo "Installing ${missing[*]}"
# One unreachable third-party source must not stop us; the install says if a package is missing.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
	apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
