# SPDX-License-Identifier: BSD-3-Clause
"""Holds a snapshot for as long as it is read, however slowly."""

import contextlib
import threading
from collections.abc import Iterator

from lwckv.batching import Json
from lwckv.connection import RpcError
from lwckv.store import Store

LEASE_SECONDS = 300
RELEASE_WAIT_SECONDS = 5


def _keep(store: Store, snapshot: int, lease_seconds: int, done: threading.Event) -> None:
    # The reader meets any error here as well, and reports it. Its own connection may have been
    # interrupted in the middle of a request.
    with (
        contextlib.suppress(RpcError),
        contextlib.closing(store.connection.another()) as connection,
    ):
        own = Store(connection, store.name, wait=False)
        while not done.wait(lease_seconds / 4 or None):
            with contextlib.suppress(RpcError):
                own.get(b"\0", snapshot=snapshot, length=1)
        own.call("lwckv_release_snapshot", snapshot=snapshot)


@contextlib.contextmanager
def held(store: Store, lease_seconds: int = LEASE_SECONDS) -> Iterator[Json]:
    """Gives the snapshot and its version. A thread renews the lease while the caller blocks."""
    made = store.call("lwckv_create_snapshot", lease_sec=lease_seconds)
    done = threading.Event()
    arguments = store, made["snapshot"], lease_seconds, done
    keeper = threading.Thread(target=_keep, args=arguments, daemon=True)
    keeper.start()
    try:
        yield made
    finally:
        done.set()
        keeper.join(RELEASE_WAIT_SECONDS)
