#!/usr/bin/python3
"""Shows that the simulator can fail: takes out each persist, flush and checksum test in turn.

usage: mutate.py [TEXT ...]   only the places whose "file:line: source" holds one of the texts
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
USUAL = "sim", "1", "48"
# These seeds begin with stores that have a log on a bdev.
WITH_LOG = "sim", "9", "40"
# Only large segments make a merge wait for its own write.
LARGE = "sim_large", "1", "12"
# Several times what those seeds take.
TIMEOUT_SECONDS = 1800

EXPIRED_IS_DROPPED = (
    "retention_has_expired(rule, record) ? false : record->kind != RECORD_DELETE ||"
)
SHEDS_WHAT_IS_OLDER = "shed_takes(shape, &table->segments[table->segment_count - 1 - count]->info)"

# What a safeguard looks like, and what takes it out.
MUTATIONS = [
    (r"\b(crc_holds|crc_equal|block_holds)\(", "ALWAYS("),
    (r"entry_tag\(entry\) !=\s+pmtable", "false && pmtable"),
    (r"\(\*top\)->recheck\(", "!ALWAYS("),
    (r"\tpm_file_fence\(&", "\t(void)(&"),
    (r"(?<= )pm_sync\((?=(pm|log))", "0 && ("),
    (r"(?<= )pm_await_sync\(", "!ALWAYS("),
    (r"\t(record|pmtable)_erase\(", "\t(void)("),
    (r"committer->buffer->log.durable.seq >= commit_last_seq\(change\)", "true"),
    (r"(?<= )log_await\(", "!ALWAYS("),
    (r'\{"[^"]*", (log_flush|label_flush|open_flush_device)\},', ""),
    # The log on a bdev: its syncs, and how its end is told from damage.
    (r"device_submit\(wal->zones->device, &wal->flush_io,[^;]*", "wal_flushed(&wal->flush_io, 0)"),
    (r"\? SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS", "? 0"),
    (r"wal->cut = WAL_CUT;", ""),
    (r"number > reader->hole \+ page->lag", "false"),
    (r"if \(durable && !reader->skipping\)", "if (false)"),
    (r"wal_is_far_ahead\(wal\) \|\|", ""),
    (r"wal->witnessed >= wal->records_end", "true"),
    (r"\(int32_t\)\(page->commit - [^&]*", "false "),
    (r"span->last_bytes != 0", "false"),
    (r"read->rc != 0 && !reader->accept_loss", "false"),
    # What scans remember of deleted keys must yield to puts, and to older views.
    (r"\tvoids_fill\(&", "\t(void)(&"),
    (r"void_fill\(watch, key\);", ""),
    (r"range->view <= view.seq &&", ""),
    (r"!slice->incomplete", "true"),
    # A purge under a snapshot must leave tombstones.
    (r"loop.added = false", "loop.retention.erased_seq = job->loop.retention.purged_seq"),
    # An expired record must hide what is older, and stay expired whatever the clock does.
    (r"(?<=return )!retention_is_tombstone\(rule, record\) \|\|", EXPIRED_IS_DROPPED),
    (r"(?<=while \(count < table->segment_count && )shed_takes\([^)]*\)", SHEDS_WHAT_IS_OLDER),
    (r"(?<=unsynced = )!clock_secure\(", "!ALWAYS("),
    (r"views_earliest\(&rule->views, record->seq, rule->time_ms\)", "rule->time_ms"),
    # A bookmark needs the tombstones after it, and what is left of range deletes.
    (r"rule->bookmark < record->seq", "false"),
    (r"swaths_insert\(catalog, swath_of\(range\), most\);", ""),
    # A growth may be cut short after its superblock.
    (r"(?<=levels_gained = )geometry.levels - superblock->geometry.levels", "0"),
    # These give up what might still be read.
    (r"(?<=given_up = )zones->zones\[zone\]\.given_up", "true"),
    (r"rc == -EBADMSG(?= \? output_lose)", "true"),
    (r"rc != -EBADMSG(?=\) {\s+return rc;\s+}\s+memset)", "false"),
    (r"collector->read_rc != 0", "false"),
    (r": collect_give_way\(", ": (collect_end_key(job), 0) && collect_give_way("),
    # These go on after a failed write as if nothing were in doubt.
    (r"(?<=committer->stalled = )rc == DEVICE_REFUSED", "false"),
    (r"manifest->pages_left = 0;", ""),
    (r": stream_check_place\(", ": !ALWAYS("),
]


def is_mutable(path):
    return path.suffix == ".c" or path.name == "retention.h"


def places(tree):
    texts = {path: path.read_text() for path in sorted(tree.glob("lib/*/*.[ch]"))}
    for pattern, _ in MUTATIONS:
        if not any(re.search(pattern, text) for text in texts.values()):
            sys.exit(f"no safeguard looks like {pattern} any more")
    for path, text in texts.items():
        for pattern, replacement in MUTATIONS:
            # Other headers only define the safeguards.
            for match in re.finditer(pattern, text if is_mutable(path) else ""):
                line = text.count("\n", 0, match.start())
                name = f"{path.relative_to(tree)}:{line + 1}: {text.splitlines()[line].strip()}"
                yield name, path, text, text[: match.start()] + replacement + text[match.end() :]


def run_for(path):
    if path.parent.name == "log" and path.name != "in_pm.c":
        return WITH_LOG
    return LARGE if path.match("merge/output.c") else USUAL


def simulate(tree, run):
    """Returns what the simulator found, or None."""
    program, *seeds = run
    flags = "CFLAGS=-w '-DALWAYS(...)=1'"
    build = ["make", "-s", "-f", "mk/build.mk", "OPTIMIZE=-O2", flags, f"build/bin/{program}"]
    subprocess.run(build, cwd=tree, check=True, stdout=subprocess.DEVNULL)
    command = [tree / "build/bin" / program, *seeds]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return "it hangs"
    if done.returncode in (0, 2):
        return None
    return " ".join(done.stderr.split())[-150:] or f"signal {-done.returncode}"


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        for folder in "include", "lib", "mk", "test":
            shutil.copytree(TOP / folder, tree / folder)
        if found := simulate(tree, USUAL) or simulate(tree, LARGE):
            sys.exit(f"the simulator fails with nothing taken out: {found}")
        for place, path, original, mutated in list(places(tree)):
            if len(sys.argv) > 1 and not any(text in place for text in sys.argv[1:]):
                continue
            path.write_text(mutated)
            found = simulate(tree, run_for(path))
            path.write_text(original)
            missed += found is None
            print(f"{'caught' if found else 'MISSED'} {place}\n\t{found or ''}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
