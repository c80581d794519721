"""One run. The seed fixes the faults and each worker's choices, but not how they interleave."""

import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from tests.faults.faults import FAULTS, Fault
from tests.faults.worker import NOMADS, SHARED, Worker
from tests.faults.world import VOLUME, Server, World

_ROUNDS = 5
_STEPS_BETWEEN = 6


def _await_progress(workers: Sequence[Worker]) -> None:
    deadline = time.monotonic() + 120
    for worker, wanted in [(one, one.acknowledged + _STEPS_BETWEEN) for one in workers]:
        while worker.acknowledged < wanted:
            assert time.monotonic() < deadline, f"{worker.name} is stuck"
            time.sleep(0.01)


def _await_splits_and_moves(world: World) -> None:
    deadline = time.monotonic() + 120
    while not (
        any(
            one["state"] == "full"
            for one in world.run("volume", "partition", "list", VOLUME)["ranges"]
        )
        and world.volume("info")["pools"][1]["objects"]
    ):
        assert time.monotonic() < deadline, "no range has split, or no object has moved"
        time.sleep(0.2)


def _check_tree(top: Path, workers: Sequence[Worker]) -> None:
    found: dict[str, set[str]] = defaultdict(set)
    folders = []
    for folder, _, names in os.walk(top):
        folders.append(os.path.relpath(folder, top))
        for name in names:
            found[name.partition(".")[0]].add(f"{folders[-1]}/{name}")
    nomads = Counter(name for name in map(os.path.basename, folders) if name in NOMADS)
    assert nomads == Counter(NOMADS), f"directories are in two places or none: {nomads}"
    for worker in workers:
        assert set(worker.directories) <= set(folders), "a directory is lost"
        for file in worker.files:
            paths = frozenset(found.pop(file.name, ()))
            assert paths in (file.paths, file.doubt), f"{paths}, not {file.paths} or {file.doubt}"
            for path in paths:
                content = (top / path).read_bytes()
                assert content == file.content[: None if file.is_written else len(content)], path
                assert (top / path).stat().st_nlink == len(paths), path
    assert not found, f"nobody has made {found}"


def _check_nothing_leaks(world: World) -> None:
    # Every process has ended, so their leases need not be waited out.
    world.servers[0].postgres.sql(world.urls[0], "UPDATE v1_0_sessions SET lease_ms = 0")
    world.volume("repair", "--rate=0")
    # The first also packs, and the second deletes what that has replaced.
    for _ in range(2):
        world.volume("gc", "--grace=0")
    assert world.volume("check", "--data")["problems"] == []
    info = world.volume("info")
    assert (info["sessions"], info["trashed"]) == ([], 0), info
    shards = [path for path in (world.folder / "disks").rglob("[0-9a-f]*.*") if path.is_file()]
    stored = sum(pool["stored_bytes"] for pool in info["pools"])
    assert sum(shard.stat().st_size for shard in shards) == stored, f"{shards}, and {stored} bytes"
    assert {pool["health"] for pool in info["pools"]} <= {"healthy", "moving"}, info
    partitions = world.run("volume", "partition", "list", VOLUME)
    assert not any(server["prepared"] for server in partitions["servers"]), partitions
    assert all(one["state"] != "announced" for one in partitions["ranges"]), partitions


def run_seed(
    seed: int,
    servers: Sequence[Server],
    folder: Path,
    faults: Sequence[Fault] = tuple(FAULTS),
) -> Counter[str]:
    """Raises AssertionError if the volume has broken a promise. Returns what has happened."""
    random = Random(seed)
    happened: Counter[str] = Counter()
    folder.mkdir(parents=True)
    with closing(World(folder, servers)) as world:
        for mount in world.mounts:
            mount.start()
        world.node.start()
        top = world.mounts[0].folder
        for name in [*SHARED, *(f"nomads/{nomad}" for nomad in NOMADS)]:
            (top / name).mkdir(parents=True)
        descriptor = os.open(top, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
        workers = [
            Worker(f"w{number}", mount.folder, Random(random.random()))
            for number, mount in enumerate(world.mounts)
        ]
        stop = threading.Event()
        with ThreadPoolExecutor(len(workers)) as threads:
            running = [threads.submit(worker.run, stop) for worker in workers]
            try:
                # Each kind strikes at least once.
                deck = random.sample(range(len(faults)), len(faults))
                deck += random.choices(deck, k=2 * _ROUNDS - len(deck))
                for first in range(0, len(deck), 2):
                    _await_progress(workers)
                    chosen = set(deck[first : first + 2])
                    with ExitStack() as stack:
                        for fault in (faults[number] for number in sorted(chosen)):
                            stack.enter_context(fault(world, random))
                            happened[fault.__name__] += 1
                            time.sleep(random.uniform(0, 0.1))
                _await_progress(workers)
                _await_splits_and_moves(world)
            finally:
                stop.set()
        for one in running:
            one.result()
        for mount in world.mounts:
            mount.stop()
        world.node.kill()
        happened["sunk"] = world.volume("info")["pools"][1]["objects"]
        _check_nothing_leaks(world)
        world.mounts[0].start()
        _check_tree(top, workers)
        partitions = world.run("volume", "partition", "list", VOLUME)
        world.mounts[0].stop()
        world.volume("remove", "--force")
    for server, url in zip(servers, world.urls, strict=True):
        postgres = server.postgres
        postgres.sql(postgres.url("postgres"), f"DROP DATABASE {url.rpartition('/')[2]} (FORCE)")
    happened["splits"] = sum(one["state"] == "full" for one in partitions["ranges"])
    happened["acknowledged"] = sum(worker.acknowledged for worker in workers)
    happened["in doubt"] = sum(f.doubt is not None for worker in workers for f in worker.files)
    return happened
