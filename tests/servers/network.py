"""Hosts, zones and long links for real processes, made of network namespaces. It needs root.

    with run_network() as net:
        here, there = net.zone("here"), net.zone("there")
        link = net.link(here, there, rate=50e6, round_trip_ms=100)
        host = here.host("n1", rate=25e6)
        subprocess.run([*host.prefix, "curl", there.host("s3").address])

Rates are in bytes a second, each way. They and the counters include headers, which are under 1% of
a bulk transfer. Nothing joins it to the machine's own network: to reach a host, enter one.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from tests.servers.namespace import Namespace
from tests.servers.process import MissingServerError, running

_ROOT = Path(__file__).resolve().parents[2]
_DELAY_LINE = _ROOT / os.environ.get("HEADRACE_TEST_BUILD", "build/release") / "tests/delay_line"

_MTU = 9000
_GATEWAY = 254  # The last byte of its address. Hosts count from 1.
_SETTINGS = {
    "ipv6/conf/default/disable_ipv6": 1,  # Its chatter would move the counters.
    "bridge/bridge-nf-call-iptables": 0,
    # It keeps queues short without losses. A machine that does not allow it keeps its own.
    "ipv4/tcp_congestion_control": "bbr",
    "ipv4/tcp_rmem": f"4096 {1 << 20} {64 << 20}",
    "ipv4/tcp_wmem": f"4096 {1 << 18} {32 << 20}",
    "ipv4/tcp_slow_start_after_idle": 0,
    "ipv4/tcp_no_metrics_save": 1,  # So that one measurement does not tune the next.
}


def _address(zone: int, number: int) -> str:
    return f"10.{zone}.0.{number}"


def _mac(zone: int, number: int) -> str:
    return f"02:00:00:{zone:02x}:00:{number:02x}"


def _neighbours(zone: int, device: str) -> list[str]:
    """With ARP, a host that is cut would soon be reported unreachable, and the table that all
    namespaces share would by default hold only 32 hosts' entries."""
    return [
        f"neigh add {_address(zone, number)} lladdr {_mac(zone, number)} dev {device}"
        for number in range(1, _GATEWAY + 1)
    ]


def _cap(namespace: Namespace, device: str, rate: float | None) -> None:
    """Of what leaves by `device`."""
    if rate is None:
        namespace.run("tc", f"qdisc replace dev {device} root handle 1: pfifo limit 100000")
        return
    # The bucket holds two unsegmented frames, and what a busy machine's late timer would forfeit.
    burst = max(140_000, int(rate * 0.005))
    # TCP's own restraint keeps the queue short. It is this long so that nothing is dropped.
    limit = 256 << 20
    shape = f"tbf rate {int(rate * 8)}bit burst {burst} limit {limit}"
    namespace.run("tc", f"qdisc replace dev {device} root handle 2: {shape}")


class Host:
    """Made by `Zone.host`. It has a loopback of its own."""

    def __init__(self, zone: "Zone", name: str, number: int, namespace: Namespace) -> None:
        self.zone = zone
        self.name = name
        self.address = _address(zone._number, number)
        self._namespace = namespace
        self._port = f"host{number}"
        mac = _mac(zone._number, number)
        zone._namespace.run(
            "ip",
            f"link add {self._port} mtu {_MTU} type veth"
            f" peer name eth0 address {mac} mtu {_MTU} netns {namespace.path}",
            f"link set {self._port} master switch up",
            f"link set {self._port} type bridge_slave flood off learning off",
        )
        zone._namespace.run("bridge", f"fdb add {mac} dev {self._port} master static")
        namespace.run(
            "ip",
            "link set lo up",
            f"address add {self.address}/24 dev eth0 noprefixroute",
            "link set eth0 up",
            # No queue drops a frame, and the usual 200 ms would take a wait in one for a loss.
            f"route add {_address(zone._number, 0)}/24 dev eth0 rto_min 1s",
            f"route add default via {_address(zone._number, _GATEWAY)} rto_min 1s",
            *_neighbours(zone._number, "eth0"),
        )

    @property
    def prefix(self) -> list[str]:
        """Goes before a command that is to run here. The command keeps the process's id."""
        return ["nsenter", f"--net={self._namespace.path}"]

    def entered(self) -> AbstractContextManager[None]:
        """Moves this thread here. The sockets, threads and processes that it makes stay here."""
        return self._namespace.entered()

    def sent_bytes(self) -> int:
        return self._namespace.traffic("eth0")[0]

    def received_bytes(self) -> int:
        return self._namespace.traffic("eth0")[1]

    def set_rate(self, rate: float | None) -> None:
        # Each busy flow keeps two frames in the queue, so smaller ones make a shorter wait for all.
        frame_bytes = 65536 if rate is None else min(max(int(rate / 1000), 2 * _MTU), 65536)
        self._namespace.run("ip", f"link set eth0 gso_max_size {frame_bytes}")
        _cap(self._namespace, "eth0", rate)
        _cap(self.zone._namespace, self._port, rate)

    def cut(self) -> None:
        """All that it sends or is sent vanishes, and nobody is told."""
        self.zone._namespace.run("bridge", f"link set dev {self._port} state disabled")

    def mend(self) -> None:
        self.zone._namespace.run("bridge", f"link set dev {self._port} state forwarding")


