"""Each fault holds for the length of its block, and mends what it has broken."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from random import Random

from tests.faults.world import HEADRACE, VOLUME, World, point

Fault = Callable[[World, Random], AbstractContextManager[None]]


@contextmanager
def kill_client(world: World, random: Random) -> Iterator[None]:
    mount = random.choice(world.mounts)
    mount.kill()
    yield
    mount.start()


@contextmanager
def kill_node(world: World, _: Random) -> Iterator[None]:
    world.node.kill()
    yield
    world.node.start()


@contextmanager
def lose_member(world: World, random: Random) -> Iterator[None]:
    member, disk = random.choice(list(world.disks.items()))
    point(member, world.folder / "nowhere")
    try:
        yield
        time.sleep(random.uniform(0, 0.4))  # For the node to notice.
    finally:
        point(member, disk)


@contextmanager
def kill_database(world: World, random: Random) -> Iterator[None]:
    postgres = random.choice(world.servers).postgres
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


@contextmanager
def cut_link(world: World, random: Random) -> Iterator[None]:
    link = random.choice(world.servers).link
    link.cut()
    try:
        yield
    finally:
        link.mend()


@contextmanager
def _killed_at_the_end(world: World, *arguments: str) -> Iterator[None]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        [HEADRACE, "volume", *arguments], env=world.environment, stdout=quiet, stderr=quiet
    ) as process:
        try:
            yield
        finally:
            process.kill()


def kill_collector(world: World, _: Random) -> AbstractContextManager[None]:
    return _killed_at_the_end(world, "gc", VOLUME, "--grace=0")


@contextmanager
def add_server(world: World, _: Random) -> Iterator[None]:
    """The command is killed, perhaps halfway, and then run again."""
    if not world.spare:
        yield
        return
    arguments = "partition", "add", VOLUME, world.spare.pop()
    with _killed_at_the_end(world, *arguments):
        yield
    again = subprocess.run(
        [HEADRACE, "volume", *arguments], env=world.environment, capture_output=True, text=True
    )
    assert again.returncode == 0 or "already" in again.stderr, again.stderr


# Those that strike together begin in this order and end in the reverse, so the mending of one can
# count on all that the later ones break.
FAULTS: list[Fault] = [
    add_server,
    kill_collector,
    kill_client,
    kill_node,
    kill_database,
    cut_link,
    lose_member,
]
