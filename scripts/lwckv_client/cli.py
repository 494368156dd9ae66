# SPDX-License-Identifier: BSD-3-Clause
"""The lwckv command."""

import argparse
import contextlib
import json
import os
import sys
from collections.abc import Callable

from . import transfer
from .connection import Connection, RpcError
from .encoding import ENCODINGS, decode, printable, to_base64
from .store import Store

DEFAULT_SOCKET = "/var/tmp/spdk.sock"
BOUNDS = ("start", "end", "prefix")


def _bytes(args: argparse.Namespace, name: str) -> bytes:
    text = getattr(args, name)
    return os.fsencode(text) if args.encoding == "utf8" else decode(text, args.encoding, name)


def _text(args: argparse.Namespace, data: bytes) -> str:
    if args.encoding == "utf8":
        return printable(data)
    return data.hex() if args.encoding == "hex" else to_base64(data)


def _put(store: Store, args: argparse.Namespace) -> None:
    if (args.value is None) == (args.file is None):
        raise ValueError("put takes a value, or --file")
    if args.file is None:
        value = _bytes(args, "value")
    else:
        with open(sys.stdin.fileno() if args.file == "-" else args.file, "rb") as file:
            value = file.read(store.info["max_value_bytes"] + 1)
    store.write(_bytes(args, "key"), value)


def _get(store: Store, args: argparse.Namespace) -> None:
    key = _bytes(args, "key")
    value = store.get(key)
    if value is None:
        raise ValueError(f"there is no key '{printable(key)}'")
    if args.encoding != "utf8":
        print(_text(args, value))
    elif sys.stdout.isatty():
        print("\n".join(map(printable, value.removesuffix(b"\n").split(b"\n"))))
    else:
        sys.stdout.buffer.write(value)


def _delete(store: Store, args: argparse.Namespace) -> None:
    store.write(_bytes(args, "key"), None)


def _scan(store: Store, args: argparse.Namespace) -> None:
    bounds = {name: _bytes(args, name) for name in BOUNDS}
    for key, value in store.scan(limit=args.limit, keys_only=args.keys_only, **bounds):
        print(_text(args, key) if args.keys_only else f"{_text(args, key)}\t{_text(args, value)}")


def _stats(store: Store, args: argparse.Namespace) -> None:
    stats = store.info | store.call("lwckv_get_stats")
    stats["write_amp"] = round(
        stats["device_write_bytes"] / (stats["user_bytes"] or float("inf")), 3
    )
    if args.json:
        print(json.dumps(stats, indent=2))
        return
    for name, value in stats.items():
        if value != "":
            text = printable(value.encode()) if isinstance(value, str) else f"{value:,}"
            print(f"{name:20}{text}")


def _verify(store: Store, args: argparse.Namespace) -> None:
    result = store.call("lwckv_verify", encoding="hex")
    for damage in result["errors"]:
        start, end = (_text(args, bytes.fromhex(damage.get(name, ""))) for name in ("start", "end"))
        print(f"damaged: from '{start}' to " + (f"before '{end}'" if end else "the end"))
    if result["errors"]:
        raise ValueError("the store is damaged" + (", and in more places" * ("more" in result)))
    print("No damage found")


def _check_format(args: argparse.Namespace) -> None:
    extension = os.path.splitext(args.path)[1].lower()
    if args.format is None and extension not in ("", ".jsonl", ".ndjson", ".json"):
        raise ValueError(f"'{extension}' is not JSON Lines: use .jsonl, or pass --format jsonl")


def _import(store: Store, args: argparse.Namespace) -> None:
    _check_format(args)
    count = transfer.import_records(store, args.path, sys.stderr.isatty())
    print(f"Imported {count} records", file=sys.stderr)


def _export(store: Store, args: argparse.Namespace) -> None:
    _check_format(args)
    shown = sys.stderr.isatty() and not (args.path == "-" and sys.stdout.isatty())
    bounds = {name: _bytes(args, name) for name in BOUNDS}
    count = transfer.export_records(store, args.path, shown, **bounds)
    print(f"Exported {count} records", file=sys.stderr)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("a whole number that is not negative is expected")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lwckv", description="The everyday client of lwckv_tgt.")
    socket = os.environ.get("LWCKV_SOCKET", DEFAULT_SOCKET)
    parser.add_argument("-s", "--socket", default=socket, help="the daemon's (%(default)s)")
    parser.add_argument("--store", default="default", help="its name (%(default)s)")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        run: Callable[[Store, argparse.Namespace], None], text: str, *positional: str
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(run.__name__[1:], help=text, description=text)
        sub.set_defaults(run=run)
        for name in positional:
            sub.add_argument(name)
        if run not in (_stats, _import):
            sub.add_argument(
                "-e", "--encoding", choices=ENCODINGS, default="utf8", help="of keys and values"
            )
        if run in (_scan, _export):
            sub.add_argument("--start", default="", help="the first key")
            sub.add_argument("--end", default="", help="stop before this key")
            sub.add_argument("--prefix", default="", help="only keys that begin with this")
        if "path" in positional:
            sub.add_argument("--format", choices=["jsonl"], help="by default, from the extension")
        return sub

    put = command(_put, "store a value", "key")
    put.add_argument("value", nargs="?")
    put.add_argument("-f", "--file", help="take the value from this file, or - for standard input")
    command(_get, "print a value; to a pipe or a file, byte for byte", "key")
    command(_delete, "delete a key", "key")
    scan = command(_scan, "list records in key order, one to a line, with control bytes escaped")
    scan.add_argument("--limit", type=_count, help="at most this many")
    scan.add_argument("--keys-only", action="store_true")
    command(_stats, "show the store's state and counters").add_argument(
        "--json", action="store_true"
    )
    command(_verify, "read everything, and list the key ranges that are damaged")
    command(_import, "store the records of a JSON Lines file, or of - for standard input", "path")
    command(_export, "write records as JSON Lines to a file, or to - for standard output", "path")
    return parser


def main() -> int:
    args = _parser().parse_args()
    try:
        with contextlib.closing(Connection(args.socket)) as connection:
            args.run(Store(connection, args.store), args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough. Keep the interpreter from flushing to it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RpcError, ValueError, OSError, transfer.TransferError) as error:
        print(f"lwckv: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
