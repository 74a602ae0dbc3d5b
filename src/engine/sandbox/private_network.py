"""Sets up one execution's network namespace, and reports to keyward what its programs try to reach.

Every address is local here. The first packet of a connection is held back and reported. keyward dials the server,
and the packet is then sent again with a mark: to keyward's listener if the server answered, and otherwise to a
reset. So `connect` succeeds and fails as it would outside. keyward gets the listener over Node's IPC channel.

Standard output:  syn PACKET SOURCE_PORT ADDRESS PORT | dns QUERY ADDRESS PORT
Standard input:   accept PACKET | reject PACKET | dns REPLY ADDRESS PORT
Packets, queries and replies are in hex. The arguments are the paths of `ip` and `nft`, and the machine's addresses.
"""

# Importing `socket` would double this program's start-up time.
import _socket as socket
import os
import select
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

NAME_SERVER = ("127.0.0.53", 53)
RELAY_PORT = 1
MARKS = {"accept": 1, "reject": 2}
IP_TRANSPARENT = 19
NETLINK_NETFILTER = 12
NFLOG_PACKET, NFLOG_CONFIG, NFLOG_PAYLOAD = 0x400, 0x401, 9

# Resolvers leave out a family of addresses when the machine has only loopback in it.
ROUTES = """link set lo up
address add 198.19.255.254/32 dev lo
route add local 0.0.0.0/0 dev lo src 198.19.255.254
"""
IPV6_ROUTES = """address add fd6b:6579::1/128 dev lo nodad
route add local ::/0 dev lo
"""

# `own` lets a program reach a server that runs in the same sandbox. Under fixtures, 127.254/16 stands for names.
RULES = """table inet keyward {
  chain own { socket transparent 0 accept; }
  chain opening {
    meta mark 1 meta l4proto tcp tproxy to :1 accept
    meta mark 2 meta l4proto tcp reject with tcp reset
    ip daddr 127.0.0.0/8 ip daddr != 127.254.0.0/16 jump own
    %s
    log group 0 drop
  }
  chain arriving { type filter hook prerouting priority 0; tcp flags & (syn | ack) == syn jump opening; }
}
"""


def main() -> None:
    ip, nft, *addresses = sys.argv[1:]
    has_ipv6 = os.path.exists("/proc/net/if_inet6") and read("/proc/sys/net/ipv6/conf/lo/disable_ipv6") == "0"
    own = ["198.19.255.254", "::1", *addresses]
    rules = RULES % "\n".join(f"{'ip6' if ':' in address else 'ip'} daddr {address} jump own" for address in own)
    routes = ROUTES + (IPV6_ROUTES if has_ipv6 else "")
    started = [start([nft, "-f", "-"], rules), start([ip, "-batch", "-"], routes)]
    if any([os.waitpid(pid, 0)[1] for pid in started]):
        sys.exit(1)

    packets = subscribe_to_packets()
    names = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    names.bind(NAME_SERVER)
    hand_over_listener(socket.AF_INET6 if has_ipv6 else socket.AF_INET)
    serve(packets, names)


def read(path: str) -> str:
    with open(path) as file:
        return file.read().strip()


def start(command: "list[str]", text: str) -> int:
    reader, writer = os.pipe()
    pid = os.posix_spawn(command[0], command, {}, file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)])
    os.write(writer, text.encode())
    os.close(writer)
    return pid


def subscribe_to_packets() -> socket.socket:
    """Binds to the log group, and asks for whole packets, each as soon as it is logged."""
    packets = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    packets.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    body = bytes(4)
    bind, whole_packets, no_batching = (1, b"\x01"), (2, struct.pack("!IBx", 0xFFFF, 2)), (5, struct.pack("!I", 1))
    for kind, value in [bind, whole_packets, no_batching]:
        body += struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
    request_with_answer = 5
    packets.send(struct.pack("IHHII", 16 + len(body), NFLOG_CONFIG, request_with_answer, 0, 0) + body)
    (error,) = struct.unpack_from("i", packets.recv(4096), 16)
    if error:
        sys.exit(f"The kernel cannot report packets: {os.strerror(-error)}")
    return packets


def hand_over_listener(family: int) -> None:
    listener = socket.socket(family)
    listener.setsockopt(socket.SOL_IP, IP_TRANSPARENT, 1)
    listener.bind(("", RELAY_PORT))
    listener.listen(4096)
    channel = socket.socket(fileno=int(os.environ["NODE_CHANNEL_FD"]))
    descriptor = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))
    channel.sendmsg([b'{"cmd":"NODE_HANDLE","type":"net.Server","msg":{}}\n'], [descriptor])
    # Node acknowledges a handle, and would report an error if the channel were closed by then.
    channel.recv(4096)
    listener.close()
    channel.close()


def serve(packets: socket.socket, names: socket.socket) -> None:
    waiting = select.poll()
    for descriptor in (0, packets, names):
        waiting.register(descriptor, select.POLLIN)
    pending = b""
    while True:
        for descriptor, _ in waiting.poll():
            if descriptor == 0:
                chunk = os.read(0, 65536)
                if not chunk:
                    return
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    attempt(obey, names, *line.decode().split())
            elif descriptor == names.fileno():
                attempt(report_query, names)
            else:
                attempt(report_packets, packets)


def attempt(action: "Callable[..., None]", *arguments: object) -> None:
    """A packet that is lost, as when a burst fills a buffer, is sent again by its program."""
    try:
        action(*arguments)
    except OSError:
        pass


def report(*words: object) -> None:
    print(*words, flush=True)


def report_query(names: socket.socket) -> None:
    query, (address, port) = names.recvfrom(4096)
    if query:
        report("dns", query.hex(), address, port)


def report_packets(packets: socket.socket) -> None:
    messages = packets.recv(65536)
    while messages:
        size, kind = struct.unpack_from("IH", messages)
        attributes = messages[20:size] if kind == NFLOG_PACKET else b""
        while attributes:
            length, name = struct.unpack_from("HH", attributes)
            if name == NFLOG_PAYLOAD:
                packet = attributes[4:length]
                _, address, start = describe(packet)
                source_port, port = struct.unpack_from("!HH", packet, start)
                report("syn", packet.hex(), source_port, address, port)
            attributes = attributes[length + -length % 4 :]
        messages = messages[size + -size % 4 :]


def describe(packet: bytes) -> "tuple[int, str, int]":
    """A packet's family, its destination, and where its TCP header starts."""
    if packet[0] >> 4 == 4:
        return socket.AF_INET, socket.inet_ntop(socket.AF_INET, packet[16:20]), (packet[0] & 15) * 4
    return socket.AF_INET6, socket.inet_ntop(socket.AF_INET6, packet[24:40]), 40


def obey(names: socket.socket, verb: str, data: str, address: str = "", port: str = "") -> None:
    if verb == "dns":
        names.sendto(bytes.fromhex(data), (address, int(port)))
        return
    packet = bytearray.fromhex(data)
    family, destination, start = describe(bytes(packet))
    # Loopback leaves the checksum unfinished, and checks that of a packet from a raw socket.
    packet[start + 16 : start + 18] = bytes(2)
    addresses = packet[12:20] if family == socket.AF_INET else packet[8:40]
    summed = addresses + struct.pack("!HH", socket.IPPROTO_TCP, len(packet) - start) + packet[start:]
    struct.pack_into("!H", packet, start + 16, -int.from_bytes(summed + bytes(len(summed) % 2), "big") % 0xFFFF)
    sender = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
    try:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARKS[verb])
        sender.sendto(packet, (destination, 0))
    finally:
        sender.close()


main()
