"""Opening a Fabric connection along a route, with a deadline on every step."""

import logging
import socket
import subprocess
import threading
from typing import Any

import fabric
import paramiko

from llamaops.agent.errors import Failure
from llamaops.remote.hostkeys import KnownHosts
from llamaops.remote.identities import Identities
from llamaops.remote.target import LoginRefused, Prompts, Route
from llamaops.remote.target import NoAnswer as NoAnswer

logging.getLogger("paramiko").addHandler(logging.NullHandler())  # or it prints tracebacks


def connect(name: str, route: Route, prompts: Prompts) -> fabric.Connection:
    known_hosts, identities = KnownHosts(name, route, prompts), Identities(route, prompts)

    def transport(link: Any, **options: Any) -> paramiko.Transport:
        if isinstance(link, socket.socket) and link.family in (socket.AF_INET, socket.AF_INET6):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        made = paramiko.Transport(link, **options)
        security = made.get_security_options()
        security.key_types = known_hosts.preferring_known(tuple(security.key_types))
        return made

    options = {
        "auth_strategy": identities,
        "transport_factory": transport,
        "banner_timeout": route.timeout,
        "auth_timeout": 30,
        "channel_timeout": route.timeout,
        **({"sock": _through_command(route.proxy_command)} if route.proxy_command else {}),
    }
    connection = fabric.Connection(
        route.hostname,
        user=route.user,
        port=route.port,
        config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
        gateway=connect(name, route.jump, prompts) if route.jump else None,
        connect_timeout=route.timeout,
        connect_kwargs=options,
    )
    connection.client.set_missing_host_key_policy(known_hosts)
    try:
        connection.open()
    except (Failure, OSError, EOFError, paramiko.SSHException) as error:
        notes = [*_banner(connection), *(f"cannot read {it}" for it in identities.unreadable)]
        close(connection)
        raise _explain(name, route, error, tuple(notes)) from None
    connection.transport.set_keepalive(15)
    return connection


def start(
    name: str, connection: fabric.Connection, command: str, timeout: float
) -> paramiko.Channel:
    """Run a command. Its channel has both of its outputs, and ends after `timeout` seconds of silence."""
    alarm = threading.Timer(timeout, connection.client.close)  # exec has no timeout
    alarm.daemon = True
    alarm.start()
    try:
        channel: paramiko.Channel = connection.create_session()
        channel.set_combine_stderr(True)
        channel.settimeout(timeout)
        channel.exec_command(command)
    except (OSError, EOFError, paramiko.SSHException) as error:
        raise NoAnswer(name, f"the connection was lost: {error}", "Run this again.") from None
    finally:
        alarm.cancel()
    return channel


def close(connection: fabric.Connection) -> None:
    connection.client.close()
    if connection.gateway:
        close(connection.gateway)


def _through_command(command: str) -> socket.socket:
    """Connect through a ProxyCommand, which is the operator's own shell line.

    It ends with its socket.
    """
    ours, theirs = socket.socketpair()
    with theirs:
        subprocess.Popen(
            f"exec {command}", shell=True, stdin=theirs.fileno(), stdout=theirs.fileno()
        )
    return ours


def _banner(connection: fabric.Connection) -> list[str]:
    """Return what the host said at the login. Tailscale gives the address to approve it at."""
    transport = connection.client.get_transport()
    said = transport and transport.auth_handler and transport.auth_handler.banner
    return (said or b"").decode(errors="replace").splitlines()[:10]


def _explain(name: str, route: Route, error: Exception, notes: tuple[str, ...]) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, paramiko.AuthenticationException):
        cause = f"{route.user}@{route.hostname} accepts none of your keys"
        hint = (
            "Check ansible_user, and add the key with ssh-add or ssh-copy-id. "
            "If ssh itself can log in, set `ansible_connection: ssh`."
        )
        return LoginRefused(name, cause, hint, notes)
    if isinstance(error, paramiko.ssh_exception.NoValidConnectionsError):
        error = next(iter(error.errors.values()))
    why = getattr(error, "strerror", None) or str(error) or "it closed the connection"
    if "banner" in why or why == "No existing session":
        why = "no SSH server answers there"
    cause = f"cannot connect to {route.hostname} port {route.port}: {why[0].lower()}{why[1:]}"
    return NoAnswer(name, cause, "Check that the host is up, and its address in the inventory.")