class Zone:
    """A switch of no limit or delay, and a router to other zones. Made by `Network.zone`."""

    def __init__(self, network: "Network", name: str, number: int) -> None:
        self.name = name
        self.hosts: list[Host] = []
        self._network = network
        self._number = number
        self._namespace = network._new_namespace()
        self._namespace.set({"ipv4/ip_forward": 1})
        self._namespace.run(
            "ip",
            f"link add switch address {_mac(number, _GATEWAY)} type bridge mcast_snooping 0",
            f"address add {_address(number, _GATEWAY)}/24 dev switch",
            "link set switch up",
            *_neighbours(number, "switch"),
        )

    def host(self, name: str, rate: float | None = None) -> Host:
        number = len(self.hosts) + 1
        if number == _GATEWAY:
            raise ValueError(f"zone {self.name} is full")
        host = Host(self, name, number, self._network._new_namespace())
        self.hosts.append(host)
        if rate is not None:
            host.set_rate(rate)
        return host


class Link:
    """Made by `Network.link`. It carries only its two zones' traffic with each other."""

    def __init__(self, a: Zone, b: Zone) -> None:
        self._devices = {a: f"to{b._number}", b: f"to{a._number}"}

    def sent_bytes(self, source: Zone) -> int:
        """From `source` to the other zone."""
        return source._namespace.traffic(self._devices[source])[0]

    def received_bytes(self, destination: Zone) -> int:
        return destination._namespace.traffic(self._devices[destination])[1]

    def set_rate(self, rate: float | None) -> None:
        for zone, device in self._devices.items():
            _cap(zone._namespace, device, rate)


class Network:
    """Build it from one thread. Its hosts and links may then be used from any."""

    def __init__(self, stack: ExitStack) -> None:
        self.zones: list[Zone] = []
        self._stack = stack

    def zone(self, name: str) -> Zone:
        self.zones.append(Zone(self, name, len(self.zones) + 1))
        return self.zones[-1]

    def link(
        self, a: Zone, b: Zone, *, rate: float | None = None, round_trip_ms: float = 0
    ) -> Link:
        if not _DELAY_LINE.exists():
            raise MissingServerError(f"{_DELAY_LINE} is not built: run `make setup`")
        if not os.access("/dev/net/tun", os.W_OK):
            raise MissingServerError("a link needs /dev/net/tun")
        link = Link(a, b)
        ends = [word for zone in (a, b) for word in (zone._namespace.path, link._devices[zone])]
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self._stack.enter_context(
            running(
                [_DELAY_LINE, round(round_trip_ms * 500), *ends],
                log=folder / "delay_line.log",
                is_ready=lambda: link.sent_bytes(b) >= 0,
            )
        )
        for near, far in (a, b), (b, a):
            device, gateway = link._devices[near], _address(far._number, _GATEWAY)
            near._namespace.run(
                "ip",
                f"link set {device} address {_mac(near._number, _GATEWAY)} mtu {_MTU}"
                " txqueuelen 20000 up",
                f"neigh add {gateway} lladdr {_mac(far._number, _GATEWAY)} dev {device}",
                f"route add {_address(far._number, 0)}/24 via {gateway} dev {device} onlink",
            )
        link.set_rate(rate)
        return link

    def _new_namespace(self) -> Namespace:
        namespace = Namespace()
        self._stack.callback(namespace.close)
        namespace.set(_SETTINGS)
        return namespace


@contextmanager
def run_network() -> Iterator[Network]:
    Namespace().close()  # If none can be made, this is the moment to say so.
    with ExitStack() as stack:
        yield Network(stack)
