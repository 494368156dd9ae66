import os

import pytest
from harness import Daemon, serve

CHECKED = os.environ.get("LWCKV_VARIANT", "sanitized")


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
