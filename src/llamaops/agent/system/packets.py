"""Reading what a TCP port sends, as it leaves. The data stays in memory."""

import socket
import struct
from contextlib import suppress

from .. import clock
from .namespaces import network_of

ALL_PROTOCOLS, IPV4, IPV6, TCP = 0x0003, 0x0800, 0x86DD, 6
MAX_PACKETS = 50_000  # of any traffic, which limits the cost beside a fast download


def sent_from(port: int, seconds: float, network: int = 0) -> dict[int, bytes]:
    """Return the data that a port sends within so many seconds, by the port of each peer.

    `network` is a process in whose network namespace the port is meant.
    """
    segments: dict[int, dict[int, bytes]] = {}  # by sequence number, since one can be sent again
    deadline = clock.monotonic() + seconds
    with suppress(OSError), _listener(network) as link:  # a timeout ends it too
        for _ in range(MAX_PACKETS):
            if (left := deadline - clock.monotonic()) <= 0:
                break
            link.settimeout(left)
            packet, (_, protocol, direction, *_) = link.recvfrom(2**16)
            segment = tcp_of(packet, protocol) if direction == socket.PACKET_OUTGOING else b""
            if len(segment) > 20:
                source, peer, sequence, _, length = struct.unpack_from("!HHIIB", segment)
                if source == port and (data := segment[4 * (length >> 4) :]):
                    segments.setdefault(peer, {})[sequence] = data
    return {peer: b"".join(parts.values()) for peer, parts in segments.items()}


def tcp_of(packet: bytes, protocol: int) -> bytes:
    """Return the TCP segment in an IP packet, or nothing if it holds none."""
    if protocol == IPV4 and len(packet) > 20 and packet[9] == TCP:
        return packet[4 * (packet[0] & 15) :]
    if protocol == IPV6 and len(packet) > 40 and packet[6] == TCP:
        return packet[40:]
    return b""


def _listener(network: int) -> socket.socket:
    with network_of(network):
        return socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ALL_PROTOCOLS))
