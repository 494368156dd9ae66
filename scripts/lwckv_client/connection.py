# SPDX-License-Identifier: BSD-3-Clause
"""Pipelined JSON-RPC. SPDK's own client waits for each answer, which takes milliseconds."""

import errno
import json
import selectors
import socket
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


class Connection:
    """Requests in one lane start in order. The daemon reads 32 KiB from each lane every 4 ms."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lanes: dict[int, _Lane] = {}
        self._selector = selectors.DefaultSelector()
        self._replies: dict[int, Reply] = {}
        self._last_id = 0

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.socket.close()
        self._selector.close()

    def _lane(self, number: int) -> _Lane:
        if number not in self._lanes:
            sock = socket.socket(socket.AF_UNIX)
            try:
                sock.connect(self.path)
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
        if not data:
            raise RpcError(-errno.ECONNRESET, "the daemon closed the connection")
        lane.incoming += data
        if b"\n" not in data:
            return
        *lines, lane.incoming = lane.incoming.split(b"\n")
        for answer in map(json.loads, lines):
            if answer.get("id") not in self._replies:
                raise RpcError(-errno.EPROTO, f"the daemon did not understand: {answer}")
            reply = self._replies.pop(answer["id"])
            reply.done, reply.value = True, answer.get("result")
            if "error" in answer:
                reply.error = RpcError(answer["error"]["code"], answer["error"]["message"])
            if reply.then:
                reply.then(reply)

    def run_until(self, done: Callable[[], bool]) -> None:
        while not done():
            for key, events in self._selector.select():
                if events & selectors.EVENT_READ:
                    self._receive(key.data)
                if events & selectors.EVENT_WRITE:
                    self._transmit(key.data)

    def result(self, reply: Reply) -> Any:
        self.run_until(lambda: reply.done)
        if reply.error:
            raise reply.error
        return reply.value

    def call(self, method: str, params: dict[str, Any]) -> Any:
        return self.result(self.send(method, params))
