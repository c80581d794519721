"""The hardware that a simulation stands on. Rates are bytes a second, and times seconds."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Machine:
    """The defaults are assumptions about a large cluster, but for those said to be measured."""

    node_rate: float = 6e9  # Each way. A real node served as much from two cores.
    node_requests: float = 100_000  # A second. Two cores made a third of it, with the client's.
    host_rate: float = 3.1e9  # 25 Gb/s, for a training or inference host's storage.
    disk_rate: float = 3e9  # Of a follower.
    round_trip: float = 0.0002
    link_rate: float = 12.5e9  # Between the zones.
    link_round_trip: float = 0.1
    silence: float = 3  # Until a caller gives up on a host that has died.

    origin_rate: float = 50e9
    origin_requests: float = 25_000  # A second, as of a bucket that S3 has divided.
    origin_latency: float = 0.03
    origin_stream: float = 100e6  # Of one request.
    page_seconds: float = 0.15  # To list a thousand names.

    catalog_cores: int = 16
    catalog_rate: float = 3.1e9
    # A core's time for each, which bench/simulation/catalog.py measures.
    heartbeat_cost: float = 0.0003
    reading_cost: float = 0.0005
    change_cost: float = 0.001
    tally_cost: float = 0.0003


def of_lab(node_rate: float, link_rate: float, host_rate: float = 2e9) -> Machine:
    """That of bench/cluster: MinIO is near, and a process that is killed refuses connections."""
    return replace(
        Machine(),
        node_rate=node_rate,
        node_requests=30_000,
        host_rate=host_rate,
        link_rate=link_rate,
        silence=0,
        origin_rate=1.2e9,
        origin_requests=2000,
        origin_latency=0.002,
        origin_stream=600e6,
        page_seconds=0.01,
    )
