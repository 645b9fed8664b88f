"""HTTP between simulated processes. No socket is ever opened."""

import errno
import itertools
import json
import os
import re
import urllib.error
from contextlib import contextmanager, suppress
from http.client import RemoteDisconnected
from urllib.parse import urlsplit

from tests.sim.pipes import Pipe
from tests.sim.scheduler import Signal, scheduler

ROUND_TRIP = 0.001
LOCAL_ADDRESSES = ("0.0.0.0", "127.0.0.1", "::", "::1")
# What a port leads to when the caller's own machine has no listener on it: the test's servers, and
# for the operator and the clients, the first node.
fallbacks = []
nodes = []  # the first is the one whose firewall the clients meet
_peers = itertools.cycle(range(50000, 60000))


class Listener:
    """`handler` is called with each `Exchange`, in a new thread of the process.

    With no handler, it is a socket unit whose service does not read yet.
    """

    def __init__(self, process, handler):
        self.process, self.handler, self.exchanges = process, handler, {}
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
        self.begun, self.on_hang_up, self._listeners = Signal(), None, []
        self.peer, self.sent_at, self.written_at = next(_peers), scheduler.now, scheduler.now
        self._arrive(listener)

    def _arrive(self, listener):
        self.listener = listener
        self._listeners.append(listener)
        listener.exchanges[self] = None
        if listener.handler:
            listener.process.start_thread(lambda: listener.handler(self))

    def pass_on(self, machine, port):
        """As a relay on the machine does, with a connection of its own."""
        listener = machine.listeners.get(_past_the_firewall(machine, port))
        return self._arrive(listener) if listener else self.end()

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
        self.written_at = scheduler.now
        with suppress(BrokenPipeError):
            self.reply.write(data)

    def end(self):
        for listener in self._listeners:
            listener.exchanges.pop(self, None)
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


def _past_the_firewall(machine, port):
    """The port that a client's new connection reaches, or None if its request would be reset."""
    rules = [it for it in machine.rules if f" --dport {port} " in it and "! --dport" not in it]
    if redirect := re.search(r"--to-destination :(\d+)", " ".join(rules)):
        return int(redirect[1])
    return None if any("tcp-reset" in rule for rule in rules) else port


class Connection:
    """What the product uses of `http.client.HTTPConnection`, and of its socket."""

    has_mark = True  # the agent's own connections pass a hold

    def __init__(self, url, timeout):
        parts = urlsplit(url)
        self.host, self.port, self.sock = parts.hostname, parts.port or 80, self
        self._timeout, self._exchange = timeout, None

    def connect(self):
        scheduler.sleep(ROUND_TRIP)
        own = scheduler.process and scheduler.process.machine
        tables = [own.listeners, fallbacks[0]] if own else fallbacks
        is_marked = own and self.has_mark
        port = (
            _past_the_firewall(own or nodes[0], self.port) if nodes and not is_marked else self.port
        )
        self._listener = next((table[port] for table in tables if port in table), None)
        if not self._listener or self.host not in (*LOCAL_ADDRESSES, "localhost"):
            raise ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))

    def settimeout(self, timeout):
        self._timeout = timeout

    def request(self, _method, target, body, headers):
        exchange = self._exchange = Exchange(self._listener, target, body, headers)
        exchange.reply.timeout = self._timeout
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
    connection.has_mark = False
    connection.connect()
    target = f"{parts.path or '/'}?{parts.query}"
    connection.request("", target, None if body is None else json.dumps(body), dict(headers))
    return connection


@contextmanager
def relay_to(url, _network=0):
    """In place of `system.relay.relay_to`. No rule of a hold names the port that it gives."""
    listeners = scheduler.process.machine.listeners
    port = next(_peers)
    listeners[port] = listeners[urlsplit(url).port]
    scheduler.process.on_exit.append(lambda: listeners.pop(port, None))
    yield f"http://127.0.0.1:{port}"
    listeners.pop(port, None)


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
