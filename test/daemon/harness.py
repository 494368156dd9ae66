"""The real daemon, on temporary files."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(TOP / "python"))

from lwckv.connection import Connection, RpcError  # noqa: E402
from lwckv.store import Store  # noqa: E402

MIB = 1 << 20

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lwckv"
needs_rocksdb = pytest.mark.skipif(
    not (CACHE / "rocksdb/.installed").exists(),
    reason="RocksDB is not installed: `make peers` needs micromamba, mamba or conda",
)


class Daemon:
    top = TOP
    emulate_pm = True
    memory = ["--no-huge", "-s", "512", "--no-pci"]

    def __init__(self, variant):
        self.program = TOP / "build" / variant / "bin" / "lwckv_tgt"
        self.dir = Path(tempfile.mkdtemp(prefix="lwckv-", dir="/var/tmp"))
        self.tmpfs = Path(tempfile.mkdtemp(prefix="lwckv-", dir="/dev/shm"))
        self.socket = str(self.dir / "socket")
        self.device = self.dir / "device"
        self.pm = self.tmpfs / "pm"
        self.process = None
        self.connection = None

    def launch(self, *arguments):
        """Returns once the socket is there."""
        flags = [*self.memory, "--disable-cpumask-locks", "-r", self.socket]
        with open(self.dir / "log", "ab") as log:
            self.process = subprocess.Popen([self.program, *flags, *arguments], stderr=log)
        deadline = time.monotonic() + 60
        while True:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(self.socket) == 0:
                    break
            time.sleep(0.01)
        self.connection = Connection(self.socket)

    def start(self, *arguments):
        self.launch(*arguments)
        self.call("framework_wait_init")

    def log(self):
        return (self.dir / "log").read_text()

    def call(self, method, **params):
        return self.connection.call(method, params)

    def error(self, method, **params):
        with pytest.raises(RpcError) as caught:
            self.call(method, **params)
        return -caught.value.code, str(caught.value)

    def add_bdev(self, name="disk", path=None, size=256 * MIB, **more):
        path = path or self.device
        if not path.exists():
            with open(path, "wb") as file:
                os.posix_fallocate(file.fileno(), 0, size)
        self.call("bdev_aio_create", name=name, filename=str(path), block_size=4096, **more)

    def devices(self):
        return {"name": "default", "bdev_name": "disk", **self.medium()}

    def medium(self):
        """PM on tmpfs stands for the real thing, unless a test has set `pm` to None."""
        return {"pm_path": str(self.pm), "emulate_pm": self.emulate_pm} if self.pm else {}

    def size(self):
        return {"pm_size_mb" if self.pm else "buffer_mb": 16}

    def create(self):
        """The smallest store."""
        self.add_bdev()
        self.call("lwckv_create_store", **self.devices(), **self.size())
        return self.store()

    def restart(self):
        """With a log, a reboot may as well have come between."""
        if self.pm and not self.emulate_pm and self.pm.is_relative_to(self.tmpfs):
            self.pm.unlink()
        self.start()
        self.add_bdev()
        self.call("lwckv_open_store", **self.devices())
        return self.store()

    def store(self):
        return Store(self.connection, "default")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.connection.close()

    def stop(self):
        """Sanitizers report through the exit status."""
        self.connection.close()
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log()

    def command(self, *arguments):
        return [TOP / "scripts" / "lwckv", "-s", self.socket, *arguments]

    def cli(self, *arguments, status=0, stdin=b""):
        done = subprocess.run(self.command(*arguments), capture_output=True, input=stdin)
        assert done.returncode == status and b"Traceback" not in done.stderr, done.stderr
        return done

    def rpc_py(self, *arguments, status=0, stdin=None):
        command = [TOP / "scripts" / "rpc.py", "-s", self.socket, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, input=stdin)
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done.stdout + done.stderr


def serve(daemon):
    try:
        daemon.start()
        yield daemon
        if daemon.process.returncode is None:
            daemon.stop()
    finally:
        daemon.process.kill()
        shutil.rmtree(daemon.dir)
        shutil.rmtree(daemon.tmpfs)
