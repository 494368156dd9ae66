# SPDX-License-Identifier: BSD-3-Clause
"""Keeps requests within SPDK's limits, past which it drops the connection."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .encoding import decode, to_base64

KEY_BYTES_MAX = 4096
# Of SPDK's 32 KiB and 1024 JSON values, leaving room for the envelope and for indentation.
REQUEST_BYTES = 30 * 1024
REQUEST_OPS = 120
OP_BYTES = 96
# In base64, and with the longest key, this fits in a request.
PIECE_BYTES = 18000

Json = dict[str, Any]
# A value of None is a delete.
Write = tuple[bytes, bytes | None]


def check_key(key: bytes) -> None:
    if not 0 < len(key) <= KEY_BYTES_MAX:
        raise ValueError(f"the key has {len(key)} bytes: keys are 1 to {KEY_BYTES_MAX} bytes")


def ops_of(key: bytes, value: bytes | None) -> list[Json]:
    """The entries for one write, in base64. More than one needs a staged batch."""
    if value is None:
        return [{"op": "delete", "key": to_base64(key)}]
    ops = [{"op": "put", "key": to_base64(key), "value": to_base64(value[:PIECE_BYTES])}]
    for at in range(PIECE_BYTES, len(value), PIECE_BYTES):
        ops.append({"op": "append", "value": to_base64(value[at : at + PIECE_BYTES])})
    return ops


def op_bytes(op: Json) -> int:
    return len(op.get("key", "")) + len(op.get("value", "")) + OP_BYTES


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


def staged_calls(name: str, batch: int, writes: Iterable[Write]) -> Iterator[tuple[str, Json]]:
    """The calls that fill an open batch. They may be pipelined on one connection."""
    for ops in _grouped(op for write in writes for op in ops_of(*write)):
        yield "lwckv_add_to_batch", {"name": name, "batch": batch, "ops": ops, "encoding": "base64"}


def _write_of(op: Any, encoding: str) -> Write:
    fields = {"put": {"op", "key", "value"}, "delete": {"op", "key"}}
    if not (
        isinstance(op, dict)
        and all(isinstance(text, str) for text in op.values())
        and set(op) == fields.get(op.get("op", ""))
    ):
        raise ValueError("each entry is a put with a key and a value, or a delete with a key")
    key = decode(op["key"], encoding, "key")
    check_key(key)
    return key, decode(op["value"], encoding, "value") if "value" in op else None


def call_any_size(call: Callable[[str, Json], Any], method: str, params: Json) -> Any:
    """Makes the call, through a staged batch if it is a write that is too large for a request."""
    ops = params.get("ops", [])
    try:
        json.dumps(params, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise ValueError("an argument is not UTF-8: use --encoding base64 or hex") from None
    size = len(json.dumps(params, indent=4))
    if size <= REQUEST_BYTES and (not isinstance(ops, list) or len(ops) <= REQUEST_OPS):
        return call(method, params)
    if method == "lwckv_put":
        ops = [{"op": "put", "key": params["key"], "value": params["value"]}]
    elif method != "lwckv_write_batch" or not isinstance(ops, list):
        raise ValueError(f"the request is too large; keys are at most {KEY_BYTES_MAX} bytes")
    writes = [_write_of(op, params.get("encoding", "utf8")) for op in ops]
    name = params["name"]
    batch = call("lwckv_open_batch", {"name": name})["batch"]
    try:
        for add in staged_calls(name, batch, writes):
            call(*add)
    except Exception:
        call("lwckv_abort_batch", {"name": name, "batch": batch})
        raise
    flags = {flag: params[flag] for flag in ("nosync", "use_reserve") if flag in params}
    return call("lwckv_commit_batch", {"name": name, "batch": batch, **flags})
