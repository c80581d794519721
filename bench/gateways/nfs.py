"""A large file read over NFS, from the gateway and from NFS-Ganesha on a plain folder.

Ganesha listens on all addresses, so this must run in a network of its own.
"""

import ctypes
import os
import shutil
import socket
import time
from functools import partial
from pathlib import Path
from statistics import median

from bench.gateways.servers import OURS
from bench.volumes.lab import MIB, Lab, open_lab
from bench.volumes.mounts import Volume
from bench.volumes.sequential import read_seconds
from bench.workspace import Workspace, print_table
from tests.servers.libnfs import nfs_mount
from tests.servers.nodes import run_nodes
from tests.servers.process import MissingServerError, free_port, running

_FILE_MIB = 1024
# libnfs cuts a read into calls of 1 MiB, and sends them at once.
_DEPTHS = 1, 8

_GANESHA = """
NFS_CORE_PARAM {{
  NFS_Port = {port}; MNT_Port = {mount_port}; Protocols = 3;
  Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false;
}}
NFSV4 {{ Graceless = true; RecoveryRoot = "{folder}"; }}
NFS_KRB5 {{ Active_krb5 = false; }}
EXPORT {{
  Export_Id = 1; Path = "{folder}/export"; Pseudo = /export; Protocols = 3; Transports = TCP;
  Squash = No_Root_Squash; Access_Type = None; FSAL {{ Name = VFS; }}
  CLIENT {{ Clients = 127.0.0.1; Access_Type = RW; }}
}}
"""

# A port, a path, and the port of MOUNT.
Export = tuple[int, str, int]


def _start_ganesha(lab: Lab) -> Export:
    if shutil.which("ganesha.nfsd") is None:
        raise MissingServerError("Ganesha is missing: run `tools/install-system-packages mounts`")
    folder, port, mount_port = lab.new_folder(), free_port(), free_port()
    (folder / "export").mkdir()
    settings = folder / "ganesha.conf"
    settings.write_text(_GANESHA.format(port=port, mount_port=mount_port, folder=folder))

    def is_ready() -> bool:
        socket.create_connection(("127.0.0.1", mount_port), 5).close()
        return "NFS SERVER INITIALIZED" in (folder / "log").read_text()

    Path("/run/rpcbind").mkdir()
    binder = running(
        ["rpcbind", "-f"], log=folder / "rpcbind.log", is_ready=Path("/run/rpcbind.sock").exists
    )
    lab.stack.enter_context(binder)
    command = "ganesha.nfsd", "-F", "-f", settings, "-L", "STDERR", "-p", folder / "pid"
    lab.stack.enter_context(running(command, log=folder / "log", is_ready=is_ready))
    return port, str(folder / "export"), mount_port


def _write_seconds(export: Export, content: bytes) -> float:
    with nfs_mount(export[0], export[1], mount_port=export[2]) as client:
        start = time.perf_counter()
        client.write("/file", content, flags=os.O_CREAT | os.O_TRUNC)
        return time.perf_counter() - start


def _read_seconds(export: Export, size: int, depth: int) -> float:
    buffer = ctypes.create_string_buffer(depth * MIB)
    with (
        nfs_mount(export[0], export[1], mount_port=export[2]) as client,
        client.open("/file") as file,
    ):
        start, offset = time.perf_counter(), 0
        while count := client.read_into(file, offset, buffer):
            offset += count
        seconds = time.perf_counter() - start
    if offset != size:
        raise SystemExit(f"read {offset} bytes of {size}")
    return seconds


def _turn(lab: Lab, export: Export, content: bytes) -> list[float]:
    written = _write_seconds(export, content)
    lab.forget_pages()
    return [written, *(_read_seconds(export, len(content), depth) for depth in (1, *_DEPTHS))]


def run(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        volume, content = Volume(lab, pool=lab.new_folder()), bytes(lab.noise(_FILE_MIB))
        nodes = lab.stack.enter_context(
            run_nodes(lab.new_folder(), catalog=volume.catalog, keys={})
        )
        node = nodes.start("--nfs", "0")
        exports = {OURS: (int(node.said["nfs"].rpartition(":")[2]), f"/{volume.NAME}", 0)}
        if workspace.with_peers:
            exports["NFS-Ganesha"] = _start_ganesha(lab)
        runs = lab.in_turns(
            {name: partial(_turn, lab, one, content) for name, one in exports.items()}
        )
        for port, path, mount_port in exports.values():
            with nfs_mount(port, path, mount_port=mount_port) as client:
                if client.read("/file") != content:
                    raise SystemExit(f"{path} gives other bytes")
        mounted = median(read_seconds(volume) for _ in range(workspace.asked_repeats or 3))
        status = Path(f"/proc/{node.process.pid}/status").read_text()

    def rate(seconds: float) -> str:
        return f"{len(content) / seconds / 1e6:,.0f}"

    rows = [
        [name, *(rate(median(one)) for one in zip(*turns, strict=True))]
        for name, turns in runs.items()
    ]
    columns = "Write", "Read from the disk", *(f"From memory, {depth} at once" for depth in _DEPTHS)
    print_table(["MB/s", *columns], [*rows, ["`headrace mount`", "", "", rate(mounted), ""]])
    print(f"\nThe gateway's peak: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MiB.")
