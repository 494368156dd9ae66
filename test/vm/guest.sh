#!/usr/bin/env bash
# Runs in the emulated machine, from run.sh: guest.sh KERNEL_FOLDER short|long [PYTEST ARGUMENT ...]
set -euo pipefail
cd "$(dirname "$0")/../.."

export PATH=/usr/sbin:/usr/bin:/sbin:/bin PYTHONDONTWRITEBYTECODE=1
export MODPROBE_OPTIONS="-d $1" LWCKV_VM=$2
shift 2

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
mkdir /run/{upper,work}
mount -t overlay -o lowerdir=/var/tmp,upperdir=/run/upper,workdir=/run/work overlay /var/tmp
mount -t configfs config /sys/kernel/config
busybox ip link set lo up

/usr/bin/python3 -m pytest -q --color=no --tb=short -p no:cacheprovider -p no:hypothesispytest --durations=8 test/vm "$@"
