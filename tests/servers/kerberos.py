"""MIT's Kerberos server, for a realm of its own that needs no DNS."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.process import MissingServerError, free_port, running

REALM = "HEADRACE.TEST"

SETTINGS = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
  kdc = 127.0.0.1:{port}
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
}}

[logging]
default = FILE:{folder}/kdc.log
"""


@dataclass(frozen=True)
class Kerberos:
    folder: Path

    @property
    def settings(self) -> Path:
        return self.folder / "krb5.conf"

    @property
    def keytab(self) -> Path:
        """Every principal's keys."""
        return self.folder / "keytab"

    def environment(self) -> dict[str, str]:
        return {"KRB5_CONFIG": str(self.settings), "KRB5_KDC_PROFILE": str(self.settings)}

    def run(self, name: str, *arguments: object) -> None:
        command = [_program(name), *map(str, arguments)]
        subprocess.run(
            command, env=os.environ | self.environment(), check=True, capture_output=True
        )

    def log_in(self, user: str, tickets: Path) -> None:
        self.run("kinit", "-k", "-t", self.keytab, "-c", tickets, user)


def _program(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        raise MissingServerError(f"Kerberos's {name} is not installed: run `make servers`")
    return found


@contextmanager
def run_kerberos(folder: Path, principals: list[str]) -> Iterator[Kerberos]:
    server = Kerberos(folder)
    port = free_port()
    folder.mkdir(parents=True, exist_ok=True)
    server.settings.write_text(SETTINGS.format(realm=REALM, port=port, folder=folder))
    server.run("kdb5_util", "create", "-s", "-P", "test")
    for name in principals:
        server.run("kadmin.local", "-p", "test", "addprinc", "-randkey", name)
    server.run("kadmin.local", "-p", "test", "ktadd", "-k", server.keytab, *principals)

    def is_ready() -> bool:
        with socket.create_connection(("127.0.0.1", port)):
            return True

    with running(
        [_program("krb5kdc"), "-n"],
        log=folder / "kdc.log",
        is_ready=is_ready,
        environment=server.environment(),
    ):
        yield server
