import os
import tempfile
from pathlib import Path

import pytest
from harness import Daemon, serve

CHECKED = os.environ.get("LWCKV_VARIANT", "sanitized")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="lwckv-", dir="/var/tmp") as name:
        yield Path(name)


@pytest.fixture
def tmpfs():
    with tempfile.TemporaryDirectory(prefix="lwckv-", dir="/dev/shm") as name:
        yield Path(name)


@pytest.fixture
def daemon():
    yield from serve(Daemon(CHECKED))


@pytest.fixture
def other_daemon():
    yield from serve(Daemon(CHECKED))


@pytest.fixture
def fast_daemon():
    yield from serve(Daemon(""))


@pytest.fixture(scope="module")
def shared():
    """A daemon with a store, for the tests of one file."""
    for daemon in serve(Daemon(CHECKED)):
        daemon.create()
        yield daemon
