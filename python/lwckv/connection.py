# SPDX-License-Identifier: BSD-3-Clause
"""Pipelined JSON-RPC. SPDK's own client waits for each answer, which takes milliseconds."""

import contextlib
import errno
import json
import math
import selectors
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


class RpcError(Exception):
    """`code` is the daemon's negative errno."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass
class Reply:
    done: bool = False
    value: Any = None
    error: RpcError | None = None
    # Runs when the answer has come, and may send.
    then: Callable[["Reply"], None] | None = None


@dataclass
class _Lane:
    socket: socket.socket
    outgoing: bytearray = field(default_factory=bytearray)
    incoming: bytearray = field(default_factory=bytearray)
    has_answered: bool = False
    unanswered: int = 0

    def is_open(self) -> bool:
        return self.socket.fileno() >= 0


class Connection:
    """Requests in one lane start in order."""

    def __init__(self, path: str, timeout: float | None = None) -> None:
        """The timeout is for a daemon that answers nothing. A request may take any time."""
        self.path = path
        self.timeout = timeout
        self._lanes: dict[int, _Lane] = {}
        self._selector = selectors.DefaultSelector()
        self._replies: dict[int, Reply] = {}
        self._last_id = 0

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.socket.close()
        self._selector.close()

    def another(self) -> "Connection":
        return Connection(self.path, self.timeout)

    def _silence(self) -> RpcError:
        return RpcError(
            -errno.ETIMEDOUT,
            f"the daemon at {self.path} has not answered within the timeout of {self.timeout:g} s: "
            "it is stopped, stuck or out of connections. A write may still take effect",
        )

    def _forget(self, lane: _Lane) -> None:
        """The daemon drops an idle connection when it needs the room. That loses no request."""
        self._selector.unregister(lane.socket)
        lane.socket.close()
        self._lanes = {at: other for at, other in self._lanes.items() if other is not lane}

    def _lane(self, number: int) -> _Lane:
        if (lane := self._lanes.get(number)) and not lane.unanswered:
            with contextlib.suppress(BlockingIOError):
                self._receive(lane)
        if number not in self._lanes:
            sock = socket.socket(socket.AF_UNIX)
            # This limits the wait for room in the daemon's backlog, which settimeout() would skip.
            limit = divmod(math.ceil((self.timeout or 0) * 1e6), 10**6)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", *limit))
            try:
                sock.connect(self.path)
            except BlockingIOError:
                sock.close()
                raise self._silence() from None
            except OSError as error:
                sock.close()
                raise RpcError(
                    -errno.ECONNREFUSED,
                    f"cannot reach the daemon at {self.path}: {error.strerror or error}. "
                    "Start lwckv_tgt (in a checkout: make run), or name its socket with -s",
                ) from None
            sock.setblocking(False)
            self._lanes[number] = _Lane(sock)
            self._selector.register(sock, selectors.EVENT_READ, self._lanes[number])
        return self._lanes[number]

    def send(self, method: str, params: dict[str, Any], lane_number: int = 0) -> Reply:
        lane = self._lane(lane_number)
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method}
        # Some of SPDK's methods refuse even an empty object.
        if params:
            request["params"] = params
        lane.outgoing += json.dumps(request, separators=(",", ":")).encode()
        lane.unanswered += 1
        reply = self._replies[self._last_id] = Reply()
        self._transmit(lane)
        return reply

    def _transmit(self, lane: _Lane) -> None:
        try:
            del lane.outgoing[: lane.socket.send(lane.outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            # Answers may still be waiting to be read; reading then finds the end.
            lane.outgoing.clear()
        writing = selectors.EVENT_WRITE if lane.outgoing else 0
        self._selector.modify(lane.socket, selectors.EVENT_READ | writing, lane)

    def _receive(self, lane: _Lane) -> None:
        try:
            data = lane.socket.recv(1 << 20)
        except ConnectionError:
            data = b""
        if not data and not lane.unanswered:
            self._forget(lane)
            return
        if not data:
            raise RpcError(-errno.ECONNRESET, "the daemon closed the connection")
        lane.has_answered = True
        lane.incoming += data
        if b"\n" not in data:
            return
        *lines, lane.incoming = lane.incoming.split(b"\n")
        for answer in map(json.loads, lines):
            if answer.get("id") not in self._replies:
                raise RpcError(-errno.EPROTO, f"the daemon did not understand: {answer}")
            reply = self._replies.pop(answer["id"])
            lane.unanswered -= 1
            reply.done, reply.value = True, answer.get("result")
            if "error" in answer:
                reply.error = RpcError(answer["error"]["code"], answer["error"]["message"])
            if reply.then:
                reply.then(reply)

    def _await_events(self) -> list[tuple[selectors.SelectorKey, int]]:
        """Halfway to the timeout, asks something that a live daemon answers at once."""
        if self.timeout is None:
            return self._selector.select()
        if events := self._selector.select(self.timeout / 2):
            return events
        # A lane that has never had an answer may be one that the daemon has no room to accept.
        doubted = next((at for at, lane in self._lanes.items() if not lane.has_answered), 0)
        self.send("spdk_get_version", {}, doubted)
        # A wait during which this process was suspended ends without a last look.
        if events := self._selector.select(self.timeout / 2) or self._selector.select(0):
            return events
        raise self._silence()

    def run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            for key, events in self._await_events():
                if events & selectors.EVENT_READ and key.data.is_open():
                    self._receive(key.data)
                if events & selectors.EVENT_WRITE and key.data.is_open():
                    self._transmit(key.data)

    def result(self, reply: Reply) -> Any:
        self.run_until(lambda: reply.done)
        if reply.error:
            raise reply.error
        return reply.value

    def call(self, method: str, params: dict[str, Any]) -> Any:
        return self.result(self.send(method, params))
