# SPDX-License-Identifier: BSD-3-Clause
"""Keeps requests within SPDK's limits, past which it drops the connection."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .encoding import decode, to_base64

KEY_BYTES_MAX = 4096
VALUE_BYTES_MAX = 16 << 20
# Of SPDK's 32 KiB and 1024 JSON values, leaving room for the envelope and for indentation.
REQUEST_BYTES = 30 * 1024
REQUEST_OPS = 100
OP_BYTES = 144
# In base64, and with the longest key, this fits in a request.
PIECE_BYTES = 18000

Json = dict[str, Any]
# A value of None is a delete.
Write = tuple[bytes, bytes | None]
Call = Callable[[str, Json], Any]

# The fields of an entry that hold bytes.
_DATA = ("key", "value", "start", "end", "prefix")
_LIFETIME = ("ttl_ms", "expires_at_ms", "no_expiry")
_FLAGS = ("nosync", "use_reserve", "explain")


def check_key(key: bytes, what: str = "key") -> None:
    if not 0 < len(key) <= KEY_BYTES_MAX:
        raise ValueError(f"the {what} has {len(key)} bytes: keys are 1 to {KEY_BYTES_MAX} bytes")


def check_value(size: int, max_value_bytes: int) -> None:
    """A store that is not open gives its limit as 0."""
    limit = max_value_bytes or VALUE_BYTES_MAX
    if size > limit:
        raise ValueError(f"the value has more than max_value_bytes, which is {limit} (-E2BIG)")


def read_value(path: str) -> bytes:
    """Of a file, or of - for standard input. Stops one byte past the largest value."""
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        return file.read(VALUE_BYTES_MAX + 1)


def ops_of(key: bytes, value: bytes | None, **lifetime: int) -> list[Json]:
    """The entries for one write, in base64. More than one needs a staged batch."""
    if value is None:
        return [{"op": "delete", "key": to_base64(key)}]
    ops = [
        {"op": "put", "key": to_base64(key), "value": to_base64(value[:PIECE_BYTES]), **lifetime}
    ]
    for at in range(PIECE_BYTES, len(value), PIECE_BYTES):
        ops.append({"op": "append", "value": to_base64(value[at : at + PIECE_BYTES])})
    return ops


def op_bytes(op: Json) -> int:
    return OP_BYTES + sum(len(op.get(name, "")) for name in _DATA)


def _grouped(ops: Iterable[Json]) -> Iterator[list[Json]]:
    group: list[Json] = []
    size = 0
    for op in ops:
        if group and (len(group) == REQUEST_OPS or size + op_bytes(op) > REQUEST_BYTES):
            yield group
            group, size = [], 0
        group.append(op)
        size += op_bytes(op)
    yield group


def staged_calls(name: str, batch: int, ops: Iterable[Json]) -> Iterator[tuple[str, Json]]:
    """The calls that fill an open batch. They may be pipelined on one connection."""
    for group in _grouped(ops):
        params = {"name": name, "batch": batch, "ops": group, "encoding": "base64"}
        yield "lwckv_add_to_batch", params


def _restated(op: Any, encoding: str, max_value_bytes: int) -> list[Json]:
    """One entry of a caller's batch, as entries in base64 that each fit in a request."""
    if not isinstance(op, dict) or op.get("op") == "append":
        raise ValueError('an object such as {"op": "put", "key": "k", "value": "v"} is expected')
    # The daemon judges all else.
    op = {name: field for name, field in op.items() if field is not None}
    data = {}
    for name in op.keys() & _DATA:
        if not isinstance(op[name], str):
            raise ValueError(f"{name} must be a string")
        data[name] = decode(op[name], encoding, name)
        if name == "key" or (name != "value" and data[name]):
            check_key(data[name], name)
    check_value(len(data.get("value", b"")), max_value_bytes)
    whole = op | {name: to_base64(field) for name, field in data.items()}
    if op.get("op") != "put" or not data.keys() >= {"key", "value"}:
        return [whole]
    first, *rest = ops_of(data["key"], data["value"])
    return [whole | first, *rest]


def _call_staged(call: Call, entries: list[Any], params: Json) -> Any:
    name = params["name"]
    limit = call("lwckv_get_stores", {"name": name})[0]["max_value_bytes"]
    ops = []
    for number, entry in enumerate(entries):
        try:
            ops += _restated(entry, params.get("encoding", "utf8"), limit)
        except ValueError as error:
            raise ValueError(f"entry {number}: {error}" if "ops" in params else error) from None
    batch = call("lwckv_open_batch", {"name": name})["batch"]
    try:
        for add in staged_calls(name, batch, ops):
            call(*add)
    except Exception:
        # The first error is the one to report; the daemon drops an idle batch anyway.
        with contextlib.suppress(Exception):
            call("lwckv_abort_batch", {"name": name, "batch": batch})
        raise
    flags = {flag: params[flag] for flag in _FLAGS if flag in params}
    result = call("lwckv_commit_batch", {"name": name, "batch": batch, **flags})
    return result if "ops" in params else {"version": result["version"]}


def call_any_size(call: Call, method: str, params: Json) -> Any:
    """Makes the call, through a staged batch if it is a write that is too large for a request."""
    ops = params.get("ops", [])
    try:
        json.dumps(params, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("an argument is not UTF-8: use --encoding base64 or hex") from None
    size = len(json.dumps(params, indent=4))
    if size <= REQUEST_BYTES and (not isinstance(ops, list) or len(ops) <= REQUEST_OPS):
        return call(method, params)
    if method in ("lwckv_put", "lwckv_delete_range"):
        fields = {name: params[name] for name in params.keys() & {*_DATA, *_LIFETIME}}
        ops = [{"op": method.removeprefix("lwckv_"), **fields}]
    elif method != "lwckv_write_batch" or not isinstance(ops, list):
        raise ValueError(f"the request is too large; keys are at most {KEY_BYTES_MAX} bytes")
    return _call_staged(call, ops, params)
