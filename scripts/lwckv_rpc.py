# SPDX-License-Identifier: BSD-3-Clause
"""The plugin that gives SPDK's rpc.py the lwckv_* methods."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from lwckv_client import batching
from lwckv_client.encoding import ENCODINGS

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


NAME = _arg("name", help="the store")
KEY = _arg("key")
BATCH = _arg("batch", type=int, help="from lwckv_open_batch")
OPS = _arg("ops", type=_ops, help='JSON such as [{"op": "put", "key": "k", "value": "v"}], or -')
ENCODING = _arg("-e", "--encoding", choices=ENCODINGS, help="of keys and values (utf8)")
DEVICES = [
    _arg("-b", "--bdev-name", help="without one, the store lives in PM alone"),
    _arg("--memory-mb", type=int, help="a ceiling on the store's DRAM"),
    _arg("-p", "--pm-path", required=True, type=os.path.abspath),
    _arg("-c", "--capacity-bdev-name", help="a second bdev, for the last level"),
    _arg("-m", "--core-mask", help="the reactors that the store may use (all)"),
]
WRITE = [
    _switch("--nosync", "do not wait for an ordinary PM file's sync"),
    _switch("--use-reserve", "let a small write that frees space pass a full store"),
]

METHODS: dict[str, tuple[str, list[Argument]]] = {
    "lwckv_create_store": (
        "Format a bdev and a PM file, and open the store",
        [
            NAME,
            *DEVICES,
            _arg("-s", "--pm-size-mb", required=True, type=int),
            _arg("-z", "--zone-size-mb", type=int, help="for a bdev that is not zoned"),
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
            _switch("--accept-data-loss", "go on without the writes that PM had and has lost"),
            _arg("-s", "--pm-size-mb", type=int, help="of the rebuilt file (as the first)"),
        ],
    ),
    "lwckv_close_store": (
        "Close a store",
        [NAME, _off("--no-flush", "flush", "leave the newest writes in PM")],
    ),
    "lwckv_get_stores": ("List the stores", [_arg("name", nargs="?", help="only this one")]),
    "lwckv_get_stats": ("Show a store's counters", [NAME]),
    "lwckv_put": ("Store a value", [NAME, KEY, _arg("value"), ENCODING, *WRITE]),
    "lwckv_get": (
        "Read a value",
        [NAME, KEY, ENCODING, _arg("--offset", type=int), _arg("--length", type=int)],
    ),
    "lwckv_delete": ("Delete a key", [NAME, KEY, ENCODING, *WRITE]),
    "lwckv_write_batch": ("Apply puts and deletes, all or none", [NAME, OPS, ENCODING, *WRITE]),
    "lwckv_scan": (
        "Read one page of records in key order",
        [
            NAME,
            _arg("--start", help="the first key"),
            _arg("--end", help="stop before this key"),
            _arg("--prefix"),
            _arg("--limit", type=int, help="of the page (1000)"),
            _arg("--cursor", help="from the page before"),
            _switch("--keys-only", "leave the values out"),
            ENCODING,
        ],
    ),
    "lwckv_verify": (
        "Read everything, and list the key ranges that are damaged",
        [NAME, _arg("--start"), _arg("--end"), ENCODING],
    ),
    "lwckv_sync": ("Make earlier nosync writes durable", [NAME]),
    "lwckv_flush": ("Move everything written so far to the bdev", [NAME]),
    "lwckv_open_batch": ("Start a staged batch", [NAME]),
    "lwckv_add_to_batch": ("Add to a staged batch", [NAME, BATCH, OPS, ENCODING]),
    "lwckv_commit_batch": ("Apply a staged batch", [NAME, BATCH, *WRITE]),
    "lwckv_abort_batch": ("Drop a staged batch", [NAME, BATCH]),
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


def _handler(method: str, names: list[str]) -> Callable[[argparse.Namespace], None]:
    def handle(args: argparse.Namespace) -> None:
        given = {name.removeprefix(PRIVATE): getattr(args, name) for name in names}
        params = {name: value for name, value in given.items() if value is not None}
        try:
            result = batching.call_any_size(args.client.call, method, params)
        except ValueError as error:
            sys.exit(f"{method}: {error}")
        print(json.dumps(result, indent=2))

    return handle


def spdk_rpc_plugin_initialize(subparsers: Any) -> None:
    for method, (text, arguments) in METHODS.items():
        parser = subparsers.add_parser(method, help=text, description=text)
        names = [parser.add_argument(*flags, **settings).dest for flags, settings in arguments]
        parser.set_defaults(func=_handler(method, names))
