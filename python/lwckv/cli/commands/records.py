# SPDX-License-Identifier: BSD-3-Clause
"""The commands that read and write records."""

import json
import sys
from argparse import Namespace

from lwckv import batching
from lwckv.encoding import displayed, printable, quoted, to_base64
from lwckv.ranges import key_range
from lwckv.store import EXPIRY, Store

from .. import terminal, units
from ..backup import BOUNDS
from .arguments import Scan, bounds_of, given, key_bytes, show

LIFETIME = ("ttl_ms", EXPIRY, "no_expiry")


def put(store: Store, args: Namespace) -> None:
    if (args.value is None) == (args.file is None):
        raise ValueError("put takes a value, or --file")
    value = key_bytes(args, "value") if args.file is None else batching.read_value(args.file)
    key = key_bytes(args, "key")
    store.check(key, value)
    checks: list[batching.Json] = []
    if args.if_exists:
        checks.append({"op": "check_exists", "key": to_base64(key)})
    elif args.if_version is not None:
        checks.append({"op": "check", "key": to_base64(key), "version": args.if_version})
    ops = checks + batching.ops_of(key, value, **given(args, LIFETIME))
    if failed := store.apply(ops, explain=True).get("failed_check"):
        state = f"has version {failed['version']}" if "version" in failed else "is absent"
        raise ValueError(f"nothing is stored, since key {quoted(key)} {state}")


def _update(store: Store, args: Namespace, method: str, **params: int) -> batching.Json:
    batching.check_key(key := key_bytes(args, "key"))
    params |= given(args, LIFETIME)
    return dict(store.call(method, key=to_base64(key), encoding="base64", **params))


def add(store: Store, args: Namespace) -> None:
    print(_update(store, args, "lwckv_add", delta=args.delta)["value"])


def expire(store: Store, args: Namespace) -> None:
    _update(store, args, "lwckv_expire")


def stat(store: Store, args: Namespace) -> None:
    key = key_bytes(args, "key")
    if (found := store.find(key, length=0)) is None:
        raise ValueError(f"there is no key {quoted(key)}")
    del found["value"]
    expires = units.time_text(found[EXPIRY]) if EXPIRY in found else "never"
    rows = [("Size", str(found["size"])), ("Version", str(found["version"])), ("Expires", expires)]
    show([json.dumps(found)] if args.json else terminal.columns(rows, left=2))


def du(store: Store, args: Namespace) -> None:
    bounds = zip(BOUNDS, bounds_of(args), strict=True)
    found = store.call("lwckv_estimate", encoding="hex", **{n: b.hex() for n, b in bounds if b})
    text = f"About {terminal.size(found['bytes'])} in {found['records']} records"
    print(json.dumps(found) if args.json else text)


def get(store: Store, args: Namespace) -> None:
    key = key_bytes(args, "key")
    value = store.get(key, **given(args, ("offset", "length")))
    if value is None:
        raise ValueError(f"there is no key {quoted(key)}")
    if args.encoding != "utf8" and not args.raw:
        print(displayed(value, args.encoding))
    elif sys.stdout.isatty():
        print("\n".join(map(printable, value.removesuffix(b"\n").split(b"\n"))))
    else:
        sys.stdout.buffer.write(value)


def delete(store: Store, args: Namespace) -> None:
    bounds = given(args, BOUNDS)
    if (args.key is None) != bool(bounds):
        raise ValueError("delete takes a key, or a range with --start, --end or --prefix")
    if args.key is not None:
        store.write(key_bytes(args, "key"), None)
        return
    # A shell variable that is not set must not widen the range.
    for name, text in bounds.items():
        if not text and (name != "start" or len(bounds) == 1):
            raise ValueError(f"--{name} is empty, which would delete without that bound")
    store.delete_range(*key_range(*bounds_of(args)))


def scan(store: Store, args: Namespace) -> None:
    source = Scan(store, args)
    if args.delimiter == "":
        raise ValueError("--delimiter is empty")
    options = given(args, ("limit", "keys_only", "reverse"))
    for key, value, _ in source.rows(delimiter=key_bytes(args, "delimiter"), **options):
        line = displayed(key, args.encoding)
        bare = args.keys_only or value is None
        print(line if bare else f"{line}\t{displayed(value or b'', args.encoding)}")
    sys.stdout.flush()
    source.name_lost()
    source.fail_if_lost()
