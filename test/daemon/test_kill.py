import pytest
from kills import kill_under_load


@pytest.mark.parametrize("pm_kind", ["volatile", "file"])
def test_fifty_kills_lose_no_acknowledged_write_and_tear_no_batch(fast_daemon, pm_kind):
    if pm_kind == "file":
        fast_daemon.pm = fast_daemon.dir / "pm"
    store = fast_daemon.create()
    assert store.info["pm_kind"] == pm_kind
    kill_under_load(fast_daemon, store, kills=50, seconds=0.6)
