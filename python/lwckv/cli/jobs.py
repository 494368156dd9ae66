# SPDX-License-Identifier: BSD-3-Clause
"""Verify and compact, which the daemon runs as jobs."""

import contextlib
import sys
import time

from lwckv import ranges
from lwckv.batching import Json
from lwckv.connection import RpcError
from lwckv.encoding import encode
from lwckv.store import Store

from . import terminal

POLL_SECONDS_MAX = 0.2


def start(store: Store, kind: str, bounds: tuple[bytes, bytes], encoding: str) -> int:
    """The job reports its damaged ranges in this encoding."""
    try:
        texts = [encode(bound, encoding) for bound in bounds]
    except UnicodeDecodeError:
        return start(store, kind, bounds, "base64")
    params = {name: text for name, text in zip(("start", "end"), texts, strict=True) if text}
    return int(store.call(f"lwckv_{kind}", background=True, encoding=encoding, **params)["job"])


def _poll(store: Store, number: int, shown: bool) -> Json:
    pause = 0.005
    while True:
        job: Json = next((j for j in store.call("lwckv_get_jobs") if j["job"] == number), {})
        if not job:
            raise ValueError(f"the daemon no longer knows job {number}")
        if job["state"] != "running":
            return job
        if shown:
            bar = "#" * int(job["percent"] // 4)
            print(f"\r{job['kind']} [{bar:25}] {job['percent']:3.0f}%", end="", file=sys.stderr)
            sys.stderr.flush()
        time.sleep(pause)
        pause = min(2 * pause, POLL_SECONDS_MAX)


def follow(store: Store, number: int, shown: bool) -> Json:
    """Returns the job once it is done. An interrupt cancels it."""
    try:
        try:
            job = _poll(store, number, shown)
        finally:
            if shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    except KeyboardInterrupt:
        # The connection may have been interrupted in the middle of a request.
        with contextlib.closing(store.connection.another()) as connection:
            try:
                connection.call("lwckv_cancel_job", {"name": store.name, "job": number})
                terminal.say(f"job {number} is cancelled")
            except RpcError as error:
                terminal.say(f"job {number} is not cancelled: {error}")
        raise
    if job["state"] == "cancelled":
        raise ValueError(f"job {number} was cancelled")
    if job["state"] != "done":
        raise ValueError(f"job {number} failed: {job.get('error', 'the daemon gives no cause')}")
    return job


def damage_lines(job: Json, encoding: str) -> list[str]:
    """With the keys in this encoding, whichever one the job reports them in."""
    lines = []
    for error in job.get("errors", []):
        keys = ranges.of_json(error, job.get("encoding", "utf8")).described(encoding)
        lines.append(f"{'unreadable' if error.get('unreadable') else 'damaged'}: {keys}")
    return lines


def render(jobs: list[Json], encoding: str) -> list[str]:
    if not jobs:
        return ["No jobs"]
    rows = [[str(job["job"]), job["kind"], job["state"], f"{job['percent']:.0f}%"] for job in jobs]
    heading, *rendered = terminal.columns([["Job", "Kind", "State", "Done"], *rows], left=3)
    lines = [heading]
    for job, line in zip(jobs, rendered, strict=True):
        notes = [job["error"]] if job.get("error") else []
        notes += damage_lines(job, encoding)
        if job.get("more"):
            notes.append("and in more places")
        if job["kind"] == "verify" and job["state"] == "done" and not notes:
            notes.append("no damage found")
        lines += [line, *(f"  {note}" for note in notes)]
    return lines
