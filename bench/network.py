"""A loopback of a benchmark's own, on which all servers have the same congestion control."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from bench.workspace import Workspace, output_of

_NEW_NETWORK, _NEW_MOUNTS = 0x40000000, 0x20000


def _measure(benchmark: Callable[[Workspace], None], workspace: Workspace) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK | _NEW_MOUNTS) != 0:
        raise SystemExit(f"a network namespace needs root: {os.strerror(ctypes.get_errno())}")
    output_of("ip", "link", "set", "lo", "up")
    # Headrace chooses Reno on loopback, and the system's default could hold back its peers.
    Path("/proc/sys/net/ipv4/tcp_congestion_control").write_text("reno")
    # Ganesha and its rpcbind listen on all addresses, and leave sockets in /run.
    output_of("mount", "--make-rprivate", "/")
    output_of("mount", "-t", "tmpfs", "run", "/run")
    benchmark(workspace)


def in_own_network(benchmark: Callable[[Workspace], None], workspace: Workspace) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        other.submit(_measure, benchmark, workspace).result()
