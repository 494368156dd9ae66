"""scan and export with --skip-lost, and the backups that they make."""

import re

import pytest
from test_damage import RECORDS, damage_one_block, reopen, unreadable

RANGE = re.compile(rb"from '(.*?)' to before '(.*?)'")


@pytest.fixture(params=["damage", "lost range"])
def readable(request, daemon):
    """The records that are left in a store with one damaged block."""
    damage_one_block(daemon)
    store = reopen(daemon)
    lost = unreadable(store)
    if request.param == "lost range":
        store.write(b"key0000", RECORDS[b"key0000"])
        store.call("lwckv_compact")
        assert store.call("lwckv_get_stats")["lost_ranges"] == 1
    assert lost
    return {key: value for key, value in RECORDS.items() if key not in lost}


def listing_of(records):
    return b"".join(b"%s\t%s\n" % record for record in records)


def named_once(message, readable):
    [(start, end)] = RANGE.findall(message)
    assert all(start <= key < end for key in RECORDS.keys() - readable.keys())
    return start, end


def test_scan_and_export_give_all_that_can_be_read(daemon, readable, tmp_path):
    for command in ["scan"], ["export", tmp_path / "none.csv"]:
        assert b"--skip-lost" in daemon.cli(*command, status=1).stderr
    assert not list(tmp_path.iterdir())

    done = daemon.cli("scan", "--skip-lost", status=1)
    assert done.stdout == listing_of(readable.items())
    named_once(done.stderr, readable)
    # In reverse the daemon may name a wider range.
    done = daemon.cli("scan", "--skip-lost", "--reverse", status=1)
    start, end = named_once(done.stderr, readable)
    outside = [item for item in readable.items() if not start <= item[0] < end]
    assert len(outside) > 100 and done.stdout == listing_of(reversed(outside))
    assert not daemon.cli("scan", "--skip-lost", "--prefix", "key011").stderr

    named_once(daemon.cli("export", tmp_path, "--skip-lost", status=1).stderr, readable)
    assert {path.name.encode(): path.read_bytes() for path in tmp_path.iterdir()} == readable


def test_a_backup_records_what_it_lacks_and_replace_erases_nothing_there(daemon, readable):
    other = {"name": "other", "pm_path": str(daemon.dir / "other")}
    daemon.call("lwckv_create_store", **other, pm_size_mb=16)
    only_copy = min(RECORDS.keys() - readable.keys())
    for kind in "jsonl", "csv", "tsv":
        path = daemon.dir / f"backup.{kind}"
        path.write_text("the last good backup")
        done = daemon.cli("export", path, "--backup", "--skip-lost", status=1)
        assert (daemon.dir / f"backup.earlier-1.{kind}").read_text() == "the last good backup"
        lost = named_once(done.stderr, readable)
        shown = daemon.cli("check-backup", path, status=1).stdout
        assert named_once(shown, readable) == lost and b"whole" not in shown
        hidden = re.sub(rb".*lwckv_backup_lost.*\n", b"", path.read_bytes())
        assert b"checksum" in daemon.cli("check-backup", "-", stdin=hidden, status=1).stderr

        for key in only_copy, b"newer":
            daemon.cli("--store", "other", "put", key, "kept?")
        told = daemon.cli("--store", "other", "import", path, "--replace").stderr
        assert named_once(told, readable) == lost
        listed = daemon.cli("--store", "other", "scan").stdout.splitlines()
        assert dict(line.split(b"\t") for line in listed) == readable | {only_copy: b"kept?"}


def test_an_earlier_backup_restored_in_place_clears_the_damage(daemon, readable):
    other = {"name": "other", "pm_path": str(daemon.dir / "other")}
    daemon.call("lwckv_create_store", **other, pm_size_mb=16)
    listing = listing_of(RECORDS.items())
    daemon.cli("--store", "other", "import", "-", "--escapes", stdin=listing)
    earlier = daemon.cli("--store", "other", "export", "-", "--backup").stdout
    assert b"--replace" in daemon.cli("import", "-", stdin=earlier, status=1).stderr
    daemon.cli("import", "-", "--replace", stdin=earlier)
    assert dict(daemon.store().scan()) == RECORDS
