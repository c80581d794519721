"""PgBouncer, from Debian's package, pooling by transaction in front of a PostgreSQL."""

import os
import pwd
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.servers.postgres import PASSWORD, USER, Postgres
from tests.servers.process import MissingServerError, free_port, running

_HOST = "127.0.0.1"


@dataclass(frozen=True)
class PgBouncer:
    port: int

    def url(self, postgres_url: str) -> str:
        """The same database, through the pooler, which takes no TLS."""
        return f"postgresql://{USER}:{PASSWORD}@{_HOST}:{self.port}{urlsplit(postgres_url).path}"


def _as_owner() -> list[str]:
    """It refuses to run as root. See `tests.servers.postgres` for the flags."""
    if os.geteuid() != 0:
        return []
    owner = pwd.getpwnam("nobody")
    return [
        *("setpriv", f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}"),
        *("--clear-groups", "--pdeathsig=KILL"),
        *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
    ]


@contextmanager
def run_pgbouncer(folder: Path, postgres: Postgres, *, pool_size: int = 4) -> Iterator[PgBouncer]:
    """All the clients of a database share `pool_size` connections to `postgres`."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        raise MissingServerError(
            "PgBouncer is not installed: run `tools/install-system-packages test`"
        )
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    server = PgBouncer(free_port())
    settings = {
        "listen_addr": _HOST,
        "listen_port": server.port,
        "unix_socket_dir": "",
        "auth_type": "scram-sha-256",
        "auth_file": folder / "pgbouncer.users",
        "pool_mode": "transaction",
        "default_pool_size": pool_size,
        "max_client_conn": 400,
        # Connections are taken in turn, which shows up a client that keeps state in one.
        "server_round_robin": 1,
        # The default of 15 seconds would hold up a test that restarts the database.
        "server_login_retry": 0.1,
        "server_tls_sslmode": "require" if postgres.ca_file else "disable",
    }
    (folder / "pgbouncer.users").write_text(f'"{USER}" "{PASSWORD}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={postgres.host} port={postgres.port}\n[pgbouncer]\n"
        + "".join(f"{name} = {value}\n" for name, value in settings.items())
    )

    def is_ready() -> bool:
        with socket.create_connection((_HOST, server.port), timeout=5):
            return True

    with running(
        [*_as_owner(), program, folder / "pgbouncer.ini"],
        log=folder / "pgbouncer.log",
        is_ready=is_ready,
    ):
        yield server
