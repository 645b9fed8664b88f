"""HTTP between simulated processes. No socket is ever opened."""

import errno
import json
import os
import urllib.error
from contextlib import suppress
from http.client import RemoteDisconnected
from urllib.parse import urlsplit

from tests.sim.pipes import Pipe
from tests.sim.scheduler import Signal, scheduler

ROUND_TRIP = 0.001
LOCAL_ADDRESSES = ("0.0.0.0", "127.0.0.1", "::", "::1")
# What a port leads to when the caller's own machine has no listener on it: the test's servers, and
# for the operator and the clients, the first node.
fallbacks = []


class Listener:
    """`handler` is called with each `Exchange`, in a new thread of the process."""

    def __init__(self, process, handler):
        self.process, self.handler, self.exchanges = process, handler, set()
        process.on_exit.append(self._break_off)

    def _break_off(self):
        for exchange in list(self.exchanges):
            exchange.end()


def listen(port, handler):
    process = scheduler.process
    if port in process.machine.listeners:
        raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
    process.machine.listeners[port] = Listener(process, handler)
    process.on_exit.append(lambda: process.machine.listeners.pop(port))


def try_to_listen(host, port):
    listeners = scheduler.process.machine.listeners
    code = errno.EADDRINUSE if port in listeners or port == 22 else errno.EADDRNOTAVAIL
    if code == errno.EADDRINUSE or host not in LOCAL_ADDRESSES:
        raise OSError(code, os.strerror(code))


class Exchange:
    """One request, and its reply as far as it has been written."""

    def __init__(self, listener, target, body, headers):
        self.path, _, self.query = target.partition("?")
        self.body, self.request_headers = body, headers
        self.status, self.headers, self.reply = None, {}, Pipe()
        self.begun, self.on_hang_up, self._listener = Signal(), None, listener
        listener.exchanges.add(self)

    @property
    def json(self):
        return json.loads(self.body or "{}")

    def respond(self, status, document, headers=()):
        self.write(document if isinstance(document, bytes) else json.dumps(document).encode())
        self.begin(status, headers)
        self.end()

    def begin(self, status, headers=()):
        self.status, self.headers = status, dict(headers)
        self.begun.notify()

    def write(self, data):
        with suppress(BrokenPipeError):
            self.reply.write(data)

    def end(self):
        self._listener.exchanges.discard(self)
        self.reply.close()
        self.begun.notify()

    def hang_up(self):
        """The client has gone."""
        if not self.reply.is_closed and self.on_hang_up:
            self.on_hang_up()
        self.end()

    # The rest is what the client uses of `http.client.HTTPResponse`.

    def __getattr__(self, name):
        return getattr(self.reply, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()


class Connection:
    """What the product uses of `http.client.HTTPConnection`, and of its socket."""

    def __init__(self, url, timeout):
        parts = urlsplit(url)
        self.host, self.port, self.sock = parts.hostname, parts.port or 80, self
        self._timeout, self._exchange = timeout, None

    def connect(self):
        scheduler.sleep(ROUND_TRIP)
        own = scheduler.process and scheduler.process.machine
        tables = [own.listeners, fallbacks[0]] if own else fallbacks
        self._listener = next((table[self.port] for table in tables if self.port in table), None)
        if not self._listener or self.host not in (*LOCAL_ADDRESSES, "localhost"):
            raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))

    def settimeout(self, timeout):
        self._timeout = timeout

    def request(self, _method, target, body, headers):
        exchange = self._exchange = Exchange(self._listener, target, body, headers)
        exchange.reply.timeout = self._timeout
        self._listener.process.start_thread(lambda: self._listener.handler(exchange))
        if scheduler.process:
            scheduler.process.on_exit.append(self.close)

    def getresponse(self):
        exchange = self._exchange
        if not exchange.begun.wait_until(
            lambda: exchange.status or exchange.reply.is_closed, self._timeout
        ):
            raise TimeoutError("timed out")
        if not exchange.status:
            raise RemoteDisconnected("Remote end closed connection without response")
        return exchange

    def close(self, _how=None):
        if self._exchange:
            self._exchange.hang_up()

    shutdown = close


def send(url, body=None, headers=(), timeout=None):
    """Send a request, and return the connection. The caller reads its response, and closes it."""
    connection, parts = Connection(url, timeout), urlsplit(url)
    connection.connect()
    target = f"{parts.path or '/'}?{parts.query}"
    connection.request("", target, None if body is None else json.dumps(body), dict(headers))
    return connection


def open_url(url, headers, token=""):
    """In place of `system.downloads.open_url`."""
    login = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        response = send(url, None, headers | login, 60).getresponse()
    except ConnectionRefusedError as error:
        raise urllib.error.URLError(error) from None
    if response.status >= 400:
        raise urllib.error.HTTPError(url, response.status, "", response.headers, None)
    return response
