# SPDX-License-Identifier: BSD-3-Clause
"""The plugin that gives SPDK's rpc.py the lwckv_* methods."""

import argparse
import errno
import functools
import json
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

from lwckv import batching
from lwckv.encoding import ENCODINGS, decode, encode, to_base64

# An argument is its flags and its settings for argparse. Its destination is the parameter's name.
Argument = tuple[tuple[str, ...], dict[str, Any]]
# Starts the name of an argument that SPDK's client would otherwise take for its own.
PRIVATE = "lwckv:"


def _arg(*flags: str, **settings: Any) -> Argument:
    return flags, settings


def _switch(flag: str, text: str) -> Argument:
    return _arg(flag, action="store_true", default=None, help=text)


def _off(flag: str, dest: str, text: str) -> Argument:
    return _arg(flag, dest=dest, action="store_false", default=None, help=text)


def _ops(text: str) -> Any:
    try:
        return json.loads(sys.stdin.read() if text == "-" else text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None


def _address(text: str) -> str:
    is_port = text.isdecimal() or (":" in text and "/" not in text)
    return text if is_port else os.path.abspath(text)


LISTEN = _arg("listen", type=_address, help="a socket's path, or HOST:PORT")
NAME = _arg("name", help="the store")
KEY = _arg("key")
BATCH = _arg("batch", type=int, help="from lwckv_open_batch")
OPS = _arg("ops", type=_ops, help='JSON such as [{"op": "put", "key": "k", "value": "v"}], or -')
ENCODING = _arg("-e", "--encoding", choices=ENCODINGS, help="of keys and values (utf8)")
SNAPSHOT = _arg("--snapshot", type=int, help="read as of this one, from lwckv_create_snapshot")
RANGE = [
    _arg("--start", help="the lower bound, which is included"),
    _arg("--end", help="the upper bound, which is left out"),
    _arg("--prefix"),
]
JOB = [NAME, *RANGE, ENCODING, _switch("--background", "return the job's number at once")]
DEVICES = [
    _arg("-b", "--bdev-name", help="without one, the store lives in PM alone"),
    _arg("--memory-mb", type=int, help="a ceiling on the store's DRAM"),
    _arg("-p", "--pm-path", type=os.path.abspath, help="without one, the store has no PM"),
    _arg("--buffer-mb", type=int, help="without PM: the DRAM for the buffer and the cache"),
    _arg("-l", "--log-bdev-name", help="another bdev, for the log"),
    _switch("--emulate-pm", "for benchmarks: trust volatile memory like PM, and keep no log"),
    _arg("-c", "--capacity-bdev-name", help="a second bdev, for the last level"),
    _arg("-m", "--core-mask", help="the reactors that the store may use (all)"),
]
WRITE = [
    _switch("--nosync", "do not wait for the sync of a log or a PM file"),
    _switch("--use-reserve", "let a small write that frees space pass a full store"),
]
LIFETIME = [
    _arg("--ttl-ms", type=int, help="it expires after so long"),
    _arg("--expires-at-ms", type=int, help="it expires at this Unix time"),
    _switch("--no-expiry", "it never does, whatever its prefix says"),
]
EXPLAIN = _switch("--explain", "give a failed check as the result, and not as an error")

METHODS: dict[str, tuple[str, list[Argument]]] = {
    "lwckv_create_store": (
        "Format a bdev, a PM file or both, and open the store",
        [
            NAME,
            *DEVICES,
            _arg("-s", "--pm-size-mb", type=int, help="with --pm-path"),
            _arg("-z", "--zone-size-mb", type=int, help="for a bdev that is not zoned"),
            _arg("--compression", choices=("none", "lz4", "zstd"), help="on the device (none)"),
            _switch("--force", "erase what the bdev and the PM file hold"),
            _arg(
                "--dry-run",
                dest=PRIVATE + "dry_run",
                action="store_true",
                default=None,
                help="write nothing, and show the capacity and the memory",
            ),
        ],
    ),
    "lwckv_open_store": (
        "Recover and open a store",
        [
            NAME,
            *DEVICES,
            _arg("-u", "--uuid", help="fail unless the store has this one"),
            _off("--no-wait", "wait", "return at once; the store waits for its bdev"),
            _switch("--read-only", "write nothing to the bdev or the PM file"),
            _switch("--rebuild-pm", "make a new PM file, and open from the bdev alone"),
            _switch("--accept-data-loss", "go on without the writes that PM or the log has lost"),
            _arg("-s", "--pm-size-mb", type=int, help="of a file that is made anew (as before)"),
        ],
    ),
    "lwckv_close_store": (
        "Close a store",
        [NAME, _off("--no-flush", "flush", "leave the newest writes in PM or the log")],
    ),
    "lwckv_delete_store": ("Wipe an open store, with all its data", [NAME]),
    "lwckv_grow_store": ("Take the room that the store's bdevs have gained", [NAME]),
    "lwckv_probe": ("Say what a bdev holds", [_arg("bdev_name")]),
    "lwckv_get_stores": ("List the stores", [_arg("name", nargs="?", help="only this one")]),
    "lwckv_get_stats": ("Show a store's counters", [NAME]),
    "lwckv_get_zones": (
        "List one page of a store's zones",
        [
            NAME,
            _arg("--first", type=int, help="the 'next' of the page before"),
            _arg("--limit", type=int, help="of the page (4096)"),
        ],
    ),
    "lwckv_give_up_zone": (
        "Let jobs drop, for good, the records that cannot be read in one zone",
        [
            NAME,
            _arg("zone", type=int, help="as the failed read's error names it"),
            _arg("--device", type=int, help="1 for the capacity bdev (0)"),
        ],
    ),
    "lwckv_set_options": (
        "Set the options that are given, and show them all",
        [
            NAME,
            _arg("--background-mb-per-sec", type=int, help="0 is no limit"),
            _arg(
                "--durable-on-device",
                action=argparse.BooleanOptionalAction,
                help="do not trust PM, and keep a log on a bdev",
            ),
            _arg("--large-value-bytes", type=int, help="keep such values apart from their keys"),
            _arg("--value-path", choices=("auto", "direct", "staged"), help="of large values"),
        ],
    ),
    "lwckv_put": (
        "Store a value",
        [
            NAME,
            KEY,
            _arg("value", nargs="?"),
            _arg("-f", "--file", help="take the value's bytes from this file, or from -"),
            ENCODING,
            *LIFETIME,
            *WRITE,
        ],
    ),
    "lwckv_add": (
        "Add to a counter; the lifetime is for a new one",
        [NAME, KEY, _arg("delta", type=int), ENCODING, *LIFETIME, *WRITE],
    ),
    "lwckv_expire": (
        "Give a record another lifetime, or none",
        [NAME, KEY, ENCODING, *LIFETIME, *WRITE],
    ),
    "lwckv_multi_get": (
        "Read up to 256 keys as they are at one moment",
        [NAME, _arg("keys", nargs="+"), ENCODING, SNAPSHOT],
    ),
    "lwckv_get": (
        "Read a value",
        [
            NAME,
            KEY,
            ENCODING,
            SNAPSHOT,
            _arg("--offset", type=int, help="start at this byte"),
            _arg("--length", type=int, help="at most this many bytes"),
            _arg("-f", "--file", help="write the value's bytes to this file"),
        ],
    ),
    "lwckv_delete": ("Delete a key", [NAME, KEY, ENCODING, *WRITE]),
    "lwckv_delete_range": (
        "Delete the keys from start to before end, or those with a prefix",
        [NAME, _arg("start", nargs="?"), _arg("end", nargs="?"), RANGE[2], ENCODING, *WRITE],
    ),
    "lwckv_write_batch": (
        "Apply writes and checks, all or none",
        [NAME, OPS, ENCODING, EXPLAIN, *WRITE],
    ),
    "lwckv_scan": (
        "Read one page of records in key order",
        [
            NAME,
            *RANGE,
            _arg("--limit", type=int, help="of the page (1000)"),
            _arg("--cursor", help="from the page before"),
            _arg("--delimiter", help="list the keys that have it after the prefix as folders"),
            _arg("--since", type=int, help="only what has changed after this bookmark"),
            _switch("--keys-only", "leave the values out"),
            _switch("--reverse", "from the last key down"),
            _switch("--skip-lost", "go past records that are lost, and list their ranges"),
            SNAPSHOT,
            ENCODING,
        ],
    ),
    "lwckv_create_snapshot": (
        "Keep the present state for reading",
        [NAME, _arg("--lease-sec", type=int, help="it ends when unused for so long (300)")],
    ),
    "lwckv_release_snapshot": ("End a snapshot", [NAME, _arg("snapshot", type=int)]),
    "lwckv_get_snapshots": ("List the snapshots that are held", [NAME]),
    "lwckv_estimate": ("Estimate the size of a range of keys", [NAME, *RANGE, ENCODING]),
    "lwckv_set_prefix": (
        "Replace a prefix's quota and default lifetime; with neither, remove it",
        [
            NAME,
            _arg("prefix"),
            _arg("--quota-bytes", type=int),
            _arg("--default-ttl-ms", type=int),
            ENCODING,
        ],
    ),
    "lwckv_get_prefixes": ("List the prefixes that have a quota or a lifetime", [NAME, ENCODING]),
    "lwckv_create_bookmark": (
        "Remember the deletes after a snapshot, for a scan with --since",
        [NAME, _arg("snapshot", type=int)],
    ),
    "lwckv_drop_bookmark": ("Forget a bookmark", [NAME, _arg("version", type=int)]),
    "lwckv_get_bookmarks": ("List the versions of the bookmarks", [NAME]),
    "lwckv_get_deleted_ranges": (
        "List ranges that hold all that range deletes have removed after a bookmark",
        [NAME, _arg("since", type=int), ENCODING],
    ),
    "lwckv_verify": ("Read the records, and list the key ranges that are damaged", JOB),
    "lwckv_compact": ("Merge the records, and free the space of dead ones", JOB),
    "lwckv_get_jobs": ("List the verify and compact jobs", [NAME]),
    "lwckv_cancel_job": ("Stop a job", [NAME, _arg("job", type=int)]),
    "lwckv_sync": ("Make earlier nosync writes durable", [NAME]),
    "lwckv_flush": ("Move everything written so far to the bdev", [NAME]),
    "lwckv_advance_version": (
        "Give every later write a version above this one",
        [NAME, _arg("version", type=int)],
    ),
    "lwckv_open_batch": ("Start a staged batch", [NAME]),
    "lwckv_add_to_batch": ("Add to a staged batch", [NAME, BATCH, OPS, ENCODING]),
    "lwckv_commit_batch": ("Apply a staged batch", [NAME, BATCH, EXPLAIN, *WRITE]),
    "lwckv_abort_batch": ("Drop a staged batch", [NAME, BATCH]),
    "lwckv_resp_start": (
        "Serve a store to Redis clients",
        [
            NAME,
            LISTEN,
            _arg("--password-file", type=os.path.abspath, help="TCP needs one"),
            _switch("--no-auth", "on loopback: let every user of the machine in"),
        ],
    ),
    "lwckv_resp_stop": ("Stop that, and close its connections", [LISTEN]),
    "lwckv_resp_get_listeners": ("List the listeners for Redis clients", []),
    "lwckv_resp_get_commands": ("List the Redis commands, with their keys and effects", []),
    "bdev_zbd_create": (
        "Make a bdev of one of the kernel's zoned block devices",
        [
            _arg("name", help="of the bdev"),
            _arg("filename", help="such as /dev/disk/by-id/..."),
            _switch("--optional", "if the device is absent or goes away, wait for it"),
        ],
    ),
    "bdev_zbd_delete": ("Remove such a bdev", [_arg("name", help="of the bdev")]),
}


class _WholeAnswers:
    """A socket for SPDK's client, which parses all that it has again after each 4 KiB."""

    def __init__(self, inner: socket.socket) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def recv(self, _: int) -> bytes:
        pieces = [self._inner.recv(1 << 20)]
        while pieces[-1] and not pieces[-1].endswith(b"\n"):
            pieces.append(self._inner.recv(1 << 20))
        return b"".join(pieces)


def _in_base64(params: batching.Json) -> batching.Json:
    key = decode(params["key"], params.get("encoding", "utf8"), "key")
    return params | {"key": to_base64(key), "encoding": "base64"}


def _put(call: batching.Call, params: batching.Json) -> Any:
    if ("value" in params) == ("file" in params):
        raise ValueError("it takes a value, or --file")
    if "file" in params:
        value = batching.read_value(params.pop("file"))
        params = _in_base64(params) | {"value": to_base64(value)}
    return call("lwckv_put", params)


def _get(call: batching.Call, params: batching.Json) -> Any:
    path = params.pop("file", None)
    if path is None:
        try:
            return call("lwckv_get", dict(params))
        except Exception as error:
            # SPDK's client gives the code only as text. Base64 fits where other encodings do not.
            if f'"code": {-errno.E2BIG},' not in getattr(error, "message", ""):
                raise
    if (result := call("lwckv_get", _in_base64(params))) is None:
        return None
    value = decode(result.pop("value"), "base64", "value")
    if path is None:
        return {"value": encode(value, params.get("encoding", "utf8")), **result}
    with open(path, "wb", opener=functools.partial(os.open, mode=0o600)) as file:
        file.write(value)
    return result


def _handler(method: str, names: list[str]) -> Callable[[argparse.Namespace], None]:
    def handle(args: argparse.Namespace) -> None:
        given = {name.removeprefix(PRIVATE): getattr(args, name) for name in names}
        params = {name: value for name, value in given.items() if value is not None}
        if isinstance(getattr(args.client, "sock", None), socket.socket):
            args.client.sock = _WholeAnswers(args.client.sock)
        call = args.client.call
        if not args.dry_run:
            call = functools.partial(batching.call_any_size, call)
        special = {"lwckv_put": _put, "lwckv_get": _get}.get(method)
        try:
            result = special(call, params) if special else call(method, params)
        except (ValueError, OSError) as error:
            sys.exit(f"{method}: {error}")
        print(json.dumps(result, indent=2))

    return handle


def spdk_rpc_plugin_initialize(subparsers: Any) -> None:
    for method, (text, arguments) in METHODS.items():
        parser = subparsers.add_parser(method, help=text, description=text)
        names = [parser.add_argument(*flags, **settings).dest for flags, settings in arguments]
        parser.set_defaults(func=_handler(method, names))
