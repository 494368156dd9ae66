"""A listener for the Redis protocol, and its clients."""

import socket
import sys

from harness import CACHE

sys.path.append(str(CACHE / "redis/python"))

import redis  # noqa: E402


def listen(daemon, **params):
    """On loopback. Returns the port."""
    params = {"name": "default", "listen": "127.0.0.1:0"} | (params or {"no_auth": True})
    return int(daemon.call("lwckv_resp_start", **params)["listen"].rpartition(":")[2])


def client(port, **options):
    return redis.Redis("127.0.0.1", port, retry=None, socket_timeout=60, **options)


def raw(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def exchange(port, request):
    """All that it answers to a client that then sends no more."""
    with raw(port) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()
