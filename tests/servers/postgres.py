"""PostgreSQL, from Debian's package."""

import os
import pwd
import shutil
import signal
import subprocess
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.servers.process import MissingServerError, free_port, running

USER = "headrace"
PASSWORD = "never-print-this-password"

_SETTINGS = {
    "unix_socket_directories": "",
    "max_connections": "400",
    "max_prepared_transactions": "64",
    "shared_buffers": "32MB",
    # Files in its own folder, since a server that is killed leaves its segments behind.
    "dynamic_shared_memory_type": "mmap",
}


def _programs() -> Path:
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if found:
        return max(found, key=lambda program: float(program.parts[-3])).parent
    if program := shutil.which("initdb"):
        return Path(program).resolve().parent
    raise MissingServerError(
        "PostgreSQL is not installed: run `tools/install-system-packages test`"
    )


class Postgres:
    def __init__(self, folder: Path, host: str, prefix: Sequence[str], tls: bool) -> None:
        self.host = host
        self.port = free_port()
        self.ca_file = folder / "data/server.crt" if tls else None
        self.settings = dict(_SETTINGS)  # For its next start.
        self._folder = folder
        self._data = folder / "data"
        self._prefix = prefix
        self._programs = _programs()
        self._running = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self._as_owner: list[str] = []

    def url(self, database: str) -> str:
        query = f"?sslmode=verify-full&sslrootcert={self.ca_file}" if self.ca_file else ""
        return f"postgresql://{USER}:{PASSWORD}@{self.host}:{self.port}/{database}{query}"

    def new_database(self) -> str:
        """The URL of an empty one."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, url: str, statement: str) -> str:
        """What psql prints, as a second opinion."""
        return _run(*self._prefix, self._programs / "psql", "-XAt", "-c", statement, url).strip()

    def start(self) -> None:
        settings = self.settings | {
            "listen_addresses": self.host,
            "port": str(self.port),
            "ssl": "on" if self.ca_file else "off",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        ask = [*self._prefix, self._programs / "pg_isready", "-q", "-d", self.url("postgres")]
        self._process = self._running.enter_context(
            running(
                [*self._prefix, *self._as_owner, self._programs / "postgres", *options],
                log=self._folder / "postgres.log",
                is_ready=lambda: subprocess.run([*map(str, ask)]).returncode == 0,
                environment={"PGDATA": str(self._data)},
            )
        )

    def stop(self) -> None:
        """As in a crash: connections break, and the next start recovers from the log."""
        with self._running:
            if self._process is not None:
                self.resume()
                self._process.send_signal(signal.SIGQUIT)
                self._process.wait(60)
                self._process = None

    def pause(self) -> None:
        """The kernel goes on accepting connections and bytes, and nothing answers."""
        self._signal_all(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal_all(signal.SIGCONT)

    def promote(self) -> None:
        """Makes a standby the primary."""
        assert self.sql(self.url("postgres"), "SELECT pg_promote()") == "t"

    @contextmanager
    def standby(self, folder: Path) -> Iterator["Postgres"]:
        """A copy that follows it, and without whose word it acknowledges no commit."""
        copy = Postgres(folder.resolve(), self.host, self._prefix, tls=False)
        copy._make_folder()
        _run(
            *(*self._prefix, *copy._as_owner, self._programs / "pg_basebackup", "--no-sync"),
            *("--write-recovery-conf", "--checkpoint=fast", "--pgdata", copy._data),
            *("--dbname", self.url("postgres")),
        )
        try:
            copy.start()
            self.sql(self.url("postgres"), "ALTER SYSTEM SET synchronous_standby_names = '*'")
            self.sql(self.url("postgres"), "SELECT pg_reload_conf()")
            deadline = time.monotonic() + 120
            state = "SELECT sync_state FROM pg_stat_replication"
            while self.sql(self.url("postgres"), state) != "sync":
                if time.monotonic() > deadline:
                    raise RuntimeError("the standby has not become synchronous")
                time.sleep(0.05)
            yield copy
        finally:
            copy.stop()

    def _signal_all(self, number: int) -> None:
        assert self._process is not None, "it is stopped"
        # Each child has a process group of its own. The parent is first, so that it makes no more.
        self._process.send_signal(number)
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{self._process.pid}\n" in status.read_text(errors="replace"):
                    os.kill(int(status.parent.name), number)

    def _make_folder(self) -> None:
        self._data.mkdir(mode=0o700, parents=True)
        if os.geteuid() == 0:
            # It refuses to run as root. The capability lets it pass through root's folders, and a
            # change of user clears the signal that ends it with this process.
            owner = pwd.getpwnam("nobody")
            os.chown(self._data, owner.pw_uid, owner.pw_gid)
            self._as_owner = [
                *("setpriv", f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}"),
                *("--clear-groups", "--pdeathsig=KILL"),
                *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
            ]

    def _create(self) -> None:
        self._make_folder()
        (self._folder / "password").write_text(PASSWORD)
        _run(
            *(*self._as_owner, self._programs / "initdb", "--no-sync", "--pgdata", self._data),
            *("--username", USER, "--pwfile", self._folder / "password"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
        )
        kind = "hostssl" if self.ca_file else "host"
        (self._data / "pg_hba.conf").write_text(
            "".join(f"{kind} {what} all all scram-sha-256\n" for what in ("all", "replication"))
        )
        if self.ca_file:
            _run(
                *(*self._as_owner, "openssl", "req", "-x509", "-nodes", "-days", "2"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-subj", f"/CN={self.host}", "-addext", f"subjectAltName=IP:{self.host}"),
                *("-keyout", self._data / "server.key", "-out", self.ca_file),
            )


def _run(*command: object) -> str:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        raise RuntimeError(f"PostgreSQL's tool failed:\n{done.stderr}")
    return done.stdout


@contextmanager
def run_postgres(
    folder: Path,
    *,
    host: str = "127.0.0.1",
    prefix: Sequence[str] = (),
    tls: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Postgres]:
    """It listens on the address `host`. Its commands follow `prefix`, such as a `Host`'s of
    `tests.servers.network`. With `tls` it takes nothing else, and its URLs verify it."""
    server = Postgres(folder.resolve(), host, prefix, tls)
    server.settings |= settings or {}
    server._create()
    try:
        server.start()
        yield server
    finally:
        server.stop()
