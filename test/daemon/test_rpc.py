"""The methods that read and write, and their errors."""

import base64
import json
from errno import E2BIG, EILSEQ, EINVAL, ENODEV, ENOENT

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

PUT = {"op": "put", "key": "must-stay-absent", "value": "v"}


def call(daemon, method, **params):
    return daemon.call(f"lwckv_{method}", name="default", **params)


@pytest.mark.parametrize(
    ("method", "params", "code", "cause"),
    [
        ("put", {"key": 5, "value": "v"}, EINVAL, "key must be a string"),
        ("put", {"key": "k"}, EINVAL, "value is missing"),
        ("put", {"key": "", "value": "v"}, EINVAL, "key is empty"),
        ("put", {"key": "k" * 4097, "value": "v"}, E2BIG, "4096"),
        ("put", {"key": "k", "value": "v", "nosync": 1}, EINVAL, "nosync must be true or false"),
        ("put", {"key": "k", "value": "v", "valeu": "v"}, EINVAL, "no parameter 'valeu'"),
        ("put", {"key": "aw==", "value": "a!==", "encoding": "base64"}, EINVAL, "value is not"),
        ("put", {"key": "aw=", "value": "", "encoding": "base64"}, EINVAL, "not valid base64"),
        ("put", {"key": "====", "value": "", "encoding": "base64"}, EINVAL, "not valid base64"),
        ("put", {"key": "aw==\0", "value": "", "encoding": "base64"}, EINVAL, "not valid base64"),
        ("put", {"key": "6b6", "value": "", "encoding": "hex"}, EINVAL, "not valid hex"),
        ("put", {"key": "k", "value": "v", "encoding": "latin1"}, EINVAL, "encoding must be"),
        ("put", {"name": "no\x1b[2J", "key": "k", "value": "v"}, ENODEV, "no store 'no?[2J'"),
        ("get", {"name": "é" * 2000, "key": "k"}, ENODEV, "no store"),
        ("get", {"key": "absent"}, ENOENT, "no such key"),
        ("get", {"key": ""}, EINVAL, "key is empty"),
        ("get", {"key": "k", "offset": -1}, EINVAL, "offset must be"),
        ("delete", {"key": "k" * 4097}, E2BIG, "4096"),
        ("delete_range", {"start": "", "end": "k" * 4098}, E2BIG, "4098"),
        ("scan", {"limit": 0}, EINVAL, "limit"),
        ("scan", {"cursor": "?"}, EINVAL, "cursor"),
        ("scan", {"prefix": "k" * 4097}, E2BIG, "prefix"),
        ("write_batch", {"ops": {}}, EINVAL, "ops must be an array"),
        ("write_batch", {"ops": [PUT, 1]}, EINVAL, "entry 1"),
        ("write_batch", {"ops": [PUT, {"op": "swap"}]}, EINVAL, "entry 1: an object is expected"),
        ("write_batch", {"ops": [PUT, {"op": "delete", "key": ""}]}, EINVAL, "entry 1"),
        ("commit_batch", {"batch": 0}, EINVAL, "no such staged batch"),
        ("flush", {"name": "none"}, ENODEV, "no store"),
    ],
)
def test_bad_input_names_its_cause_and_the_daemon_goes_on(shared, method, params, code, cause):
    got_code, message = shared.error(f"lwckv_{method}", **{"name": "default", **params})
    assert got_code == code and cause in message
    assert shared.store().get(PUT["key"].encode()) is None


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(key=st.binary(min_size=1, max_size=40), value=st.binary() | st.text().map(str.encode))
def test_encodings_agree(shared, key, value):
    key = b"encodings/" + key
    version = call(shared, "put", key=key.hex().upper(), value=value.hex(), encoding="hex")
    got = call(shared, "get", key=base64.b64encode(key).decode(), encoding="base64")
    assert got == {"value": base64.b64encode(value).decode(), "size": len(value), **version}

    call(shared, "put", key=b"text".hex(), value=value.hex(), encoding="hex")
    try:
        text = value.decode()
    except UnicodeDecodeError:
        assert shared.error("lwckv_get", name="default", key="text")[0] == EILSEQ
        assert shared.error("lwckv_scan", name="default", prefix="text")[0] == EILSEQ
    else:
        assert call(shared, "get", key="text")["value"] == text


def test_later_entries_of_a_batch_win(shared):
    ops = [{"op": "put", "key": "b/1", "value": "old"}, {"op": "put", "key": "b/2", "value": "x"}]
    ops += [{"op": "put", "key": "b/1", "value": "new"}, {"op": "delete", "key": "b/2"}]
    version = call(shared, "write_batch", ops=ops)["version"]
    items = [{"key": "b/1", "value": "new", "size": 3, "version": version - 1}]
    assert call(shared, "scan", prefix="b/") == {"items": items}
    assert call(shared, "get", key="b/1", offset=1, length=1)["value"] == "e"


def test_a_scan_pages_with_its_cursor(shared):
    keys = [f"page/{number:02}" for number in range(20)]
    call(shared, "write_batch", ops=[{"op": "put", "key": key, "value": ""} for key in keys])
    pages = [call(shared, "scan", start=keys[2], end=keys[14], limit=4, keys_only=True)]
    while "cursor" in pages[-1]:
        cursor = pages[-1]["cursor"]
        pages.append(call(shared, "scan", start=keys[2], end=keys[14], limit=4, cursor=cursor))
    assert [len(page["items"]) for page in pages] == [4, 4, 4]
    assert [item["key"] for page in pages for item in page["items"]] == keys[2:14]
    assert "value" not in pages[0]["items"][0]


def test_a_damaged_or_foreign_cursor_is_refused(shared):
    call(shared, "write_batch", ops=[{"op": "put", "key": f"c/{n}", "value": ""} for n in "123"])
    cursor = call(shared, "scan", prefix="c/", limit=1)["cursor"]
    for params in (
        {"cursor": "z" + cursor[1:]},
        {"cursor": cursor[:4]},
        {"cursor": cursor, "reverse": True},
        {"cursor": cursor, "prefix": "b/"},
    ):
        code, message = shared.error("lwckv_scan", name="default", **{"prefix": "c/", **params})
        assert code == EINVAL and "cursor is damaged" in message


@pytest.mark.parametrize("bad", [{"ops": [{"op": "put", "key": "k"}]}, {"typo": 1, "ops": []}])
def test_a_failed_add_spoils_a_staged_batch(shared, bad):
    batch = call(shared, "open_batch")["batch"]
    call(shared, "add_to_batch", batch=batch, ops=[PUT])
    error = shared.error("lwckv_add_to_batch", name="default", **bad, batch=batch)
    assert shared.error("lwckv_commit_batch", name="default", batch=batch) == error
    assert shared.store().get(PUT["key"].encode()) is None


def test_rpc_py_stages_what_is_too_large_for_a_request(shared):
    value = "é" * 60000
    shared.rpc_py("lwckv_put", "default", "large", value)
    assert json.loads(shared.rpc_py("lwckv_get", "default", "large"))["value"] == value

    ops = [{"op": "put", "key": f"many/{number:04}", "value": "v" * 900} for number in range(1200)]
    batch = ("lwckv_write_batch", "default", "-")
    assert "max_batch_bytes" in shared.rpc_py(*batch, stdin=json.dumps(ops), status=1)
    assert list(shared.store().scan(prefix=b"many/")) == []
    shared.rpc_py(*batch, stdin=json.dumps(ops[:1000]))
    assert len(list(shared.store().scan(prefix=b"many/"))) == 1000
