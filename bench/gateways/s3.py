"""Large and small objects through the S3 gateway, and what should take no time for its size."""

import itertools
import time
from functools import partial
from pathlib import Path
from statistics import median

from bench.gateways.servers import OURS, Server, catalog_of, start_all, start_ours
from bench.volumes.lab import BUCKET, MIB, Lab, open_lab
from bench.workspace import HEADRACE, NATIVE, Workspace, output_of, print_table

_LARGE_BYTES, _LARGE_COUNT, _LARGE_CLIENTS = 64 * MIB, 16, 4
_SMALL_BYTES, _SMALL_COUNT, _SMALL_CLIENTS = 4096, 4000, 16
_PART_COUNT = 80
_COLUMNS = (
    "64 MiB PUT, MB/s",
    "GET from the disk",
    "From memory",
    "4 KiB PUT, a second",
    "4 KiB GET",
)
_turns = itertools.count()


def _rates(lab: Lab, server: Server) -> list[float]:
    turn = next(_turns)
    large = [f"large/{turn}/{number}" for number in range(lab.scaled(_LARGE_COUNT))]
    small = [f"small/{turn}/{number}" for number in range(lab.scaled(_SMALL_COUNT))]

    def large_rate(method: str, keys: list[str]) -> float:
        seconds = server.seconds(method, keys, _LARGE_BYTES, _LARGE_CLIENTS)
        return len(keys) * _LARGE_BYTES / 1e6 / seconds

    def small_rate(method: str, keys: list[str]) -> float:
        return len(keys) / server.seconds(method, keys, _SMALL_BYTES, _SMALL_CLIENTS)

    written = large_rate("PUT", large)
    lab.forget_pages()
    reads = large_rate("GET", large), large_rate("GET", 3 * large)
    return [written, *reads, small_rate("PUT", small), small_rate("GET", 2 * small)]


def rates(workspace: Workspace, with_tls: bool = False) -> None:
    with open_lab(workspace) as lab:
        servers = start_all(lab, with_tls)
        runs = lab.in_turns({name: partial(_rates, lab, one) for name, one in servers.items()})
        status = Path(f"/proc/{servers[OURS].pid}/status").read_text()
    medians = {name: list(map(median, zip(*turns, strict=True))) for name, turns in runs.items()}
    rows = [[name, *(f"{rate:,.0f}" for rate in own)] for name, own in medians.items()]
    if workspace.with_peers:
        ratios = (ours / max(peers) for ours, *peers in zip(*medians.values(), strict=True))
        rows.append(["Headrace's ratio to the better", *(f"{ratio:.2f}" for ratio in ratios)])
    print_table(["With TLS" if with_tls else "Without TLS", *_COLUMNS], rows)
    print(f"\nThe gateway's peak: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MiB.")


def _completion_ms(server: Server, part_bytes: int) -> float:
    client, key = server.client, f"parts/{next(_turns)}"
    upload = {
        "Key": key,
        "UploadId": client.create_multipart_upload(Bucket=BUCKET, Key=key)["UploadId"],
    }
    urls = (server.presign("upload_part", **upload, PartNumber=1 + n) for n in range(_PART_COUNT))
    server.seconds_of("PUT", urls, part_bytes, _LARGE_CLIENTS)
    listed = client.list_parts(Bucket=BUCKET, **upload)["Parts"]
    parts = [{name: part[name] for name in ("PartNumber", "ETag")} for part in listed]
    start = time.perf_counter()
    client.complete_multipart_upload(Bucket=BUCKET, **upload, MultipartUpload={"Parts": parts})
    return 1000 * (time.perf_counter() - start)


def _rename_ms(lab: Lab, files: int) -> float:
    name, catalog = f"v{files}", ("--catalog", catalog_of(lab))
    output_of(HEADRACE, "volume", "create", name, *catalog)
    output_of(NATIVE / "bench_volume_creates", "fill", catalog[1], name, files)
    folder, times = lab.new_folder(), []
    output_of(HEADRACE, "mount", name, folder, *catalog)
    try:
        (folder / "other").mkdir()
        for old, new in 3 * [("many", "other/moved"), ("other/moved", "many")]:
            start = time.perf_counter()
            (folder / old).rename(folder / new)
            times.append(time.perf_counter() - start)
    finally:
        output_of(HEADRACE, "umount", folder)
    return 1000 * median(times)


def sizes(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        server = start_ours(lab)
        part_sizes = 5 * MIB, max(lab.scaled(128), 6) * MIB
        runs = lab.in_turns({size: partial(_completion_ms, server, size) for size in part_sizes})
        rows = [
            [
                f"Completing {_PART_COUNT * size // MIB:,} MiB in {_PART_COUNT} parts",
                f"{median(times):.1f}",
            ]
            for size, times in runs.items()
        ]
        for files in 1000, max(lab.scaled(1_000_000), 2000):
            rows.append(
                [f"Renaming a directory of {files:,} files", f"{_rename_ms(lab, files):.1f}"]
            )
    print_table([OURS, "ms"], rows)
