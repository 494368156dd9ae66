#!/usr/bin/env bash
# Packs what `make parts` has built as build/lwckv_VERSION_ARCH.deb. It needs no root.
#   DEB_MAINTAINER   the package's Maintainer field
#   DEB_FOLDER       where to put it (build)
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=$(/usr/bin/python3 -B scripts/lwckv --version | cut -d" " -f2)
architecture=$(dpkg --print-architecture)
package=${DEB_FOLDER:-build}/lwckv_${version}_$architecture.deb
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/lwckv

# The packages of the shared libraries that the programs load.
needed_to_run() {
	echo 'Source: lwckv' >"$work/debian/control"
	# liblwckv.so leaves SPDK's symbols to the application, so those warnings are off.
	(cd "$work" && dpkg-shlibdeps -O --warnings=0 "$root"/usr/bin/lwckv_* "$root"/usr/lib/*.so.*.*) |
		sed 's/^shlibs:Depends=//'
}

# The packages of the libraries that the .pc files name.
needed_to_link() {
	local name files=()
	while read -r name; do
		files+=("*/$(cc -print-multiarch)/lib$name.[as]*")
	done < <(grep -ohP '(?<= -l)(?!lwckv)\w+' "$root"/usr/lib/pkgconfig/*.pc | sort -u)
	dpkg-query --search "${files[@]}" | grep -E '\.(a|so)$' | cut -d: -f1 | sort -u |
		paste -sd, | sed 's/,/, /g'
}

pkg/install.sh /usr "$root"
gzip -9n "$root"/usr/share/man/man1/*
install -D -m 644 -t "$root/DEBIAN" pkg/deb/triggers
for script in postinst prerm postrm; do
	install -m 755 "pkg/deb/$script.sh" "$root/DEBIAN/$script"
done
to_run=$(needed_to_run)
to_link=$(needed_to_link)
cat - pkg/deb/control >"$root/DEBIAN/control" <<END
Package: lwckv
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The lwckv authors}
Installed-Size: $(du -sk --apparent-size "$root" | cut -f1)
Depends: $to_run, $to_link, python3 (>= 3.11), python3-tqdm, init-system-helpers
END
(cd "$root" && find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles &&
	find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
find "$root/usr/lib" -maxdepth 1 -type l -name 'liblwckv*.so.*' -printf '%f\n' |
	sed "s/\.so\.\(.*\)/ \1 lwckv (>= $version)/" >"$root/DEBIAN/shlibs"
dpkg-deb --root-owner-group -Zzstd -z3 --build "$root" "$package" >/dev/null
echo "Made $package"
