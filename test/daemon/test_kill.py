import pytest
from kills import kill_under_load


@pytest.mark.parametrize(
    ("pm_kind", "logged"),
    [("volatile", False), ("file", False), ("volatile", True), ("none", True)],
)
def test_25_kills_lose_no_acknowledged_write_and_tear_no_batch(fast_daemon, pm_kind, logged):
    folder = {"volatile": fast_daemon.tmpfs, "file": fast_daemon.dir}.get(pm_kind)
    fast_daemon.pm, fast_daemon.emulate_pm = folder and folder / "pm", not logged
    store = fast_daemon.create()
    assert (store.info["pm_kind"], store.info["logged"]) == (pm_kind, logged)
    kill_under_load(fast_daemon, store, kills=25, seconds=0.6)
