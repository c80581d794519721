"""The processes behind whole_road.py: its nodes, mount, followers and ranks, all in one folder."""

import base64
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

HEADRACE = Path(sysconfig.get_path("scripts"), "headrace")
PATIENCE_SECONDS = 300
ENDINGS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
ADMINISTRATOR = {"HEADRACE_ACCESS_KEY": "admin", "HEADRACE_SECRET_KEY": os.urandom(16).hex()}

Environment = dict[str, str]
Report = dict[str, Any]


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"This check has failed: {claim}")
    print(f"   {claim}", flush=True)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Gave up waiting until {what}")
        time.sleep(0.25)


def _exit(number: int, _: object) -> None:
    sys.exit(128 + number)


def _on_endings(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for number in ENDINGS:
        signal.signal(number, handler)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back, so that no process is started and then forgotten."""
    caught: list[int] = []
    _on_endings(lambda number, _: caught.append(number))
    try:
        yield
    finally:
        _on_endings(_exit)
    if caught:
        _exit(caught[0], None)


@dataclass
class Node:
    process: subprocess.Popen[bytes]
    id: str
    zone: str
    url: str
    s3: str

    def ask(self, route: str) -> Any:
        keys = base64.b64encode(":".join(ADMINISTRATOR.values()).encode()).decode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = [("Authorization", f"Basic {keys}")]
        with opener.open(f"{self.url}/v1/{route}", timeout=PATIENCE_SECONDS) as answer:
            return json.load(answer)

    def figure(self, name: str) -> int:
        """From the node itself, since the others know only its last heartbeat."""
        return next(int(n[name]) for n in self.ask("status")["nodes"] if n["id"] == self.id)


class Site:
    """Whatever it starts, `stack` ends, the latest first."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.nodes: list[Node] = []
        # The storage's own hosts have the catalog, and so need no node.
        self.storage = ADMINISTRATOR | {"HEADRACE_CATALOG": str(folder / "catalog.db")}

    def run(self, *arguments: object, host: Environment | None = None) -> Any:
        """Run `headrace ARGUMENTS --json`, by default on a host of the storage."""
        command = [str(word) for word in (HEADRACE, *arguments, "--json")]
        environment = os.environ | (host or self.storage)
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)

    @_uninterrupted()
    def start(self, *arguments: object, host: Environment | None = None) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C ends the processes in order and not all at once.
        process = subprocess.Popen(
            [str(word) for word in (HEADRACE, *arguments, "--json", "--quiet")],
            env=os.environ | (host or self.storage),
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.stack.callback(_stop, process)
        return process

    def serve(self, zone: str, *flags: object) -> None:
        process = self.start("serve", "--listen", "127.0.0.1:0", "--zone", zone, *flags)
        ready = json.loads(_first_line(process))
        self.nodes.append(Node(process, ready["id"], zone, ready["url"], ready["s3"]))

    def mount(self, volume: str) -> Path:
        folder = self.folder / "mnt"
        # This also clears the mount of a process that had to be killed.
        umount = HEADRACE, "umount", "--lazy", folder
        self.stack.callback(lambda: subprocess.run(umount, capture_output=True))
        _first_line(self.start("mount", volume, folder, "--foreground"))
        return folder

    def total(self, figure: str, zone: str) -> int:
        """Over the zone's living nodes."""
        nodes = (n for n in self.nodes if n.zone == zone and n.process.poll() is None)
        return sum(node.figure(figure) for node in nodes)


def _first_line(process: subprocess.Popen[bytes]) -> bytes:
    if not process.stdout or not (line := process.stdout.readline()):
        raise SystemExit(f"{process.args!r} did not start")
    return line


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def temporary_site() -> Iterator[Site]:
    """Nothing in it sees the user's own catalog, cluster, cache or keys."""
    for name in [name for name in os.environ if name.startswith(("HEADRACE_", "AWS_"))]:
        del os.environ[name]
    _on_endings(_exit)
    with tempfile.TemporaryDirectory(prefix="headrace-example-") as folder, ExitStack() as stack:
        os.environ |= {
            "XDG_DATA_HOME": f"{folder}/home",
            "XDG_STATE_HOME": f"{folder}/home",
            "HEADRACE_CACHE_DIR": f"{folder}/cache",
            # No host caches anything, so each read shows who really has the bytes.
            "HEADRACE_CACHE_SIZE": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        try:
            yield Site(Path(folder), stack)
        finally:
            _on_endings(signal.SIG_IGN)  # Or a second Ctrl-C would leave processes behind.


class Job:
    """Runs a generator on one rank for each host, and yields the ranks' reports together.

    The ranks wait while the caller has a report, so a fault comes at a known step on any machine.
    They are forks, which spares each the import of PyTorch.
    """

    @_uninterrupted()
    def __init__(
        self, site: Site, hosts: list[Environment], work: Callable[[], Iterator[Report]]
    ) -> None:
        context = multiprocessing.get_context("fork")
        meeting = Path(tempfile.mkdtemp(dir=site.folder), "meeting")
        self.ranks: list[multiprocessing.process.BaseProcess] = []
        self.pipes: list[Connection] = []
        site.stack.callback(self.kill)
        for rank, host in enumerate(hosts):
            ours, theirs = context.Pipe()
            place = {"RANK": str(rank), "WORLD_SIZE": str(len(hosts)), "MEETING": meeting.as_uri()}
            process = context.Process(target=_be_rank, args=(host | place, work, theirs))
            process.start()
            theirs.close()
            self.ranks.append(process)
            self.pipes.append(ours)

    def __iter__(self) -> Iterator[list[Report]]:
        while all(reports := [_receive(pipe) for pipe in self.pipes]):
            yield reports
            for pipe in self.pipes:
                pipe.send("go on")

    def kill(self) -> None:
        for process in self.ranks:
            process.kill()
            process.join()


def _be_rank(host: Environment, work: Callable[[], Iterator[Report]], pipe: Connection) -> None:
    os.setsid()
    _on_endings(signal.SIG_DFL)
    os.environ |= host
    for report in work():
        pipe.send(report)
        pipe.recv()
    pipe.send(None)


def _receive(pipe: Connection) -> Any:
    try:
        if pipe.poll(PATIENCE_SECONDS):
            return pipe.recv()
    except (EOFError, ConnectionError):
        raise SystemExit("A rank has failed") from None
    raise SystemExit("A rank hangs")
