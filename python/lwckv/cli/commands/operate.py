# SPDX-License-Identifier: BSD-3-Clause
"""The commands for the operator: figures, jobs, options, prefixes and growth."""

import contextlib
import json
import shutil
import sys
import time
from argparse import Namespace

from lwckv import batching
from lwckv.connection import Connection, RpcError
from lwckv.encoding import displayed
from lwckv.ranges import key_range
from lwckv.store import Store

from .. import jobs, prometheus, stats, terminal, units, zones
from ..backup import POLICY
from .arguments import bounds_of, given, key_bytes, show

OPTIONS = ("background_mb_per_sec", "durable_on_device", "large_value_bytes", "value_path")


def _run_job(store: Store, args: Namespace, kind: str) -> batching.Json | None:
    """None if it is left to run in the background."""
    encoding = args.encoding if args.background else "hex"
    number = jobs.start(store, kind, key_range(*bounds_of(args)), encoding)
    if args.background:
        print(number)
        return None
    return jobs.follow(store, number, sys.stderr.isatty())


def verify(store: Store, args: Namespace) -> None:
    if job := _run_job(store, args, "verify"):
        if damage := jobs.damage_lines(job, args.encoding):
            show(damage)
            verdict = "the store is damaged"
            if all(error.get("unreadable") for error in job["errors"]):
                verdict = "the drive has failed reads of records that may be intact"
            raise ValueError(verdict + ", and in more places" * ("more" in job))
        print("No damage found")


def compact(store: Store, args: Namespace) -> None:
    if _run_job(store, args, "compact"):
        print("Compacted")


def jobs_(store: Store, args: Namespace) -> None:
    if (args.action == "cancel") != (args.job is not None):
        raise ValueError("use 'jobs' to list them, or 'jobs cancel JOB'")
    if args.action == "cancel":
        store.call("lwckv_cancel_job", job=args.job)
    elif args.json:
        print(json.dumps(store.call("lwckv_get_jobs"), indent=2))
    else:
        show(jobs.render(store.call("lwckv_get_jobs"), args.encoding))


def options(store: Store, args: Namespace) -> None:
    current = store.call("lwckv_set_options", **given(args, OPTIONS))
    if args.json:
        print(json.dumps(current, indent=2))
    else:
        show(terminal.columns([(name, str(current[name]).lower()) for name in current], left=2))


def _sample(args: Namespace) -> tuple[batching.Json, batching.Json]:
    """For Prometheus, a store that cannot be asked is down: an error would leave stale figures."""
    try:
        with contextlib.closing(Connection(args.socket, args.timeout)) as connection:
            return stats.sample(Store(connection, args.store, wait=False))
    except RpcError as error:
        if not args.prometheus:
            raise
        terminal.say(str(error))
        return {"name": args.store, "state": None}, {}


def stats_(args: Namespace) -> None:
    before, then = None, 0.0
    while True:
        info, counters = _sample(args)
        figures, now = stats.merged(info, counters), time.monotonic()
        if args.json:
            lines = json.dumps(figures, indent=None if args.watch else 2).split("\n")
        elif args.prometheus:
            lines = prometheus.render(info, counters)
        else:
            lines = stats.render(figures, before, now - then)
        if args.watch and sys.stdout.isatty() and not (args.json or args.prometheus):
            lines = lines[: max(shutil.get_terminal_size().lines - 1, 1)]
            print("\x1b[H\x1b[J", end="")
        elif before and not args.json:
            print()
        print("\n".join(lines), flush=True)
        if not args.watch:
            return
        before, then = figures, now
        time.sleep(args.watch)


def zones_(store: Store, args: Namespace) -> None:
    found = list(store.zones())
    if args.json:
        print(json.dumps({"zones": found}, indent=2))
    else:
        show(zones.render(store.info, found))


def prefixes(store: Store, args: Namespace) -> None:
    policy = given(args, POLICY)
    if (args.action == "list") != (args.prefix is None) or (args.action == "set") != bool(policy):
        raise ValueError(
            "use 'prefixes', 'prefixes set P' with --quota or --ttl, or 'prefixes remove P'"
        )
    current = store.prefixes()
    if args.action != "list":
        prefix = key_bytes(args, "prefix")
        if args.action == "remove" and prefix not in current:
            raise ValueError("that prefix has no quota and no default lifetime")
        store.set_prefix(prefix, current.get(prefix, {}) | policy if policy else {})
        return
    listed, rows = [], [("Prefix", "Used", "Quota", "Lifetime")]
    for prefix, each in current.items():
        used = store.call("lwckv_estimate", prefix=prefix.hex(), encoding="hex")["bytes"]
        name = displayed(prefix, args.encoding)
        listed.append({"prefix": name, "used_bytes": used, **each})
        quota = terminal.size(each["quota_bytes"]) if "quota_bytes" in each else "-"
        ttl = units.duration_text(each["default_ttl_ms"]) if "default_ttl_ms" in each else "-"
        rows.append((f"'{name}'", terminal.size(used), quota, ttl))
    show(json.dumps(listed, indent=2).split("\n") if args.json else terminal.columns(rows))


def snapshots(store: Store, args: Namespace) -> None:
    held = store.call("lwckv_get_snapshots")
    rows = [("Snapshot", "Version", "Lease", "Idle")]
    for each in held:
        lease = units.duration_text(each["lease_sec"] * 1000) if each["lease_sec"] else "-"
        idle = units.duration_text(each["idle_ms"] // 1000 * 1000)
        rows.append((str(each["snapshot"]), str(each["version"]), lease, idle))
    show(json.dumps(held, indent=2).split("\n") if args.json else terminal.columns(rows))


def bookmarks(store: Store, args: Namespace) -> None:
    if (args.action == "drop") != (args.version is not None):
        raise ValueError("use 'bookmarks' to list their versions, or 'bookmarks drop VERSION'")
    if args.action == "drop":
        store.call("lwckv_drop_bookmark", version=args.version)
        return
    for version in sorted(store.call("lwckv_get_bookmarks")):
        print(version)


def grow(store: Store, args: Namespace) -> None:
    before, after = store.info["capacity_bytes"], store.call("lwckv_grow_store")["capacity_bytes"]
    if after > before:
        print(f"The capacity has grown from {terminal.size(before)} to {terminal.size(after)}")
    else:
        print(f"The capacity stays {terminal.size(after)}: the bdev has gained no room to use")
