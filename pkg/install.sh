#!/usr/bin/env bash
# Copies what `make parts` has built: install.sh PREFIX [DESTDIR]
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

goal=install
# shellcheck source=pkg/prefix.sh
source pkg/prefix.sh

version=$(/usr/bin/python3 -B scripts/lwckv --version | cut -d" " -f2)
spdk=$(readlink build/spdk)
spdk=${spdk%/}
rpath="-Wl,-rpath,\${libdir}"
[[ $prefix != /usr ]] || rpath=

# Files are replaced and not rewritten, since a running program may have them mapped.
copy() {
	install -D -m 644 -t "$root/$1" "${@:2}"
}

# fill TEMPLATE TARGET
fill() {
	sed -e "s|@PREFIX@|$prefix|g; s|@ETC@|$etc|g; s|@VERSION@|$version|g; s|@RPATH@|$rpath|" \
		-e "s|@SPDK_LIBS@|$(<build/obj/spdk.libs)|" "$1" | install -D -m 644 /dev/stdin "$2"
}

# binary MODE FILE TARGET. SPDK's messages name source files by the folder that it was built in.
# That is overwritten by as many bytes: spdk///...
binary() {
	install -D -m "$1" "$2" "$3"
	strip --strip-debug "$3"
	perl -0777 -pi -e 'BEGIN { $from = shift } s|\Q$from\E/|"spdk" . "/" x (length($&) - 4)|ge' \
		"$spdk" "$3"
}

install_programs() {
	for program in lwckv_tgt lwckv_bench; do
		binary 755 "build/bin/$program" "$root/bin/$program"
	done
	if [[ -f build/bin/lwckv_node ]]; then
		binary 755 build/bin/lwckv_node "$root/bin/lwckv_node"
		fill pkg/lwckv-node.service.in "$root/lib/systemd/system/lwckv-node.service"
	fi
	if [[ -f build/fio/lwckv_fio.so ]]; then
		binary 644 build/fio/lwckv_fio.so "$root/lib/lwckv/lwckv_fio.so"
	else
		echo "The fio engine is not built, so it is left out" >&2
	fi
}

install_libraries() {
	local name soname
	for name in liblwckv liblwckv_db; do
		soname=$(objdump -p build/lib/$name.so | awk '$1 == "SONAME" { print $2 }')
		binary 644 build/lib/$name.so "$root/lib/$name.so.$version"
		ln -sf "$name.so.$version" "$root/lib/$soname"
		ln -sf "$soname" "$root/lib/$name.so"
	done
	for name in lwckv lwckv_rpc lwckv_bdev_zbd; do
		binary 644 "build/lib/lib$name.a" "$root/lib/lib$name.a"
	done
	copy include/lwckv include/lwckv/*.h
	for template in pkg/pc/*.in; do
		fill "$template" "$root/lib/pkgconfig/$(basename "$template" .in)"
	done
}

# In a folder of its own, where it meets no other SPDK on the machine.
install_spdk() {
	local private=$root/lib/lwckv/spdk
	rm -rf "$private"
	binary 644 build/obj/liblwckv_spdk.a "$private/lib/liblwckv_spdk.a"
	mkdir -p "$private/include"
	cp -rL --no-preserve=mode "$spdk/build/include/spdk" "$private/include"
	copy lib/lwckv/spdk/include/spdk_internal "$spdk"/include/spdk_internal/trace_defs.h
	sed -i -E '/^#define SPDK_CONFIG_\w+ \//d' "$private/include/spdk/config.h"
	# setup.sh finds these beside itself, and the ids of the drives in ../include.
	install -D -m 755 -t "$private/scripts" "$spdk"/scripts/{setup.sh,sync_dev_uevents.sh,spdk-gpt.py}
	copy lib/lwckv/spdk/scripts "$spdk/scripts/common.sh"
	copy lib/lwckv/spdk/scripts/common/setup "$spdk"/scripts/common/setup/*
}

# As in the checkout: a script finds the packages from its real file.
install_clients() {
	local private=$root/share/lwckv/python scripts=$root/share/lwckv/scripts
	rm -rf "$private" "$scripts"
	copy share/lwckv/scripts scripts/lwckv_rpc.py
	copy share/lwckv/python/spdk "$spdk"/python/spdk/*.py
	cp -rL --no-preserve=mode python/lwckv "$private"
	cp -r --no-preserve=mode "$spdk"/python/spdk/{cli,rpc} "$private/spdk"
	find "$private" -name __pycache__ -prune -exec rm -r {} +
	# Where SPDK's own Python package has it.
	sed '1{/^#!/d}' "$spdk/scripts/rpc.py" >"$private/spdk/spdk_rpc.py"
	install -m 755 scripts/lwckv "$scripts/lwckv"
	install -m 755 scripts/rpc.py "$scripts/lwckv-rpc"
	ln -sf ../share/lwckv/scripts/lwckv{,-rpc} "$root/bin"
	mkdir -p "$root/$site"
	ln -sfn ../../../share/lwckv/python/lwckv "$root/$site/lwckv"
}

install_service() {
	fill pkg/lwckv.service.in "$root/lib/systemd/system/lwckv.service"
	if [[ ! -e $destdir$etc/lwckv/lwckv.json ]]; then
		install -D -m 600 pkg/lwckv.json "$destdir$etc/lwckv/lwckv.json"
	fi
	if [[ ! -e $destdir$etc/lwckv/lwckv.env ]]; then
		install -D -m 644 pkg/lwckv.env "$destdir$etc/lwckv/lwckv.env"
	fi
}

install_manuals() {
	local completions=share/bash-completion/completions
	for page in build/obj/*.1; do
		fill "$page" "$root/share/man/man1/$(basename "$page")"
	done
	install -D -m 644 build/obj/completion.bash "$root/$completions/lwckv"
	for program in lwckv-rpc lwckv_tgt lwckv_bench; do
		ln -sf lwckv "$root/$completions/$program"
	done
	copy share/doc/lwckv docs/*.md docs/*.png CHANGELOG.md
	copy share/lwckv/conf conf/*.*
	copy share/lwckv/hello app/hello/*
}

install_licences() {
	(cat LICENSE && cd "$spdk" && for file in LICENSE licenses/* dpdk/license/{README,bsd*} \
		dpdk/license/{isc,mit}.txt isa-l{,-crypto}/LICENSE; do
		[[ ! -f $file ]] || printf '\n---- SPDK, which is linked in: %s\n\n%s\n' "$file" "$(<"$file")"
	done) >"$root/share/doc/lwckv/copyright"
}

[[ -f $spdk/scripts/rpc.py && -d $spdk/build/include/spdk ]] ||
	fail "$spdk lacks SPDK's client or headers: name the tree that SPDK was built in with SPDK_DIR"
{ mkdir -p "$root/bin" && [[ -w $root/bin ]]; } ||
	fail "cannot write to $root: use sudo, or set PREFIX"
install_programs
install_libraries
install_spdk
install_clients
install_service
install_manuals
install_licences
[[ -n $destdir ]] || echo "Installed lwckv $version in $prefix"
