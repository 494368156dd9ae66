# SPDX-License-Identifier: BSD-3-Clause
"""The lwckv command: its arguments, and its exit status."""

import argparse
import contextlib
import functools
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from lwckv.connection import Connection, RpcError
from lwckv.encoding import ENCODINGS
from lwckv.remote import default_socket
from lwckv.store import Store
from lwckv.version import VERSION

from . import formats, snapshot, terminal, units
from .commands import operate, records, transfer

DEFAULT_TIMEOUT_SECONDS = 30
SECONDS_MAX = 86400
SKIP_LOST_HELP = "go on past damage; name the ranges that it affects, and exit with 1 if any"

Parser = argparse.ArgumentParser
StoreCommand = Callable[[Store, argparse.Namespace], None]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 63:
        raise argparse.ArgumentTypeError("a whole number that is not negative is expected")
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= SECONDS_MAX:
            return float(text)
    raise argparse.ArgumentTypeError(f"more than 0 and at most {SECONDS_MAX} is expected")


def _timeout(text: str) -> float | None:
    return None if text == "0" else _seconds(text)


def _charset(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is no character set") from None
    return text


def _as_text(argument: str) -> str:
    """Takes for UTF-8 the bytes of an argument that the locale could not decode."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else _as_text(text)
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError("one character, or 'tab', is expected")
    return text


def _columns(text: str) -> tuple[str, str]:
    key, _, value = _as_text(text).partition(",")
    if not key.strip() or not value.strip():
        raise argparse.ArgumentTypeError("two names with a comma between them are expected")
    return key, value


def _parsed(parse: Callable[[str], int], takes_none: bool = False) -> Callable[[str], int]:
    def convert(text: str) -> int:
        try:
            if not takes_none:
                return parse(text)
            if text.lower() == "none":
                return 0
            if (value := parse(text)) == 0:
                raise ValueError("it cannot be 0: `none` takes the limit away")
            return value
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _on_store(run: StoreCommand, args: argparse.Namespace) -> None:
    with contextlib.closing(Connection(args.socket, args.timeout)) as connection:
        run(Store(connection, args.store), args)


def _command(subparsers: Any, run: StoreCommand, text: str) -> Parser:
    parser: Parser = subparsers.add_parser(run.__name__.rstrip("_"), help=text, description=text)
    parser.set_defaults(run=functools.partial(_on_store, run))
    return parser


def _with_keys(parser: Parser, bounds: bool = False) -> Parser:
    parser.add_argument(
        "-e", "--encoding", choices=ENCODINGS, default="utf8", help="of keys and values"
    )
    if bounds:
        parser.add_argument("--start", help="the lower bound, which is included")
        parser.add_argument("--end", help="the upper bound, which is left out")
        parser.add_argument("--prefix", help="only keys that begin with this")
    return parser


def _with_lifetime(parser: Parser, required: bool = False) -> None:
    group = parser.add_mutually_exclusive_group(required=required)
    for flag, dest, parse, name, text in (
        ("--ttl", "ttl_ms", units.duration_ms, "DURATION", "such as 90s, 1h30m or 7d"),
        (
            "--expires-at",
            "expires_at_ms",
            units.future_time_ms,
            "TIME",
            "such as 2030-01-31T12:00Z",
        ),
    ):
        group.add_argument(flag, dest=dest, type=_parsed(parse), metavar=name, help=text)
    group.add_argument(
        "--no-expiry", action="store_true", default=None, help="never, whatever its prefix says"
    )


def _add_data_commands(sub: Any) -> None:
    put = _with_keys(_command(sub, records.put, "store a value"))
    put.add_argument("key")
    put.add_argument("value", nargs="?")
    put.add_argument("-f", "--file", help="take the value from this file, or - for standard input")
    _with_lifetime(put)
    only = put.add_mutually_exclusive_group()
    only.add_argument("--if-version", type=_count, metavar="N", help="only over this one")
    only.add_argument(
        "--if-absent", dest="if_version", action="store_const", const=0, help="only a new key"
    )
    only.add_argument("--if-exists", action="store_true", help="only over another value")

    add = _with_keys(_command(sub, records.add, "add to a counter, and print the sum"))
    add.add_argument("key")
    add.add_argument("delta", type=int)
    _with_lifetime(add)

    expire = _with_keys(_command(sub, records.expire, "give a record another lifetime, or none"))
    expire.add_argument("key")
    _with_lifetime(expire, required=True)

    stat = _with_keys(_command(sub, records.stat, "show a record's size, version and expiry"))
    stat.add_argument("key")
    du = _with_keys(_command(sub, records.du, "estimate the size of a range of keys"), bounds=True)
    for parser in stat, du:
        parser.add_argument("--json", action="store_true", help="as JSON")

    get = _command(sub, records.get, "print a value; to a pipe or a file, byte for byte")
    _with_keys(get).add_argument("key")
    get.add_argument("--offset", type=_count, help="start at this byte")
    get.add_argument("--length", type=_count, help="at most this many bytes")
    get.add_argument("--raw", action="store_true", help="apply --encoding to the key alone")

    delete = _command(sub, records.delete, "delete a key, or a range of keys")
    _with_keys(delete, bounds=True).add_argument("key", nargs="?")

    text = "list records in key order, one to a line, with control bytes escaped"
    scan = _with_keys(_command(sub, records.scan, text), bounds=True)
    scan.add_argument("--limit", type=_count, help="at most this many")
    scan.add_argument("--keys-only", action="store_true", help="leave the values out")
    scan.add_argument("--reverse", action="store_true", help="from the last key down")
    scan.add_argument("--delimiter", help="show the keys that have it after the prefix as folders")
    scan.add_argument("--skip-lost", action="store_true", help=SKIP_LOST_HELP)


def _add_transfer_commands(sub: Any) -> None:
    load = _command(sub, transfer.import_, "store the records of a file, a pipe or a directory")
    save = _command(sub, transfer.export, "write one snapshot to a file, a pipe or a directory")
    for parser, stream, kinds in (
        (load, "input", formats.IMPORTED),
        (save, "output", formats.EXPORTED),
    ):
        parser.add_argument("path", help=f"- is standard {stream}")
        parser.add_argument("--format", choices=kinds, help="by default, from the path")

    load.add_argument("--backup", action="store_true", help="refuse a file that is no backup")
    modes = load.add_mutually_exclusive_group()
    for mode, text in (
        ("replace", "check the backup, erase what the store has within its bounds, and restore"),
        ("merge", "restore a backup over what the store has, and keep the other keys"),
    ):
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=text)
    load.add_argument("--skip-lines", type=_count, metavar="N", help="pass over the first lines")
    tables = load.add_argument_group("for CSV and TSV, where the file itself does not tell")
    switch = argparse.BooleanOptionalAction
    tables.add_argument("--separator", type=_separator, help="one character, or 'tab'")
    tables.add_argument("--columns", type=_columns, metavar="KEY,VALUE", help="their names")
    tables.add_argument("--header", action=switch, help="whether the first row is one")
    tables.add_argument("--quotes", action=switch, help="whether quotes enclose cells")
    tables.add_argument("--trim", action=switch, help="whether to drop blanks around cells")
    tables.add_argument("--escapes", action=switch, help=r"whether \n, \t, \\ and \xNN are escapes")

    _with_keys(save, bounds=True)
    save.add_argument("--backup", action="store_true", help="add a header and a counted trailer")
    save.add_argument("--since", metavar="EARLIER", help="only what has changed after that backup")
    save.add_argument(
        "--no-bookmark", dest="bookmark", action="store_false", help="no increment will follow"
    )
    save.add_argument("--skip-lost", action="store_true", help=SKIP_LOST_HELP)
    save.add_argument(
        "--lease",
        type=_count,
        default=snapshot.LEASE_SECONDS,
        metavar="SECONDS",
        help="how long the snapshot outlives an export that is killed (%(default)s)",
    )

    text = "check a backup, and show its store, time and bounds; this needs no daemon"
    check = sub.add_parser("check-backup", help=text, description=text)
    check.add_argument("path", help="- is standard input")
    check.set_defaults(run=transfer.check_backup)
    for parser in load, check:
        parser.add_argument("later", nargs="*", help="the increments of a backup, in order")
        parser.add_argument("--charset", type=_charset, help="if not UTF-8: cp1252, utf-16, ...")


def _add_operator_commands(sub: Any) -> None:
    text = "show the store's state and figures"
    stats = sub.add_parser("stats", help=text, description=text)
    stats.set_defaults(run=operate.stats_)
    form = stats.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="every field, as JSON")
    form.add_argument("--prometheus", action="store_true", help="in Prometheus's text format")
    stats.add_argument(
        "--watch", type=_seconds, nargs="?", const=1.0, metavar="SECONDS", help="refresh (every 1)"
    )
    zones = _command(sub, operate.zones_, "draw a map of the drive")

    for run, text in (
        (operate.verify, "read the records, and list the key ranges that are damaged"),
        (operate.compact, "merge the records, and free the space of dead ones"),
    ):
        _with_keys(_command(sub, run, text), bounds=True).add_argument(
            "--background", action="store_true", help="print the job's number, and do not wait"
        )
    jobs = _command(sub, operate.jobs_, "list the verify and compact jobs, or cancel one")
    _with_keys(jobs).add_argument("action", nargs="?", choices=("list", "cancel"), default="list")
    jobs.add_argument("job", nargs="?", type=_count, help="the number of the one to cancel")

    options = _command(sub, operate.options, "show the store's options, and set those given")
    options.add_argument("--background-mb-per-sec", type=_count, metavar="N", help="0: no limit")
    options.add_argument(
        "--durable-on-device",
        action=argparse.BooleanOptionalAction,
        help="complete a write only once it is on the device",
    )
    options.add_argument(
        "--large-value-bytes", type=_count, metavar="N", help="keep such values apart from keys"
    )
    options.add_argument(
        "--value-path", choices=("auto", "direct", "staged"), help="how they reach the device"
    )

    text = "list the prefixes that have a quota or a default lifetime, or change one"
    prefixes = _with_keys(_command(sub, operate.prefixes, text))
    prefixes.add_argument("action", nargs="?", choices=("list", "set", "remove"), default="list")
    prefixes.add_argument("prefix", nargs="?")
    for flag, dest, parse, name, text in (
        ("--quota", "quota_bytes", units.size_bytes, "SIZE", "such as 10G, or none"),
        ("--ttl", "default_ttl_ms", units.duration_ms, "DURATION", "such as 7d, or none"),
    ):
        prefixes.add_argument(flag, dest=dest, type=_parsed(parse, True), metavar=name, help=text)
    snapshots = _command(sub, operate.snapshots, "list the snapshots that are held")
    text = "list the versions that an incremental backup can follow, or drop one"
    bookmarks = _command(sub, operate.bookmarks, text)
    bookmarks.add_argument("action", nargs="?", choices=("list", "drop"), default="list")
    bookmarks.add_argument("version", nargs="?", type=_count)
    _command(sub, operate.grow, "take the room that the store's bdev has gained")
    for parser in zones, jobs, options, prefixes, snapshots:
        parser.add_argument("--json", action="store_true", help="as JSON")


def make_parser() -> Parser:
    parser = Parser(prog="lwckv", description="The everyday client of lwckv_tgt.")
    parser.add_argument("--version", action="version", version=f"lwckv {VERSION}")
    socket = default_socket()
    parser.add_argument("-s", "--socket", default=socket, help="the daemon's (%(default)s)")
    parser.add_argument("--store", default="default", help="its name (%(default)s)")
    parser.add_argument(
        "--timeout",
        type=_timeout,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="give up on a daemon that answers nothing for so long (%(default)s; 0 is never)",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_data_commands(subparsers)
    _add_transfer_commands(subparsers)
    _add_operator_commands(subparsers)
    return parser


def main() -> int:
    terminal.set_up_streams()
    parser = make_parser()
    args, unknown = parser.parse_known_args()
    if unknown:
        early = {"-s", "--socket", "--store", "--timeout"} & {w.partition("=")[0] for w in unknown}
        advice = f"; {min(early)} goes before the command" if early else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    # As with Ctrl-C, a snapshot is then released, a job cancelled, and half a file removed.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        args.run(args)
        sys.stdout.flush()
    except (BrokenPipeError, KeyboardInterrupt) as error:
        # The reader has left, or may have stalled. Keep the interpreter from flushing to it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141 if isinstance(error, BrokenPipeError) else 130
    except (RpcError, ValueError, OSError) as error:
        terminal.say(str(error))
        return 1
    return 0
