#!/usr/bin/env bash
# Boots an emulated machine with ZNS, SMR and NVDIMMs, and runs test/vm there with the real drivers.
# With `shell` it gives a root shell there instead.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly form=${1:-}
case $form in
short) seconds=900 ;;
long) seconds=7200 ;;
shell) seconds=0 ;;
*)
	echo "usage: $0 short|long [PYTEST ARGUMENT ...], or $0 shell" >&2
	exit 2
	;;
esac
shift
[[ $form == shell ]] || exec </dev/null
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lwckv
package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image-[0-9]/ { print $2; exit }')
version=${package#linux-image-}
kernel=$cache/$package
work=$(mktemp -d /var/tmp/lwckv-vm.XXXXXX)
trap 'rm -rf "$work"' EXIT

# Debian's kernel is unpacked, and not installed.
if [[ ! -f $kernel/lib/modules/$version/modules.dep ]]; then
	echo "Fetching $package"
	(cd "$work" && apt-get download -qq "$package" 2>download.log) || { cat "$work/download.log" >&2; exit 1; }
	mkdir -p "$kernel"
	dpkg -x "$work/$package"_*.deb "$kernel"
	[[ -d $kernel/lib ]] || ln -s usr/lib "$kernel/lib"
	/sbin/depmod -b "$kernel" "$version"
fi

# The first root only mounts this machine's, read-only.
mkdir -p "$work/initramfs/"{bin,host}
cp /bin/busybox "$work/initramfs/bin"
{
	echo '#!/bin/busybox sh'
	echo '/bin/busybox --install -s /bin'
	/sbin/modprobe -d "$kernel" -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		cp "$module" "$work/initramfs"
		echo "insmod /${module##*/}"
	done
	echo 'mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host'
	printf 'chroot /host /bin/bash'
	printf ' %q' "$PWD/test/vm/guest.sh" "$kernel" "$form" "$@"
	printf '\necho "guest status $?"\npoweroff -f\n'
} >"$work/initramfs/init"
chmod +x "$work/initramfs/init"
(cd "$work/initramfs" && find . | cpio --quiet -o -H newc) >"$work/initrd"
truncate -s 384M "$work/zns"
truncate -s 192M "$work/pm0" "$work/pm1"

# Writes are at most 128 KiB, so that longer ones go as zone appends.
timeout --foreground $seconds qemu-system-x86_64 \
	-accel tcg -cpu max -smp 2 -machine q35,nvdimm=on,kernel-irqchip=split -m 3G,slots=2,maxmem=8G \
	-nic none -display none -monitor none -no-reboot \
	-chardev stdio,id=console,signal=off -serial chardev:console \
	-kernel "$kernel/boot/vmlinuz-$version" -initrd "$work/initrd" \
	-append "console=ttyS0 quiet loglevel=1 panic=-1 intel_iommu=on mitigations=off hugepages=320" \
	-device intel-iommu,intremap=on,caching-mode=on,aw-bits=48 \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
	-drive "file=$work/zns,if=none,id=zns,format=raw,cache=unsafe" \
	-device nvme,serial=zns,addr=0x10,mdts=5 \
	-device nvme-ns,drive=zns,logical_block_size=4096,physical_block_size=4096,zoned=true,zoned.zone_size=4M,zoned.zone_capacity=2900K,zoned.max_open=14,zoned.max_active=14 \
	-object "memory-backend-file,id=pm0,share=on,mem-path=$work/pm0,size=192M,align=2M" -device nvdimm,memdev=pm0 \
	-object "memory-backend-file,id=pm1,share=on,mem-path=$work/pm1,size=192M,align=2M" -device nvdimm,memdev=pm1 \
	-trace 'pci_nvme_err_*zone*' -trace 'pci_nvme_err_*write*' -trace 'pci_nvme_err_insuff*' \
	-trace 'pci_nvme_err_append*' -trace pci_nvme_flush_ns -D "$work/trace" | tee "$work/console"

[[ $form != shell ]] || exit 0
grep -q '^guest status 0' "$work/console"
if grep pci_nvme_err "$work/trace"; then
	echo "The ZNS drive has refused commands for breaking zone rules." >&2
	exit 1
fi
if (($# == 0)) && ! grep -q pci_nvme_flush_ns "$work/trace"; then
	echo "No flush has reached the ZNS drive." >&2
	exit 1
fi
