#!/usr/bin/env bash
# Runs in the emulated machine, from run.sh: guest.sh KERNEL_FOLDER FORM [PYTEST ARGUMENT ...]
set -euo pipefail
cd "$(dirname "$0")/../.."

export PATH=/usr/sbin:/usr/bin:/sbin:/bin PYTHONDONTWRITEBYTECODE=1
export MODPROBE_OPTIONS="-d $1" LWCKV_VM=$2
shift 2

make_writable() {
	mkdir -p /run/{upper,work}"$1"
	mount -t overlay -o "lowerdir=$1,upperdir=/run/upper$1,workdir=/run/work$1" overlay "$1"
}

# With what docs/hardware.md expects of a machine.
shell() {
	ln -s /proc/self/fd /dev/fd
	make_writable /mnt
	mkdir -p /run/bin /dev/disk/by-id
	ln -s /usr/bin/env /run/bin/sudo
	modprobe scsi_debug zbc=managed dev_size_mb=512 zone_size_mb=4 zone_nr_conv=4 delay=0
	ln -s /dev/sda /dev/disk/by-id/wwn-EXAMPLE
	echo "This is the emulated machine. 'exit' ends it, and nothing in it is kept."
	PATH=/run/bin:$PATH PS1='vm:\w# ' HOME=/run exec setsid --ctty --wait bash --norc -i <>/dev/ttyS0 >&0 2>&1
}

mount -t proc proc /proc
# It formats devices, so it must not run anywhere else.
grep -q 'hugepages=320' /proc/cmdline && [[ $(findmnt -n -o FSTYPE /) == 9p ]] || exit 1
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/shm /dev/hugepages
mount -t hugetlbfs huge /dev/hugepages
mount -t tmpfs run /run
mount -t tmpfs shm /dev/shm
export TMPDIR=/run
modprobe -a overlay vfio-pci vfio_iommu_type1 nfit nd_pmem dax_pmem device_dax crc32c_generic ext4 sd_mod nvmet-tcp
# SPDK needs to write there, and the checkout may be there.
make_writable /var/tmp
mount -t configfs config /sys/kernel/config
busybox ip link set lo up

[[ $LWCKV_VM != shell ]] || shell
/usr/bin/python3 -m pytest -q --color=no --tb=short -p no:cacheprovider -p no:hypothesispytest --durations=8 test/vm "$@"
