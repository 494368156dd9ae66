"""The emulated machine's drives, set up as docs/hardware.md says. These tests run only there."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "daemon"))

from harness import Daemon, serve  # noqa: E402

collect_ignore_glob = [] if "LWCKV_VM" in os.environ else ["*"]
ZNS_ADDRESS = "0000:00:10.0"


def run(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done
    return done.stdout


def await_path(pattern):
    deadline = time.monotonic() + 60
    while not (found := sorted(Path("/").glob(pattern))):
        assert time.monotonic() < deadline, f"{pattern} does not appear"
        time.sleep(0.1)
    return found[0]


@pytest.fixture(scope="session")
def fsdax():
    run("ndctl create-namespace -f -e namespace0.0 -m fsdax")
    run(f"mkfs.ext4 -q -b 4096 {await_path('dev/pmem0')} && mkdir /run/pmem")
    run("mount -o dax /dev/pmem0 /run/pmem")
    return Path("/run/pmem/pm")


@pytest.fixture(scope="session")
def devdax():
    run("ndctl create-namespace -f -e namespace1.0 -m devdax")
    return await_path("dev/dax1.*")


@pytest.fixture
def shutdowns():
    """The dirty shutdown count of every NVDIMM. QEMU's have none, so a file stands in for it."""
    folder = Path("/run/nfit")
    folder.mkdir(exist_ok=True)
    dimms = list(Path("/sys/bus/nd/devices").glob("nmem*/nfit"))
    for dimm in dimms:
        run(f"mount --bind {folder} {dimm}")
    yield folder / "dirty_shutdown"
    for dimm in dimms:
        run(f"umount {dimm}")


@pytest.fixture(scope="session")
def zns():
    run(f"echo vfio-pci > /sys/bus/pci/devices/{ZNS_ADDRESS}/driver_override")
    run(f"echo {ZNS_ADDRESS} > /sys/bus/pci/drivers_probe")
    params = {"name": "zns", "trtype": "pcie", "traddr": ZNS_ADDRESS}
    return {"method": "bdev_nvme_attach_controller", "params": params}


def name_the_disk():
    """As udev does. A disk that returns while it is still open gets another sdX."""
    link = Path("/run/disk-by-id")
    link.unlink(missing_ok=True)
    link.symlink_to(await_path("dev/sd?"))
    return link


def _smr(options):
    run(f"modprobe scsi_debug zbc=managed dev_size_mb=256 zone_size_mb=2 delay=0 {options}")
    disk = await_path("sys/block/sd*/queue/scheduler")
    # No scheduler keeps a zone's writes in order, and the kernel splits all above 64 KiB.
    disk.write_text("none")
    (disk.parent / "max_sectors_kb").write_text("64")
    params = {"name": "smr", "filename": str(name_the_disk()), "optional": True}
    yield {"method": "bdev_zbd_create", "params": params}
    run("modprobe -r scsi_debug")


@pytest.fixture
def smr_512e():
    yield from _smr("zone_nr_conv=6 zone_max_open=8 sector_size=512 physblk_exp=3")


@pytest.fixture
def smr_4kn():
    yield from _smr("zone_nr_conv=0 zone_max_open=14 sector_size=4096")


@pytest.fixture(scope="session")
def fabric():
    """The kernel's NVMe-oF target, on this machine's own loopback."""
    target = Path("/sys/kernel/config/nvmet")
    subsystem = target / "subsystems" / "nqn.2016-06.io.spdk:drive"
    namespace, port = subsystem / "namespaces" / "1", target / "ports" / "1"
    run(f"truncate -s 256M /run/remote && mkdir {subsystem} {namespace} {port}")
    for path, value in [
        (subsystem / "attr_allow_any_host", "1"),
        (namespace / "device_path", "/run/remote"),
        (namespace / "buffered_io", "1"),
        (namespace / "enable", "1"),
        (port / "addr_trtype", "tcp"),
        (port / "addr_adrfam", "ipv4"),
        (port / "addr_traddr", "127.0.0.1"),
        (port / "addr_trsvcid", "4420"),
    ]:
        path.write_text(value)
    (port / "subsystems" / subsystem.name).symlink_to(subsystem)
    params = {"name": "remote", "trtype": "tcp", "adrfam": "ipv4", "traddr": "127.0.0.1"}
    params |= {"trsvcid": "4420", "subnqn": subsystem.name}
    # An emulated machine may take longer than SPDK's half a second.
    params |= {"fabrics_connect_timeout_us": 30_000_000}
    return {"method": "bdev_nvme_attach_controller", "params": params}


class DriveDaemon(Daemon):
    """Its bdevs are made by the calls in `drives`."""

    memory = ["-s", "512"]
    emulate_pm = False
    drives = []
    names = {}

    def add_bdev(self):
        for drive in self.drives:
            self.call(drive["method"], **drive["params"])

    def devices(self):
        return {"name": "default", **self.medium(), **self.names}

    def create(self):
        self.add_bdev()
        self.call("lwckv_create_store", **self.devices(), **self.size(), force=True)
        return self.store()


@pytest.fixture
def daemon():
    yield from serve(DriveDaemon(""))
